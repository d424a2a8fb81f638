"""Behaviour: turns each user's events into training examples and held-out cases."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

import apache_beam as beam
import numpy as np
import pyarrow as pa
import tensorflow as tf
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    InputArtifact,
    OutputArtifact,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Examples, Schema, TransformGraph
from tfx_bsl.coders.example_coder import RecordBatchToExamples

from intentrec.components import files
from intentrec.components.actions import discounted_returns, join_outcomes
from intentrec.components.artifacts import Cases, Events, Plan
from intentrec.components.cases import held_out_cases
from intentrec.components.catalog import learnable, read_catalog
from intentrec.components.event_table import Bucket
from intentrec.components.stretches import Timelines
from intentrec.components.workers import Workers
from intentrec.schemas.config import BehaviourConfig, Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import MINUTE_MS, LogSummary
from intentrec.schemas.features import LENGTH, example_schema
from intentrec.schemas.split import Period, SplitPlan

REPLAYED_EVENTS = 1_000_000  # CatchUp sees about this many older events again, at most.
_SAMPLED_EVENTS = 30_000


@component(use_beam=True)
def Behaviour(
    config: Parameter[str],
    events: InputArtifact[Events],
    plan: InputArtifact[Plan],
    at_cutoff: InputArtifact[TransformGraph],
    at_end: InputArtifact[TransformGraph],
    examples: OutputArtifact[Examples],
    fresh_examples: OutputArtifact[Examples],
    sample: OutputArtifact[Examples],
    schema: OutputArtifact[Schema],
    test_cases: OutputArtifact[Cases],
    gate_cases: OutputArtifact[Cases],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    outputs = Outputs(examples.uri, fresh_examples.uri, sample.uri, test_cases.uri, gate_cases.uri)
    write_behaviour(
        events.uri,
        files.read_record(plan.uri, SplitPlan),
        (at_cutoff.uri, at_end.uri),
        Config.model_validate_json(config).behaviour,
        Workers(beam_pipeline.options, examples.uri),
        outputs,
    )
    examples.split_names = json.dumps(["train", "eval"])
    fresh_examples.split_names = sample.split_names = json.dumps(["train"])
    context = files.read_record(events.uri, LogSummary).context
    files.write_text(files.join(schema.uri, "schema.pbtxt"), str(example_schema(context)))


@dataclass(frozen=True)
class Outputs:
    """The folders that Behaviour fills."""

    examples: str  # For the Trainer: nothing in them derives from an event after the cutoff.
    fresh_examples: str  # For CatchUp: all the newest events but the Gate's, and some older ones.
    sample: str  # For StatisticsGen: a few of the fresh examples.
    test_cases: str
    gate_cases: str


def write_behaviour(
    events: str,
    plan: SplitPlan,
    catalogs: tuple[str, str],
    settings: BehaviourConfig,
    workers: Workers,
    outputs: Outputs,
) -> None:
    """`catalogs` are the folders of the catalogue at the cutoff and at the end."""
    summary = files.read_record(events, LogSummary)
    early_types, late_types = (read_catalog(folder).event_types for folder in catalogs)
    job = _Job(events, summary, plan, early_types, late_types, settings, outputs)
    if not sum(workers.map(job.write_bucket, range(summary.buckets))):
        raise InputError("no item earns a reward before the cutoff, so there is nothing to learn")


def read_cases(folder: str) -> pa.Table:
    paths = files.list_files(folder)
    return pa.concat_tables(files.read_table(files.join(folder, path)) for path in paths)


@dataclass(frozen=True)
class _Job:
    events: str
    summary: LogSummary
    plan: SplitPlan
    early_types: list[str]
    late_types: list[str]
    settings: BehaviourConfig
    outputs: Outputs

    def write_bucket(self, number: int) -> int:
        """Returns how many examples the Trainer gets from this bucket."""
        whole, plan, outputs = Bucket.read(self.events, number), self.plan, self.outputs

        early = self._timelines(whole, plan.before_cutoff, self.early_types)
        is_validation = plan.validation.holds(early.bucket.user_hash, early.bucket.time)
        count = _write_examples(outputs.examples, "train", number, early.examples(~is_validation))
        _write_examples(outputs.examples, "eval", number, early.examples(is_validation))

        late = self._timelines(whole, plan.before_end, self.late_types)
        is_fresh = late.bucket.time >= plan.validation.since
        # The hash's high bits choose the held-out users, and its low bits the bucket.
        draw = (late.bucket.user_hash >> 20) % 2**20 / 2**20
        is_replayed = draw < REPLAYED_EVENTS / plan.before_cutoff.events
        fresh = list(late.examples(is_fresh | is_replayed))
        _write_examples(outputs.fresh_examples, "train", number, fresh)
        _write_examples(outputs.sample, "train", number, map(self._sample, fresh[:1]))

        for users, folder in ((plan.test, outputs.test_cases), (plan.gate, outputs.gate_cases)):
            cases = held_out_cases(
                whole, users, plan.before_end.stop, self.summary.context, self.settings
            )
            files.write_table(files.join(folder, f"{number:05d}.arrow"), cases)
        return count

    def _timelines(self, whole: Bucket, period: Period, event_types: list[str]) -> Timelines:
        bucket = learnable(whole, self.plan, period)
        user, time, window = bucket.user, bucket.time, self.settings.outcome_minutes * MINUTE_MS
        actions = join_outcomes(
            user, time, bucket.item, bucket.is_impression, bucket.reward, window
        )
        returns = discounted_returns(user, time, *actions, period.stop, self.settings)
        returns[time < period.start] = 0
        return Timelines(
            bucket, returns, period.stop, event_types, self.summary.context, self.settings
        )

    def _sample(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        events = batch.column(LENGTH).flatten().to_numpy().sum()
        stride = 1 + events * self.summary.buckets // _SAMPLED_EVENTS
        return batch.take(np.arange(0, len(batch), stride))


def _write_examples(folder: str, split: str, number: int, batches: Iterable[pa.RecordBatch]) -> int:
    """Uncompressed, since gzip would take longer than all the rest of this step."""
    split_folder = files.join(folder, f"Split-{split}")
    tf.io.gfile.makedirs(split_folder)
    count = 0
    with tf.io.TFRecordWriter(files.join(split_folder, f"{number:05d}.tfrecord")) as writer:
        for batch in batches:
            count += len(batch)
            for example in RecordBatchToExamples(batch):
                writer.write(example)
    return count
