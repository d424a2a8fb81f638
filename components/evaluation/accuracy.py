"""How high each ranker puts the items that held-out users went on to choose."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from intentrec.components.evaluation.baselines import own_items
from intentrec.models.metrics import ranking
from intentrec.models.metrics.intervals import Ratio
from intentrec.schemas.catalog import Catalog
from intentrec.schemas.events import context_field
from intentrec.schemas.metrics import MODEL, Difference, Slice

_TIMES_USUAL = 3
_CONTEXT_SLICES = 6  # This many of each context column's commonest values get a slice.


def actions_of(cases: pa.Table) -> pd.DataFrame:
    """A row for each action of `cases`."""
    request = pc.list_parent_indices(cases["chosen"].combine_chunks()).to_numpy()
    columns = {
        "item": "chosen",
        "reward": "rewards",
        "returns": "returns",
        "propensity": "propensities",
        "is_fair": "is_fair",
    }
    return pd.DataFrame(
        {
            "user": cases["user_id"].to_numpy()[request],
            "request": request,
            **{name: pc.list_flatten(cases[column]).to_numpy() for name, column in columns.items()},
        }
    )


@dataclass(frozen=True)
class Scored:
    """Where each ranker put each held-out action.

    Args:
      chosen: a row for each action, as `actions_of` returns them.
      ranks: the same rows, with a column of ranks for each ranker.
    """

    chosen: pd.DataFrame
    ranks: pd.DataFrame

    @classmethod
    def of(cls, cases: pa.Table, rankings: dict[str, ranking.Rankings]) -> Self:
        """Scores `rankings`, which holds each ranker's list of items for each row of `cases`."""
        items = cases["chosen"].to_pylist()
        ranks = {name: ranking.ranks(lists, items) for name, lists in rankings.items()}
        return cls(actions_of(cases), pd.DataFrame(ranks))

    @property
    def users(self) -> int:
        return self.chosen.user.nunique()

    @property
    def ndcg(self) -> float:
        return self.ratio(MODEL).value

    @cached_property
    def weights(self) -> np.ndarray:
        """Each action's reward, scaled down where its user has far more actions than others."""
        user = pd.factorize(self.chosen.user)[0]
        actions = np.bincount(user)
        most = _TIMES_USUAL * np.quantile(actions, 0.9, method="lower") if len(user) else 0
        return self.chosen.reward.to_numpy() * np.minimum(most / actions, 1)[user]

    @property
    def effective_requests(self) -> float:
        """How many requests of equal weight would tell as much."""
        weight = np.bincount(self.chosen.request, self.weights)
        return float(weight.sum() ** 2 / np.square(weight).sum())

    def ratio(self, ranker: str) -> Ratio:
        """The weighted NDCG of `ranker`, with its uncertainty across users."""
        gains = self.weights * ranking.discounted_gain(self.ranks[ranker])
        return Ratio.of(gains, self.weights, pd.factorize(self.chosen.user)[0])

    def where(self, keep: pd.Series | np.ndarray) -> Self:
        return type(self)(self.chosen[keep], self.ranks[keep])

    def against(self, baseline: str) -> Difference:
        """The model's lead in NDCG over the ranker named `baseline`, paired by user."""
        own, other = self.ratio(MODEL), self.ratio(baseline)
        return Difference(ndcg=own.value, rival_ndcg=other.value, **own.lead_over(other))

    def slices(self, cases: pa.Table, catalog: Catalog, rankers: list[str]) -> list[Slice]:
        """NDCG for new and returning users, new and known items, repeats, and context values.

        Args:
          cases: the requests that were scored.
          catalog: says which items and context values are known.
          rankers: the names of the rankers to report.
        """
        parts = ((name, self.where(keep)) for name, keep in self._kinds(cases, catalog))
        return [
            Slice(
                name=name,
                actions=len(part.chosen),
                ndcg={ranker: part.ratio(ranker).value for ranker in rankers},
            )
            for name, part in parts
            if len(part.chosen)
        ]

    def _kinds(self, cases: pa.Table, catalog: Catalog) -> Iterator[tuple[str, np.ndarray]]:
        request = self.chosen.request.to_numpy()
        has_history = pc.list_value_length(cases["item_ids"]).to_numpy()[request] > 0
        yield "new users", ~has_history
        yield "returning users", has_history
        own = list(map(set, own_items(cases)))
        is_repeat = np.array(
            [i in own[r] for r, i in zip(request, self.chosen.item, strict=True)], bool
        )
        yield "repeats", is_repeat
        yield "discoveries", ~is_repeat
        # The catalogue also has the items table's items, which may have had no event.
        index = pd.Index(catalog.items).get_indexer(self.chosen.item) + 1
        is_known = catalog.totals(catalog.count_events)[index] > 0
        yield "new items", ~is_known
        yield "known items", is_known
        for name, known in catalog.contexts.items():
            values = pd.Series(cases[context_field(name)].to_numpy()[request], dtype=object)
            for value in values[values.isin(known)].value_counts().index[:_CONTEXT_SLICES]:
                yield f"{name}: {value or '(empty)'}", (values == value).to_numpy()
