"""Catalog: the vocabularies, and each item's counts and neighbours over time."""

import apache_beam as beam
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    InputArtifact,
    OutputArtifact,
)
from tfx.dsl.component.experimental.decorators import component

from intentrec.components.events.catalogs import build_catalogs
from intentrec.components.runtime import files
from intentrec.components.runtime.artifacts import Events, ItemCatalog, Plan
from intentrec.components.runtime.workers import Workers
from intentrec.schemas.split import SplitPlan


@component(use_beam=True)
def Catalog(
    events: InputArtifact[Events],
    plan: InputArtifact[Plan],
    at_cutoff: OutputArtifact[ItemCatalog],
    at_end: OutputArtifact[ItemCatalog],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    workers = Workers(beam_pipeline.options, at_end.uri)
    split = files.read_record(plan.uri, SplitPlan)
    build_catalogs(events.uri, split, workers, at_cutoff.uri, at_end.uri)
