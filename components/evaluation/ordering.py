"""Per-user AUC: among the items shown to one user, does a ranker put the rewarded ones first?

It needs no propensities, so it can judge a log on which no estimate of the return is possible.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from intentrec.models.metrics.intervals import Ratio
from intentrec.schemas.metrics import MODEL, RewardDifference

_LEAST_USERS = 10


def auc_by_user(user: pd.Series, is_rewarded: pd.Series, score: pd.Series) -> np.ndarray:
    """The AUC of each user who has actions of both kinds. The arguments have a row an action."""
    rank = score.groupby(user).rank()
    sums = (
        pd.DataFrame({"all": 1, "won": is_rewarded, "rank": rank * is_rewarded}).groupby(user).sum()
    )
    sums = sums[(sums.won > 0) & (sums.won < sums["all"])]
    return ((sums["rank"] / sums.won - (sums.won + 1) / 2) / (sums["all"] - sums.won)).to_numpy()


@dataclass(frozen=True)
class Ordered:
    """Logged actions, with each ranker's score for them.

    Args:
      actions: as from `actions_of`.
      scores: the same rows, and a column for each ranker.
    """

    actions: pd.DataFrame
    scores: pd.DataFrame

    def where(self, keep: pd.Series) -> Self:
        return type(self)(self.actions[keep], self.scores[keep])

    def auc(self, ranker: str) -> Ratio | None:
        """The mean over users, or None if too few have actions of both kinds."""
        found = auc_by_user(self.actions.user, self.actions.reward > 0, self.scores[ranker])
        users = np.arange(len(found))
        return Ratio.of(found, np.ones(len(found)), users) if len(found) >= _LEAST_USERS else None

    def against(self, baseline: str) -> RewardDifference | None:
        own, other = self.auc(MODEL), self.auc(baseline)
        if not own or not other:
            return None
        lead = own.lead_over(other)
        return RewardDifference(measure="auc", reward=own.value, rival_reward=other.value, **lead)
