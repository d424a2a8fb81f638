"""A moving average of the weights, which scores better than the weights of any one step."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import tensorflow as tf

# A larger model is averaged less often, to cost about this many weights a step.
_WEIGHTS_PER_STEP = 500_000


class MovingAverage:
    """Keeps an exponential moving average of some variables.

    Args:
      weights: the variables to average.
      horizon: roughly how many of the latest steps the average covers.
      is_short: whether the run has so few steps that the average should sample them more often.
    """

    def __init__(
        self, weights: Sequence[tf.Variable], horizon: float, is_short: bool = False
    ) -> None:
        self._weights = list(weights)
        self._means = [weight.numpy() for weight in weights]
        self._interval = max(
            sum(map(np.size, self._means)) // _WEIGHTS_PER_STEP, 1 if is_short else 4
        )
        self._is_short = is_short
        self._horizon, self._steps, self._waiting = horizon, 0, 0

    def step(self) -> None:
        """Counts a training step, and updates the average when it is due."""
        self._waiting += 1
        if self._waiting == self._interval:
            self._update()

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Puts the average in the variables for the `with` block, then restores their values."""
        current = [weight.numpy() for weight in self._weights]
        self.assign()
        yield
        for weight, value in zip(self._weights, current, strict=True):
            weight.assign(value)

    def assign(self) -> None:
        """Overwrites the variables with the average."""
        self._update()
        for weight, mean in zip(self._weights, self._means, strict=True):
            weight.assign(mean)

    def _update(self) -> None:
        if not self._waiting:
            return
        self._steps += self._waiting
        # Early on the horizon is shorter, so that the initial weights are soon forgotten.
        so_far = (self._steps + 1) / 2 if self._is_short else self._steps / 3
        share = min(self._waiting / min(self._horizon, so_far), 1)
        for weight, mean in zip(self._weights, self._means, strict=True):
            mean += share * (weight.numpy() - mean)
        self._waiting = 0
