"""Gate: scores the model that would ship on users whom it has not seen lately, and decides."""

from tensorflow_metadata.proto.v0 import anomalies_pb2
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import ExampleAnomalies, Model, ModelBlessing, TransformGraph
from tfx.utils.path_utils import serving_model_dir

from intentrec.components import files
from intentrec.components.artifacts import Cases
from intentrec.components.behaviour import read_cases
from intentrec.components.catalog import read_catalog
from intentrec.components.evaluator import MODEL, Scored, score
from intentrec.components.rules import POPULAR
from intentrec.schemas.config import Config, GateConfig
from intentrec.schemas.metrics import AT, GateResult

MIN_USERS = 10


@component
def Gate(
    config: Parameter[str],
    model: InputArtifact[Model],
    cases: InputArtifact[Cases],
    catalog: InputArtifact[TransformGraph],
    anomalies: InputArtifact[ExampleAnomalies],
    blessing: OutputArtifact[ModelBlessing],
) -> None:
    scored = score(serving_model_dir(model.uri), read_cases(cases.uri), read_catalog(catalog.uri))
    result = decide(scored, read_anomalies(anomalies.uri), Config.model_validate_json(config).gate)
    files.write_record(blessing.uri, result)
    blessing.set_int_custom_property("blessed", int(result.passed))  # What stock TFX reads.


def read_anomalies(folder: str) -> list[str]:
    found = anomalies_pb2.Anomalies.FromString(
        files.read_bytes(files.join(folder, "Split-train", "SchemaDiff.pb"))
    )
    return [f"{name}: {info.description}" for name, info in sorted(found.anomaly_info.items())]


def decide(scored: Scored, anomalies: list[str], settings: GateConfig) -> GateResult:
    evaluation = scored.evaluation
    against = {POPULAR: scored.against(POPULAR)} if evaluation.users >= MIN_USERS else {}

    def result(passed: bool, reason: str) -> GateResult:
        return GateResult(passed=passed, reason=reason, evaluation=evaluation, against=against)

    if not evaluation.is_finite:
        return result(False, "The model has weights or scores that are not finite.")
    if not settings.enabled:
        return result(True, "The model is finite, and the gate is turned off.")
    if anomalies:
        return result(False, f"The examples break their schema. {' '.join(anomalies)}")
    if not against:
        return result(
            True,
            f"The model is finite. {evaluation.users} held-out users are too few to tell more.",
        )
    figures = (
        f"NDCG@{AT} {evaluation.accuracy[MODEL].ndcg:.4f} against "
        f"{evaluation.accuracy[POPULAR].ndcg:.4f}, on {evaluation.users:,} held-out users"
    )
    if against[POPULAR].high < 0:
        return result(False, f"The model loses to popularity: {figures}.")
    verb = "beats" if against[POPULAR].low > 0 else "ties with"
    return result(True, f"The model {verb} popularity: {figures}.")
