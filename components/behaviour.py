"""Behaviour: turns each user's events into training examples and held-out cases."""

import json

import apache_beam as beam
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    InputArtifact,
    OutputArtifact,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Examples, Schema

from intentrec.components.evaluation.drift import EVENTS_SPLIT
from intentrec.components.examples.writing import Outputs, write_behaviour
from intentrec.components.runtime import files
from intentrec.components.runtime.artifacts import Cases, Events, ItemCatalog, Plan, TopicClusters
from intentrec.components.runtime.workers import Workers
from intentrec.components.topics import read_topics
from intentrec.schemas.config import Config
from intentrec.schemas.events import LogSummary
from intentrec.schemas.features import example_schema
from intentrec.schemas.folder import CatalogLink
from intentrec.schemas.split import SplitPlan


@component(use_beam=True)
def Behaviour(
    config: Parameter[str],
    events: InputArtifact[Events],
    plan: InputArtifact[Plan],
    at_cutoff: InputArtifact[ItemCatalog],
    at_end: InputArtifact[ItemCatalog],
    topics: InputArtifact[TopicClusters],
    examples: OutputArtifact[Examples],
    fresh_examples: OutputArtifact[Examples],
    sample: OutputArtifact[Examples],
    schema: OutputArtifact[Schema],
    test_cases: OutputArtifact[Cases],
    gate_cases: OutputArtifact[Cases],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    """Writes the examples for both Trainers, and the cases for the Evaluator and the Gate.

    Args:
      config: the `Config`, as JSON.
      events: input. The event table, from Ingest.
      plan: input. The `SplitPlan`, from Split.
      at_cutoff: input. The catalogue as of the cutoff.
      at_end: input. The catalogue as of the log's end.
      topics: input. Each item's topic, from Topics.
      examples: output. The Trainer's `train` and `eval` splits, from before the cutoff.
      fresh_examples: output. CatchUp's `train` split: the newest events except the Gate's, and a
        replay of older ones.
      sample: output. For StatisticsGen: a few of the fresh examples (`train`) and of the newest
        events (`events`).
      schema: output. The schema that ExampleValidator checks the sample against.
      test_cases: output. The Evaluator's requests, from after the cutoff.
      gate_cases: output. The Gate's requests, from the withheld users.
      beam_pipeline: supplied by TFX. Its options say where the tasks run.

    Raises:
      InputError: if the Trainer would get no action with a positive return.
    """
    outputs = Outputs(examples.uri, fresh_examples.uri, sample.uri, test_cases.uri, gate_cases.uri)
    write_behaviour(
        events.uri,
        files.read_record(plan.uri, SplitPlan),
        (at_cutoff.uri, at_end.uri),
        read_topics(topics.uri),
        Config.model_validate_json(config),
        Workers(beam_pipeline.options, examples.uri),
        outputs,
    )
    for artifact, catalog in ((examples, at_cutoff), (fresh_examples, at_end)):
        files.write_record(artifact.uri, CatalogLink(folder=catalog.uri))
    examples.split_names = json.dumps(["train", "eval"])
    fresh_examples.split_names = json.dumps(["train"])
    sample.split_names = json.dumps(["train", EVENTS_SPLIT])
    context = files.read_record(events.uri, LogSummary).context
    files.write_text(files.join(schema.uri, "schema.pbtxt"), str(example_schema(context)))
