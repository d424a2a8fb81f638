"""Evaluator: scores an export on held-out cases, through its signature, beside its rivals."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Model, ModelEvaluation, TransformGraph
from tfx.utils.path_utils import serving_model_dir

from intentrec.components import files
from intentrec.components.artifacts import Cases
from intentrec.components.behaviour import read_cases
from intentrec.components.catalog import read_catalog
from intentrec.components.rules import rank_by_rules
from intentrec.models import metrics
from intentrec.schemas.catalog import Catalog
from intentrec.schemas.folder import Start
from intentrec.schemas.metrics import AT, Difference, Evaluation

MODEL, INCUMBENT = "model", "incumbent"
_BATCH = 256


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
    scored = score(
        serving_model_dir(model.uri), read_cases(cases.uri), read_catalog(catalog.uri), rival
    )
    files.write_record(evaluation.uri, scored.evaluation)


@dataclass(frozen=True)
class Scored:
    """`chosen` has a row for each chosen item: its user, request, reward and is_fair."""

    evaluation: Evaluation
    chosen: pd.DataFrame
    gains: pd.DataFrame  # The same rows, and a column for each ranker.

    @property
    def users(self) -> int:
        return self.chosen.user.nunique()

    @property
    def requests(self) -> int:
        return self.chosen.request.nunique()

    @property
    def ndcg(self) -> float:
        return float(np.average(self.gains[MODEL], weights=self.chosen.reward))

    def fair_only(self) -> "Scored":
        return Scored(
            self.evaluation, self.chosen[self.chosen.is_fair], self.gains[self.chosen.is_fair]
        )

    def against(self, rival: str) -> Difference:
        gain, other, reward = map(
            np.asarray, (self.gains[MODEL], self.gains[rival], self.chosen.reward)
        )
        return metrics.paired_difference(gain, other, reward, pd.factorize(self.chosen.user)[0])


def score(export: str, cases: pa.Table, catalog: Catalog, incumbent: str | None) -> Scored:
    ranking, is_finite = rank_by_export(export, cases)
    rankings: dict[str, metrics.Rankings] = {MODEL: ranking}
    if incumbent:
        rankings[INCUMBENT] = rank_by_export(incumbent, cases)[0]
    rankings.update(rank_by_rules(catalog, cases["item_ids"].to_pylist()))
    items = cases["chosen"].to_pylist()
    request = np.repeat(np.arange(len(items)), list(map(len, items)) or 0)
    chosen = pd.DataFrame(
        {
            "user": cases["user_id"].to_numpy()[request],
            "request": request,
            "reward": pc.list_flatten(cases["rewards"]).to_numpy(),
            "is_fair": pc.list_flatten(cases["is_fair"]).to_numpy(),
        }
    )
    evaluation = Evaluation(
        users=chosen.user.nunique(),
        requests=len(cases),
        is_finite=is_finite,
        accuracy={
            name: metrics.accuracy(lists, items, chosen.reward.to_numpy(), catalog.items)
            for name, lists in rankings.items()
            if items and (name != INCUMBENT or chosen.is_fair.all())
        },
    )
    gains = {
        name: metrics.discounted_gain(metrics.ranks(lists, items))
        for name, lists in rankings.items()
    }
    return Scored(evaluation, chosen, pd.DataFrame(gains))


def rank_by_export(export: str, cases: pa.Table, length: int = AT) -> tuple[list[list[str]], bool]:
    """The first items for each case, and whether every weight and score is finite."""
    loaded = tf.saved_model.load(export)
    serve = loaded.signatures["serving_default"]
    specs = serve.structured_input_signature[1]
    is_finite = all(np.isfinite(weight.numpy()).all() for weight in loaded.weights)
    rankings: list[list[str]] = [[]] * len(cases)
    # Similar lengths together, so that little of a batch is padding.
    order = np.argsort(pc.list_value_length(cases["timestamps"]).to_numpy(), kind="stable")
    for start in range(0, len(cases), _BATCH):
        rows = order[start : start + _BATCH]
        batch = cases.take(rows)
        reply = serve(
            **{name: _tensor(batch[name].combine_chunks(), spec) for name, spec in specs.items()}
        )
        for row, items in zip(rows, reply["item_ids"][:, :length].numpy(), strict=True):
            rankings[row] = [item.decode() for item in items]
        is_finite &= bool(np.isfinite(reply["scores"]).all())
    return rankings, is_finite


def _tensor(column: pa.Array, spec: tf.TensorSpec) -> tf.Tensor:
    if spec.shape.rank == 1:
        return tf.constant(column.to_numpy(zero_copy_only=False), spec.dtype)
    lengths = column.value_lengths().to_numpy()
    width = max(lengths.max(), 1)
    values = column.flatten().to_numpy(zero_copy_only=False)
    padded = np.full((len(column), width), "" if spec.dtype == tf.string else 0, values.dtype)
    padded[np.arange(width) >= width - lengths[:, None]] = values
    return tf.constant(padded, spec.dtype)
