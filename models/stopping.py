"""When to stop training, and which weights to keep."""

import math

import numpy as np

from intentrec.models.intervals import Ratio

_LEAST_GAIN = 0.01  # In nats. A check that gains less is not worth its time.


class EarlyStopping:
    """Judges by log π, weighed by return, or a corrected policy by its estimated return.

    That estimate is noisy, and such a policy soon learns its log's luck by heart. So later weights
    must beat the best by the standard error of their paired difference.
    """

    def __init__(self, corrects: bool, checks_whole_passes: bool) -> None:
        self._corrects, self._idle_checks = corrects, 0
        self._best: Ratio | None = None
        # A check that is noisy, or that covers only part of a pass, says less.
        self._patience = 1 if checks_whole_passes and not corrects else 2

    @property
    def is_over(self) -> bool:
        return self._idle_checks >= self._patience

    def check(self, judged: np.ndarray) -> tuple[bool, dict[str, float]]:
        """Takes the rows of `Reinforce.judge`. Returns whether to keep these weights."""
        numerator, denominator, baseline, count = judged.astype(float).T
        score = Ratio.of(numerator, denominator, np.arange(len(judged)))
        gain = score - self._best if self._best else Ratio(math.inf, score.influence)
        if self._corrects:
            keeps = gains = gain.value > gain.error
            figures = {"validation_return": score.value + baseline.sum() / count.sum()}
        else:
            keeps, gains = gain.value > 0, gain.value > _LEAST_GAIN
            figures = {"validation_loss": -score.value}
        self._idle_checks = 0 if gains else self._idle_checks + 1
        if keeps or not self._best:
            self._best = score
        return self._best is score, figures
