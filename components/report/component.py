"""Report: gathers what the round's steps found, and writes its page."""

import numpy as np
import pyarrow as pa
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Model, ModelBlessing, ModelEvaluation
from tfx.utils.path_utils import serving_model_dir

from intentrec.components import files
from intentrec.components.artifacts import Cases, Events, Page, Plan
from intentrec.components.cases import read_cases
from intentrec.components.event_table import run_starts
from intentrec.components.exported import Export
from intentrec.components.output.folder import REPORT
from intentrec.components.report.heat_map import heat_map
from intentrec.components.report.page import Example, render
from intentrec.components.verdicts import describe_data, describe_round, read_training
from intentrec.schemas.config import Config
from intentrec.schemas.events import to_datetime
from intentrec.schemas.folder import Start
from intentrec.schemas.metrics import AT, Curves, Evaluation, GateResult
from intentrec.schemas.split import SplitPlan


@component
def Report(
    config: Parameter[str],
    incumbent: InputArtifact[Model],
    events: InputArtifact[Events],
    plan: InputArtifact[Plan],
    trained: InputArtifact[Model],
    evaluation: InputArtifact[ModelEvaluation],
    model: InputArtifact[Model],
    blessing: InputArtifact[ModelBlessing],
    cases: InputArtifact[Cases],
    page: OutputArtifact[Page],
) -> None:
    settings = Config.model_validate_json(config)
    metrics = describe_round(
        settings,
        files.read_record(incumbent.uri, Start),
        describe_data(events.uri, files.read_record(plan.uri, SplitPlan)),
        read_training(trained.uri, model.uri),
        files.read_record(evaluation.uri, Evaluation),
        files.read_record(blessing.uri, GateResult),
    )
    examples = []
    if settings.report.examples:
        export, held_out = Export(serving_model_dir(model.uri)), read_cases(cases.uri).rewarded
        examples = choose_examples(export, held_out, settings.report.examples)
    curves = [files.read_record(artifact.uri, Curves) for artifact in (trained, model)]
    files.write_text(files.join(page.uri, REPORT), render(metrics, curves, examples))


def choose_examples(export: Export, cases: pa.Table, users: int) -> list[Example]:
    """The last request of users whom the Gate withheld. They are not chosen for their scores."""
    is_last = run_starts(cases["user_id"].to_numpy()[::-1])[::-1]
    cases = cases.take(np.flatnonzero(is_last)[:users])
    return [
        Example(
            user=case["user_id"],
            history=list(
                zip(
                    map(to_datetime, case["timestamps"]),
                    case["event_types"],
                    case["item_ids"],
                    strict=True,
                )
            )[-AT:],
            recommended=[item for item in ranking if item],
            chosen=case["chosen"],
            heat_map=heat_map(case, next(export.batches("attention", cases[row : row + 1]))[1])
            if "attention" in export.functions
            else {},
        )
        for row, (case, ranking) in enumerate(
            zip(cases.to_pylist(), export.rank(cases), strict=True)
        )
    ]
