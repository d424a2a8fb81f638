"""Catalog: the vocabularies, and each item's counts and co-visitation over time."""

import apache_beam as beam
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    InputArtifact,
    OutputArtifact,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component

from intentrec.components.events.catalogs import build_catalogs
from intentrec.components.runtime import files
from intentrec.components.runtime.artifacts import Events, ItemCatalog, Plan
from intentrec.components.runtime.workers import Workers
from intentrec.schemas.config import Config
from intentrec.schemas.split import SplitPlan


@component(use_beam=True)
def Catalog(
    config: Parameter[str],
    events: InputArtifact[Events],
    plan: InputArtifact[Plan],
    at_cutoff: OutputArtifact[ItemCatalog],
    at_end: OutputArtifact[ItemCatalog],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    """Builds one catalogue for each Trainer, from only the events that it may know.

    Args:
      config: the settings, as JSON.
      events: input. The event table, from Ingest.
      plan: input. The `SplitPlan`, from Split.
      at_cutoff: output. The catalogue without the tail, for the Trainer and the Evaluator.
      at_end: output. The catalogue without the withheld events, for CatchUp and the Gate.
      beam_pipeline: supplied by TFX. Its options say where the tasks run.

    Raises:
      InputError: if the items table shares no item with the log.
    """
    workers = Workers(beam_pipeline.options, at_end.uri)
    split = files.read_record(plan.uri, SplitPlan)
    build_catalogs(
        events.uri, split, Config.model_validate_json(config), workers, at_cutoff.uri, at_end.uri
    )
