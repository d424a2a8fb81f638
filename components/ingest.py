"""Ingest: from log files to the event table."""

import apache_beam as beam
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    InputArtifact,
    OutputArtifact,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Examples, Model

from intentrec.components.events.ingestion import ingest
from intentrec.components.logs.rewards import check_named_types
from intentrec.components.output.folder import OutputFolder
from intentrec.components.runtime import files
from intentrec.components.runtime.artifacts import Events
from intentrec.components.runtime.workers import Workers
from intentrec.schemas.config import Config
from intentrec.schemas.folder import Start


@component(use_beam=True)
def Ingest(
    config: Parameter[str],
    out: Parameter[str],
    incumbent: InputArtifact[Model],
    events: OutputArtifact[Events],
    examples: InputArtifact[Examples] = None,
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    """Parses the log into one typed event table, in shards of whole users.

    Args:
      config: the `Config`, as JSON.
      out: the output folder, which caches parsed files and remembers refused events.
      incumbent: input. Incumbent's `model`, whose ledger tells which events are new.
      events: output. The event table, its `LogSummary`, and the items table.
      examples: optional input. An ExampleGen's output with one example for each event, which is
        read in place of `config.logs`.
      beam_pipeline: supplied by TFX. Its options say where the tasks run.

    Raises:
      InputError: if the log or the items table cannot be read or does not fit the settings, too
        many rows are rejected, or the log has lost most of the incumbent's events.
    """
    settings, start = Config.model_validate_json(config), files.read_record(incumbent.uri, Start)
    if examples:
        settings = settings.model_copy(update={"logs": examples.uri})
    workers = Workers(beam_pipeline.options, events.uri)
    summary = ingest(settings, OutputFolder(out), start, workers, events.uri)
    check_named_types(settings.data, summary.rewards)
