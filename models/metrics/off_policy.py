"""Estimates of what a policy π would earn, from actions that another policy β took."""

from dataclasses import dataclass

import numpy as np

from intentrec.models.metrics.intervals import Ratio
from intentrec.schemas.metrics import RewardEstimate

# With less data than this, the intervals are too narrow about half of the time.
_LEAST_SAMPLE, _LEAST_REWARDS, _LEAST_USERS = 50, 10, 10
_COVERAGE = (0.5, 2.0)


@dataclass(frozen=True)
class Weighted:
    """Logged actions with their importance weights. Each field is an array [A]."""

    user: np.ndarray  # Users are numbered from 0, with no gaps.
    returns: np.ndarray
    weight: np.ndarray  # π/β
    predicted: np.ndarray  # The return that a model predicts for this action.
    expected: np.ndarray  # The mean prediction for the actions that π would take instead.

    def ips(self) -> Ratio:
        """The inverse propensity scoring estimate."""
        return self.mean(self.weight * self.returns)

    def snips(self) -> Ratio:
        """The self-normalised IPS estimate."""
        return Ratio.of(self.weight * self.returns, self.weight, self.user)

    def doubly_robust(self) -> Ratio:
        return self.mean(self.expected + self.weight * (self.returns - self.predicted))

    def mean(self, values: np.ndarray) -> Ratio:
        """Returns the mean of `values` [A], with its error counted by user."""
        return Ratio.of(values, np.ones(len(values)), self.user)

    @property
    def effective_sample_size(self) -> float:
        return float(self.weight.sum() ** 2 / max(np.square(self.weight).sum(), 1e-300))

    def why_none(self) -> str | None:
        """Returns why the log cannot support an estimate, or None if it can."""
        if not len(self.user) or self.user.max() + 1 < _LEAST_USERS:
            return f"fewer than {_LEAST_USERS} users have a logged action"
        size, coverage = self.effective_sample_size, self.weight.mean()
        needed = max(_LEAST_SAMPLE, _LEAST_REWARDS / max((self.returns > 0).mean(), 1e-6))
        if not self.returns.any():
            return "no logged action has a return"
        if not size >= needed:
            return f"the effective sample size is {size:,.0f}, and {needed:,.0f} is needed"
        if coverage < _COVERAGE[0]:
            return f"the log covers only {coverage:.0%} of its choices"
        if coverage > _COVERAGE[1]:
            return f"the propensities must be too low, since the mean of π/β is {coverage:.1f}"
        return None

    def estimate(self) -> RewardEstimate:
        found = RewardEstimate(
            effective_sample_size=self.effective_sample_size,
            coverage=self.weight.mean(),
            why_none=self.why_none(),
        )
        if not found.why_none:
            found.ips, found.snips = self.ips().interval(), self.snips().interval()
            found.doubly_robust = self.doubly_robust().interval()
        return found
