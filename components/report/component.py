"""Report: gathers what the round's steps found, and writes its page."""

import numpy as np
import pyarrow as pa
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Model, ModelBlessing, ModelEvaluation
from tfx.utils.path_utils import serving_model_dir

from intentrec.components.events.event_table import run_starts
from intentrec.components.examples.cases import read_cases
from intentrec.components.output.folder import REPORT, OutputFolder
from intentrec.components.output.history import recent_rounds
from intentrec.components.output.verdicts import describe_round
from intentrec.components.report.heat_map import heat_map
from intentrec.components.report.page import Example, render
from intentrec.components.runtime import files
from intentrec.components.runtime.artifacts import Page
from intentrec.components.serving.exported import Export
from intentrec.schemas.config import Config
from intentrec.schemas.events import to_datetime
from intentrec.schemas.folder import Candidate
from intentrec.schemas.metrics import AT, Curves, Evaluation, GateResult, TrainingSummary

_EARLIER_ROUNDS = 100


@component
def Report(
    config: Parameter[str],
    out: Parameter[str],
    trained: InputArtifact[Model],
    evaluation: InputArtifact[ModelEvaluation],
    blessing: InputArtifact[ModelBlessing],
    page: OutputArtifact[Page],
) -> None:
    """Draws the round's page. The Pusher later fills in the final verdict.

    Args:
      config: the `Config`, as JSON.
      out: the output folder, for the figures of earlier rounds.
      trained: input. The Trainer's model, for its summary and learning curves.
      evaluation: input. The Evaluator's figures.
      blessing: input. The Gate's verdict, which also leads to CatchUp's model and the Gate's cases.
      page: output. `report.html`, and the `Metrics` that it shows.
    """
    settings, candidate = (
        Config.model_validate_json(config),
        files.read_record(blessing.uri, Candidate),
    )
    models = {"Trainer": trained.uri, "CatchUp": candidate.model}
    metrics = describe_round(
        settings,
        candidate,
        {step: files.read_record(folder, TrainingSummary) for step, folder in models.items()},
        files.read_record(evaluation.uri, Evaluation),
        files.read_record(blessing.uri, GateResult),
    )
    examples = []
    if count := settings.report.examples:
        export = Export(serving_model_dir(candidate.model))
        examples = choose_examples(export, read_cases(candidate.cases).rewarded, count)
    curves = [files.read_record(folder, Curves) for folder in models.values()]
    earlier = recent_rounds(OutputFolder(out), _EARLIER_ROUNDS)
    files.write_text(files.join(page.uri, REPORT), render(metrics, curves, examples, earlier))
    files.write_record(page.uri, metrics)


def choose_examples(export: Export, cases: pa.Table, users: int) -> list[Example]:
    """Shows the last request of the first few users in `cases`, however well the model did on it.

    Args:
      export: the model whose recommendations are shown.
      cases: the Gate's rewarded requests, grouped by user and in order of time.
      users: how many users to show, at most.
    """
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
