"""Evaluator: scores an export on held-out cases, through its signatures, beside its rivals."""

from dataclasses import dataclass

import pyarrow as pa
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Model, ModelEvaluation, TransformGraph
from tfx.utils.path_utils import serving_model_dir

from intentrec.components import files
from intentrec.components.accuracy import Scored
from intentrec.components.artifacts import Cases
from intentrec.components.cases import HeldOut, read_cases
from intentrec.components.catalog import read_catalog
from intentrec.components.exported import Export
from intentrec.components.reward_estimates import Estimated, summarise
from intentrec.components.rules import rank_by_rules
from intentrec.models import metrics
from intentrec.schemas.catalog import Catalog
from intentrec.schemas.comparison import NDCG, RETURN, PerUser
from intentrec.schemas.folder import Start
from intentrec.schemas.metrics import INCUMBENT, MODEL, Evaluation


@component
def Evaluator(
    incumbent: InputArtifact[Model],
    model: InputArtifact[Model],
    cases: InputArtifact[Cases],
    catalog: InputArtifact[TransformGraph],
    evaluation: OutputArtifact[ModelEvaluation],
) -> None:
    start = files.read_record(incumbent.uri, Start)
    rival = start.export if start.warm else None  # It has learned most of a cold round's tail.
    found = score(
        serving_model_dir(model.uri), read_cases(cases.uri), read_catalog(catalog.uri), rival
    )
    files.write_record(evaluation.uri, found.evaluation)
    files.write_record(evaluation.uri, found.per_user())


@dataclass(frozen=True)
class Findings:
    evaluation: Evaluation
    scored: Scored
    estimated: Estimated | None

    def per_user(self) -> PerUser:
        ratios = {
            NDCG: self.scored.ratio(MODEL) if self.scored.users else None,
            RETURN: self.estimated.snips(MODEL) if self.estimated else None,
        }
        return PerUser(
            figures={name: (r.value, r.influence.tolist()) for name, r in ratios.items() if r}
        )


def score(export: str, cases: HeldOut, catalog: Catalog, incumbent: str | None) -> Findings:
    exports = {MODEL: Export(export)} | ({INCUMBENT: Export(incumbent)} if incumbent else {})

    def rank(requests: pa.Table) -> dict[str, metrics.Rankings]:
        rules = rank_by_rules(catalog, requests["item_ids"].to_pylist())
        return {**{name: export.rank(requests) for name, export in exports.items()}, **rules}

    rankings, chosen = rank(cases.rewarded), cases.rewarded["chosen"].to_pylist()
    scored, estimated = Scored.of(cases.rewarded, rankings), None
    if len(cases.logged) and exports[MODEL].is_finite:
        estimated = Estimated.of(cases.logged, rank(cases.logged), exports[MODEL], catalog)
    rankers = [name for name in rankings if name != INCUMBENT or scored.chosen.is_fair.all()]
    reward = scored.chosen.reward.to_numpy()
    evaluation = Evaluation(
        users=scored.users,
        requests=len(cases.rewarded),
        is_finite=exports[MODEL].is_finite,
        accuracy={
            name: metrics.accuracy(rankings[name], chosen, reward, catalog.items)
            for name in rankers
            if chosen
        },
        slices=scored.slices(cases.rewarded, catalog, rankers),
        reward=summarise(estimated, rankers),
    )
    return Findings(evaluation, scored, estimated)
