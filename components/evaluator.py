"""Evaluator: scores an export on held-out cases, through its signature, beside the simple rules."""

from dataclasses import dataclass

import numpy as np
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
from intentrec.schemas.metrics import AT, Difference, Evaluation

MODEL = "model"
_BATCH = 256


@component
def Evaluator(
    model: InputArtifact[Model],
    cases: InputArtifact[Cases],
    catalog: InputArtifact[TransformGraph],
    evaluation: OutputArtifact[ModelEvaluation],
) -> None:
    scored = score(serving_model_dir(model.uri), read_cases(cases.uri), read_catalog(catalog.uri))
    files.write_record(evaluation.uri, scored.evaluation)


@dataclass(frozen=True)
class Scored:
    """The arrays have one value for each chosen item."""

    evaluation: Evaluation
    gains: dict[str, np.ndarray]  # By ranker.
    reward: np.ndarray
    user: np.ndarray

    def against(self, rival: str) -> Difference:
        return metrics.paired_difference(
            self.gains[MODEL], self.gains[rival], self.reward, self.user
        )


def score(export: str, cases: pa.Table, catalog: Catalog) -> Scored:
    ranking, is_finite = rank_by_export(export, cases)
    rankings = {MODEL: ranking, **rank_by_rules(catalog, cases["item_ids"].to_pylist())}
    chosen = cases["chosen"].to_pylist()
    reward = np.array([reward for rewards in cases["rewards"].to_pylist() for reward in rewards])
    users, user = np.unique(cases["user_id"].to_pylist(), return_inverse=True)
    evaluation = Evaluation(
        users=len(users),
        requests=len(cases),
        is_finite=is_finite,
        accuracy={
            name: metrics.accuracy(lists, chosen, reward, catalog.items)
            for name, lists in rankings.items()
            if chosen
        },
    )
    gains = {
        name: metrics.discounted_gain(metrics.ranks(lists, chosen))
        for name, lists in rankings.items()
    }
    return Scored(evaluation, gains, reward, np.repeat(user, list(map(len, chosen))))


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
