"""What each ranker would have earned on held-out requests, estimated from the logged actions."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from intentrec.components.evaluation.accuracy import actions_of
from intentrec.components.serving.exported import Export
from intentrec.models.metrics.intervals import Ratio
from intentrec.models.metrics.off_policy import Weighted
from intentrec.models.metrics.ranking import Rankings
from intentrec.schemas.catalog import Catalog
from intentrec.schemas.metrics import AT, MODEL, SAMPLED, RewardDifference, RewardEstimates

# If a smaller share of the actions has a logged propensity, the behaviour head's β is used.
_LEAST_LOGGED = 0.1
_NO_POLICY = "the held-out events have no propensities, and the model has no behaviour head"


@dataclass(frozen=True)
class Estimated:
    """The terms of the off-policy estimates, for each held-out action and each ranker.

    A ranker is treated as a policy that picks one of its first AT items at random. The exception
    is SAMPLED, which is the model's own policy π.

    Args:
      actions: the rows of `actions_of`, with each action's `predicted` return and the `usual`
        (mean) return.
      chances: the same rows, with each ranker's probability of taking that action.
      expected: the same rows, with the mean predicted return under each ranker's policy.
      propensities: whether β comes from the log or from the behaviour head.
    """

    actions: pd.DataFrame
    chances: pd.DataFrame
    expected: pd.DataFrame
    propensities: Literal["logged", "estimated"]

    @classmethod
    def of(
        cls, cases: pa.Table, rankings: dict[str, Rankings], model: Export, catalog: Catalog
    ) -> tuple[Self, pd.DataFrame]:
        """Returns the terms, and every action, even with no propensity, with its `log_policy`.

        Args:
          cases: the `logged` table of `HeldOut`.
          rankings: each ranker's list of items for each request.
          model: the export, which supplies π and the estimated β.
          catalog: supplies the counts from which returns are predicted.
        """
        actions = actions_of(cases)
        request, predict = actions.request.to_numpy(), _ReturnModel(catalog, actions)
        actions = actions.assign(predicted=predict(actions.item.to_numpy()), usual=predict.mean)
        chances, expected = pd.DataFrame(), pd.DataFrame()
        for name, lists in rankings.items():
            top = _padded(lists, AT)
            share = (top != "") / np.maximum((top != "").sum(1, keepdims=True), 1)
            chances[name] = (
                share[request] * (top[request] == actions.item.to_numpy()[:, None])
            ).sum(1)
            expected[name] = (share * predict(top)).sum(1)[request]

        top = _padded(rankings[MODEL], AT)
        asked, reply, place = ask_about_actions(model, cases, actions, top)
        policy = np.exp(reply["log_policy"].astype(float)) * (asked != "")
        chances[SAMPLED] = policy[place]
        actions["log_policy"] = reply["log_policy"][place]
        # For SAMPLED, every item beyond the model's first AT is predicted to earn the mean return.
        # The expectation under π is then exact without a sum over the whole catalogue.
        expected[SAMPLED] = (policy[:, :AT] * (predict(top) - predict.mean)).sum(1)[request]
        expected[SAMPLED] += predict.mean

        is_kept = actions.propensity > 0
        if is_kept.mean() >= _LEAST_LOGGED or np.isnan(reply["log_behaviour"]).any():
            return cls(actions, chances, expected, "logged").where(is_kept), actions
        actions["propensity"] = np.exp(reply["log_behaviour"][place].astype(float)).clip(1e-12)
        return cls(actions, chances, expected, "estimated"), actions

    def where(self, keep: pd.Series) -> Self:
        return type(self)(
            self.actions[keep], self.chances[keep], self.expected[keep], self.propensities
        )

    def weighted(self, ranker: str) -> Weighted:
        actions, predicted = self.actions, self.actions.predicted
        if ranker == SAMPLED:
            predicted = predicted.where(self.chances[MODEL] > 0, actions.usual)
        columns = (
            actions.returns,
            self.chances[ranker] / actions.propensity,
            predicted,
            self.expected[ranker],
        )
        return Weighted(pd.factorize(actions.user)[0], *(column.to_numpy() for column in columns))

    def logged(self) -> Ratio:
        """The mean return of the log's own actions."""
        return self.weighted(MODEL).mean(self.actions.returns.to_numpy())

    def snips(self, ranker: str) -> Ratio | None:
        """The self-normalised estimate of the return of `ranker`, or None if the log has none."""
        weighted = self.weighted(ranker)
        return None if weighted.why_none() else weighted.snips()

    def against(self, baseline: str | None) -> RewardDifference | None:
        """The model's lead in estimated return, or None if either side has no estimate.

        Args:
          baseline: a ranker's name, or None for the log's own actions.
        """
        own = self.snips(MODEL)
        other = own and (self.snips(baseline) if baseline else self.logged())
        if not own or not other:
            return None
        return RewardDifference(reward=own.value, rival_reward=other.value, **own.lead_over(other))


def ask_about_actions(
    export: Export, cases: pa.Table, actions: pd.DataFrame, others: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """Sends each request's `others` [requests, M] and then its actions to `log_probabilities`.

    Returns:
      The item ids that were sent, the reply, and the place in both of each of `actions`.
    """
    chosen = cases["chosen"].to_pylist()
    asked = np.concatenate([others, _padded(chosen, max(map(len, chosen)))], 1)
    reply = export.call("log_probabilities", cases.append_column("action_ids", [asked.tolist()]))
    column = others.shape[1] + actions.groupby("request").cumcount().to_numpy()
    return asked, reply, (actions.request.to_numpy(), column)


def summarise(estimated: Estimated | None, rankers: list[str]) -> RewardEstimates:
    """The estimates for `rankers` and for SAMPLED, or the reason why there are none."""
    if estimated is None or estimated.actions.empty:
        return RewardEstimates(why_none=_NO_POLICY)
    return RewardEstimates(
        actions=len(estimated.actions),
        propensities=estimated.propensities,
        logged=estimated.logged().interval(),
        rankers={name: estimated.weighted(name).estimate() for name in (*rankers, SAMPLED)},
    )


class _ReturnModel:
    """Predicts an item's return by linear regression on its reward per event in the catalogue."""

    def __init__(self, catalog: Catalog, actions: pd.DataFrame) -> None:
        self._rates, self._items = catalog.reward_rates(), pd.Index(catalog.items)
        rate, self.mean = self._rate(actions.item.to_numpy()), actions.returns.mean()
        self._centre = rate.mean()
        spread = np.square(rate - self._centre).sum()
        self._slope = (rate - self._centre) @ actions.returns / spread if spread > 1e-12 else 0

    def _rate(self, items: np.ndarray) -> np.ndarray:
        return self._rates[self._items.get_indexer(items.ravel()) + 1].reshape(items.shape)

    def __call__(self, items: np.ndarray) -> np.ndarray:
        return self.mean + self._slope * (self._rate(items) - self._centre)


def _padded(lists: Rankings, width: int) -> np.ndarray:
    return np.array([[*items[:width], *[""] * (width - len(items))] for items in lists], object)
