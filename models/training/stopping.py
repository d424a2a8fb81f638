"""When to stop training, and which weights to keep."""

import math


class EarlyStopping:
    """Compares each check on the validation slice with the best so far.

    Args:
      least_gain: the smallest gain in score that is worth training on for.
      checks_whole_passes: whether a whole pass lies between two checks. If not, each says less.
    """

    def __init__(self, least_gain: float, checks_whole_passes: bool) -> None:
        self._least_gain, self._idle_checks = least_gain, 0
        self._best: float | None = None
        self._patience = 1 if checks_whole_passes else 2

    @property
    def is_over(self) -> bool:
        return self._idle_checks >= self._patience

    def check(self, score: float) -> bool:
        """Returns whether to keep the weights that have this `score`. The first are always kept."""
        gain = math.inf if self._best is None else score - self._best
        self._idle_checks = 0 if gain > self._least_gain else self._idle_checks + 1
        if gain > 0:
            self._best = score
        return gain > 0
