"""Pusher: publishes a blessed model, and records the round's verdict either way."""

import apache_beam as beam
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    InputArtifact,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import ModelBlessing

from intentrec.components.output.folder import REPORT, OutputFolder
from intentrec.components.publishing.push import push
from intentrec.components.publishing.state import RoundState
from intentrec.components.runtime import files
from intentrec.components.runtime.artifacts import Page
from intentrec.components.runtime.workers import Workers
from intentrec.schemas.config import Config
from intentrec.schemas.errors import Refused
from intentrec.schemas.folder import Candidate
from intentrec.schemas.metrics import Metrics


@component(use_beam=True)
def Pusher(
    config: Parameter[str],
    out: Parameter[str],
    blessing: InputArtifact[ModelBlessing],
    report: InputArtifact[Page],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    """Publishes a blessed model with its training state.

    It has no output artifact. Whatever the verdict, it writes `metrics.json` and `report.html`
    to the output folder.

    Args:
      config: the `Config`, as JSON.
      out: the output folder, as an absolute path or a URL.
      blessing: input. The Gate's verdict, which names the model to publish.
      report: input. Report's page, and the round's `Metrics`.
      beam_pipeline: supplied by TFX. Its options say where the tasks run.

    Raises:
      Refused: if the Gate refused the model, or the round is held, as after a rollback.
    """
    folder, candidate = OutputFolder(out), files.read_record(blessing.uri, Candidate)
    workers = Workers(beam_pipeline.options, blessing.uri)
    state = RoundState(folder, Config.model_validate_json(config), candidate, workers)
    page = files.read_bytes(files.join(report.uri, REPORT)).decode()
    metrics = push(state, files.read_record(report.uri, Metrics), page)
    if metrics.verdict != "published":
        raise Refused(metrics.reason)
