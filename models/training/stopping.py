"""When to stop training, and which weights to keep."""

import math

import numpy as np

from intentrec.models.losses.objectives import Objective
from intentrec.models.metrics.intervals import Ratio


class EarlyStopping:
    """Compares each check on the validation slice with the best so far.

    Args:
      objective: decides how large a gain counts.
      checks_whole_passes: whether a whole pass lies between two checks. If not, it takes at least
        two checks without a gain to stop.
    """

    def __init__(self, objective: Objective, checks_whole_passes: bool) -> None:
        self._objective, self._idle_checks = objective, 0
        self._best: Ratio | None = None
        self._patience = max(objective.patience, 1 if checks_whole_passes else 2)

    @property
    def is_over(self) -> bool:
        return self._idle_checks >= self._patience

    def check(self, judged: np.ndarray) -> tuple[bool, dict[str, float]]:
        """Records a check. Returns whether to keep these weights, and the figures to report.

        Args:
          judged: float [A, 4], the rows of `Reinforce.validate` for the whole validation slice.
        """
        numerator, denominator, baseline, count = judged.astype(float).T
        score = Ratio.of(numerator, denominator, np.arange(len(judged)))
        gain = score - self._best if self._best else Ratio(math.inf, score.influence)
        keeps, gains = self._objective.compare(gain)
        figures = self._objective.validation_figure(score.value, baseline.sum() / count.sum())
        self._idle_checks = 0 if gains else self._idle_checks + 1
        if keeps or not self._best:
            self._best = score
        return self._best is score, figures
