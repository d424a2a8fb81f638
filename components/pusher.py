"""Pusher: publishes a blessed model, and records the round's verdict either way."""

import apache_beam as beam
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    InputArtifact,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import ExampleStatistics, Model, ModelBlessing, ModelEvaluation
from tfx.utils.path_utils import serving_model_dir

from intentrec.components import files
from intentrec.components.artifacts import Events, Page, Plan
from intentrec.components.drift import statistics_path
from intentrec.components.memory import Candidate, Memory
from intentrec.components.output.folder import REPORT, OutputFolder
from intentrec.components.output.locks import serving_lock
from intentrec.components.output.pruning import forget_refused
from intentrec.components.output.versions import publish, why_held
from intentrec.components.report.page import with_verdict
from intentrec.components.verdicts import conclude, describe_data, describe_round, read_training
from intentrec.components.workers import Workers
from intentrec.schemas.config import Config
from intentrec.schemas.errors import Refused
from intentrec.schemas.folder import FolderRecord, Start
from intentrec.schemas.metrics import Evaluation, GateResult, Metrics
from intentrec.schemas.split import SplitPlan


@component(use_beam=True)
def Pusher(
    config: Parameter[str],
    out: Parameter[str],
    incumbent: InputArtifact[Model],
    events: InputArtifact[Events],
    plan: InputArtifact[Plan],
    statistics: InputArtifact[ExampleStatistics],
    trained: InputArtifact[Model],
    evaluation: InputArtifact[ModelEvaluation],
    model: InputArtifact[Model],
    blessing: InputArtifact[ModelBlessing],
    report: InputArtifact[Page],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    start, split = files.read_record(incumbent.uri, Start), files.read_record(plan.uri, SplitPlan)
    workers = Workers(beam_pipeline.options, blessing.uri)
    memory = Memory(
        OutputFolder(out), Config.model_validate_json(config), start, events.uri, split, workers
    )
    metrics = push(
        memory,
        Candidate(
            model.uri, statistics_path(statistics.uri), read_training(trained.uri, model.uri)
        ),
        files.read_record(evaluation.uri, Evaluation),
        files.read_record(blessing.uri, GateResult),
    )
    page = files.read_bytes(files.join(report.uri, REPORT)).decode()
    files.replace_text(memory.folder.report, with_verdict(page, metrics))
    if metrics.verdict != "published":
        raise Refused(metrics.reason)


def push(memory: Memory, candidate: Candidate, evaluation: Evaluation, gate: GateResult) -> Metrics:
    folder, start, config = memory.folder, memory.start, memory.config
    data = describe_data(memory.events, memory.plan)
    if gate.passed:
        memory.keep_state(candidate, gate)  # First, so that no version lacks it.
    with serving_lock(folder.path):
        held = why_held(folder)
        if not held and folder.now_serving().version != start.version:
            held = "Another version began to serve while this round ran. The next starts from it."
        if not held and gate.passed:
            folder.write_record(FolderRecord.of(config, memory.summary))
            publish(folder, serving_model_dir(candidate.folder), candidate.model_id)
        elif not held:
            data.refused += memory.set_aside(candidate.model_id)
        metrics = describe_round(config, start, data, candidate.training, evaluation, gate, held)
        # --cold brings refused events back for good only if its model ships.
        if not held and (gate.passed or not start.is_forced_cold):
            forget_refused(folder, data.refused)
        return conclude(folder, config, metrics)
