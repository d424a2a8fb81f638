"""Means with 95% intervals. One user's actions are not independent, so these count users."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import stats

from intentrec.schemas.metrics import Interval


def t_interval(mean: float, error: float, degrees: float) -> Interval:
    margin = stats.t.ppf(0.975, degrees) * error
    return Interval(mean=mean, low=mean - margin, high=mean + margin)


@dataclass(frozen=True)
class Ratio:
    """Σ numerator / Σ denominator. The difference of two over the same users is paired."""

    value: float
    influence: np.ndarray  # By user: how far each moves the value.

    @classmethod
    def of(cls, numerator: np.ndarray, denominator: np.ndarray, user: np.ndarray) -> Self:
        """`user` numbers the users from 0, with no gaps."""
        above, below = np.bincount(user, numerator), np.bincount(user, denominator)
        with np.errstate(invalid="ignore"):  # No weight at all gives NaN, which loses every test.
            value = above.sum() / below.sum()
            return cls(float(value), (above - value * below) / below.sum())

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.value - other.value, self.influence - other.influence)

    @property
    def users(self) -> int:
        return len(self.influence)

    @property
    def error(self) -> float:
        return float(np.sqrt(np.square(self.influence).sum() * self.users / max(self.users - 1, 1)))

    def lead_over(self, other: Self) -> dict[str, Any]:
        """The paired difference's interval, and its number of users."""
        return (self - other).interval().model_dump() | {"users": self.users}

    def interval(self) -> Interval:
        return t_interval(self.value, self.error, max(self.users - 1, 1))
