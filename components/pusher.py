"""Pusher: publishes a blessed model, and records the round's verdict either way."""

from datetime import datetime, timezone

from tfx.dsl.component.experimental.annotations import InputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Model, ModelBlessing, ModelEvaluation
from tfx.utils.path_utils import serving_model_dir

from intentrec.components import files
from intentrec.components.artifacts import Events, Plan
from intentrec.components.output import OutputFolder
from intentrec.schemas.config import Config
from intentrec.schemas.errors import Refused
from intentrec.schemas.events import LogSummary, to_datetime
from intentrec.schemas.folder import FolderRecord
from intentrec.schemas.metrics import (
    DataMetrics,
    Evaluation,
    GateResult,
    Metrics,
    Serving,
    TrainingSummary,
)
from intentrec.schemas.split import SplitPlan


@component
def Pusher(
    config: Parameter[str],
    out: Parameter[str],
    events: InputArtifact[Events],
    plan: InputArtifact[Plan],
    trained: InputArtifact[Model],
    evaluation: InputArtifact[ModelEvaluation],
    model: InputArtifact[Model],
    blessing: InputArtifact[ModelBlessing],
) -> None:
    folder = OutputFolder(out)
    gate = files.read_record(blessing.uri, GateResult)
    training = {
        step: files.read_record(artifact.uri, TrainingSummary)
        for step, artifact in (("Trainer", trained), ("CatchUp", model))
    }
    data = describe_data(events.uri, files.read_record(plan.uri, SplitPlan))
    evaluated = files.read_record(evaluation.uri, Evaluation)
    if gate.passed:
        context = files.read_record(events.uri, LogSummary).context
        k = Config.model_validate_json(config).serving.k
        folder.write_record(FolderRecord(context=context, k=k))
        folder.publish(serving_model_dir(model.uri))
    folder.write_metrics(
        Metrics(
            verdict="published" if gate.passed else "refused",
            reason=gate.reason,
            finished_at=datetime.now(timezone.utc),
            model_id=training["CatchUp"].model_id,
            serving=Serving(version=folder.serving_version()),
            data=data,
            training=training,
            evaluation=evaluated,
            gate=gate,
        )
    )
    if not gate.passed:
        raise Refused(gate.reason)


def describe_data(events: str, plan: SplitPlan) -> DataMetrics:
    summary = files.read_record(events, LogSummary)
    return DataMetrics(
        files=summary.files,
        rows_read=summary.rows_read,
        rows_used=summary.rows_kept - plan.rows_waiting,
        rows_rejected=sum(summary.rejected.values()),
        rows_duplicate=summary.rows_duplicate,
        rows_waiting=plan.rows_waiting,
        rows_over_user_limit=summary.rows_over_user_limit,
        rejected_because=summary.rejected,
        rejected_in=files.join(events, "rejected") if summary.rejected else None,
        cutoff=to_datetime(plan.before_cutoff.stop),
        newest_event=to_datetime(plan.before_end.stop - 1),
    )
