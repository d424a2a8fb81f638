"""Means with 95% intervals. A user's actions are correlated, so the user is the sampling unit."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import stats

from intentrec.schemas.metrics import Interval


def t_interval(mean: float, error: float, degrees: float) -> Interval:
    """Returns the 95% t interval for a `mean`, its standard `error` and `degrees` of freedom."""
    margin = stats.t.ppf(0.975, degrees) * error
    return Interval(mean=mean, low=mean - margin, high=mean + margin)


@dataclass(frozen=True)
class Ratio:
    """Σ numerator / Σ denominator, with what is needed for its standard error.

    Subtracting two ratios over the same users gives their paired difference.
    """

    value: float
    influence: np.ndarray  # [users]: how far each user moves the value.

    @classmethod
    def of(cls, numerator: np.ndarray, denominator: np.ndarray, user: np.ndarray) -> Self:
        """Builds the ratio of two sums.

        Args:
          numerator: float [A], a value for each action.
          denominator: float [A], a weight for each action.
          user: int [A], each action's user, numbered from 0 with no gaps.
        """
        above, below = np.bincount(user, numerator), np.bincount(user, denominator)
        # A zero denominator gives NaN, for which every comparison is false.
        with np.errstate(invalid="ignore"):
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
