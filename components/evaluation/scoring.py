"""Scores an export on held-out cases, beside the incumbent and the baselines."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from intentrec.components.evaluation.accuracy import Scored
from intentrec.components.evaluation.baselines import (
    CLICK_RATE,
    click_rate_table,
    own_items,
    rank_by_baselines,
)
from intentrec.components.evaluation.ordering import Ordered
from intentrec.components.evaluation.reward_estimates import Estimated, ask_about_actions, summarise
from intentrec.components.examples.cases import HeldOut
from intentrec.components.serving.exported import Export
from intentrec.models.metrics import ranking
from intentrec.schemas.catalog import UNKNOWN, Catalog
from intentrec.schemas.comparison import NDCG, RETURN, PerUser
from intentrec.schemas.metrics import AT, INCUMBENT, MODEL, Evaluation


@dataclass(frozen=True)
class Findings:
    """The result of `score`.

    Args:
      evaluation: the figures to report.
      scored: each action's ranks, for paired comparisons of accuracy.
      estimated: the terms of the reward estimates. None if there are no logged cases, or the model
        is not finite.
      ordered: the scores of the same logged actions, for comparisons by per-user AUC.
    """

    evaluation: Evaluation
    scored: Scored
    estimated: Estimated | None
    ordered: Ordered | None = None

    def per_user(self) -> PerUser:
        ratios = {
            NDCG: self.scored.ratio(MODEL) if self.scored.users else None,
            RETURN: self.estimated.snips(MODEL) if self.estimated else None,
        }
        return PerUser(
            figures={name: (r.value, r.influence.tolist()) for name, r in ratios.items() if r}
        )


def score(export: str, cases: HeldOut, catalog: Catalog, incumbent: str | None) -> Findings:
    """Ranks the cases with the model, the incumbent and the baselines, and measures each.

    Args:
      export: the folder of the model's SavedModel.
      cases: the held-out requests.
      catalog: the catalogue that the model was trained with, from which the baselines rank.
      incumbent: the folder of the serving SavedModel, or None to leave it out.
    """
    exports = {MODEL: Export(export)} | ({INCUMBENT: Export(incumbent)} if incumbent else {})

    def rank(requests: pa.Table) -> dict[str, ranking.Rankings]:
        baselines = rank_by_baselines(catalog, own_items(requests))
        return {**{name: export.rank(requests) for name, export in exports.items()}, **baselines}

    rankings = rank(cases.rewarded)
    scored, estimated, ordered = Scored.of(cases.rewarded, rankings), None, None
    if len(cases.logged) and exports[MODEL].is_finite:
        estimated, actions = Estimated.of(cases.logged, rank(cases.logged), exports[MODEL], catalog)
        ordered = _ordered(cases.logged, actions, exports.get(INCUMBENT), catalog)
    rankers = [name for name in rankings if name != INCUMBENT or scored.chosen.is_fair.all()]
    reward = scored.weights
    shown = Counter(item for items in rankings[MODEL] for item in items if item)
    evaluation = Evaluation(
        users=scored.users,
        requests=len(cases.rewarded),
        is_finite=exports[MODEL].is_finite,
        accuracy={
            name: ranking.accuracy(
                rankings[name], scored.ranks[name].to_numpy(), reward, catalog.items
            )
            for name in rankers
            if len(reward)
        },
        slices=scored.slices(cases.rewarded, catalog, rankers),
        most_recommended={item: n / len(cases.rewarded) for item, n in shown.most_common(AT)},
        reward=summarise(estimated, rankers),
    )
    return Findings(evaluation, scored, estimated, ordered)


def _ordered(
    cases: pa.Table, actions: pd.DataFrame, incumbent: Export | None, catalog: Catalog
) -> Ordered:
    """Only items that the model could have returned are compared."""
    index = pd.Index(catalog.items).get_indexer(actions.item) + 1
    scores = pd.DataFrame({MODEL: actions.log_policy, CLICK_RATE: click_rate_table(catalog)[index]})
    if incumbent:
        _, reply, place = ask_about_actions(incumbent, cases, actions, np.empty((len(cases), 0)))
        scores[INCUMBENT] = reply["log_policy"][place]
    return Ordered(actions, scores).where((index != UNKNOWN) & np.isfinite(actions.log_policy))
