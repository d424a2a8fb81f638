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
from intentrec.components.artifacts import Cases, Events, Plan, TopicClusters
from intentrec.components.cases import write_cases
from intentrec.components.catalog import read_catalog
from intentrec.components.drift import EVENTS_SPLIT, describe_events
from intentrec.components.event_table import Bucket
from intentrec.components.lessons import Lesson
from intentrec.components.topics import read_topics
from intentrec.components.workers import Workers
from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import LogSummary, Standing
from intentrec.schemas.features import LENGTH, USER_KEY, example_schema
from intentrec.schemas.split import SplitPlan

_SAMPLED_EVENTS = 30_000
_DESCRIBED_EVENTS = 5_000


@component(use_beam=True)
def Behaviour(
    config: Parameter[str],
    events: InputArtifact[Events],
    plan: InputArtifact[Plan],
    at_cutoff: InputArtifact[TransformGraph],
    at_end: InputArtifact[TransformGraph],
    topics: InputArtifact[TopicClusters],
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
        read_topics(topics.uri),
        Config.model_validate_json(config),
        Workers(beam_pipeline.options, examples.uri),
        outputs,
    )
    examples.split_names = json.dumps(["train", "eval"])
    fresh_examples.split_names = json.dumps(["train"])
    sample.split_names = json.dumps(["train", EVENTS_SPLIT])
    context = files.read_record(events.uri, LogSummary).context
    files.write_text(files.join(schema.uri, "schema.pbtxt"), str(example_schema(context)))


@dataclass(frozen=True)
class Outputs:
    """The folders that Behaviour fills."""

    examples: str  # For the Trainer: nothing in them derives from an event after the cutoff.
    fresh_examples: str  # For CatchUp: all the newest events but the Gate's, and some older ones.
    sample: str  # For StatisticsGen: a few of the fresh examples, and of the newest events.
    test_cases: str
    gate_cases: str


def write_behaviour(
    events: str,
    plan: SplitPlan,
    catalogs: tuple[str, str],
    topics: pa.Table,
    config: Config,
    workers: Workers,
    outputs: Outputs,
) -> None:
    """`catalogs` are the folders of the catalogue at the cutoff and at the end."""
    early = Lesson.of(plan, plan.before_cutoff, read_catalog(catalogs[0]), topics, config)
    late = Lesson.of(plan, plan.before_end, read_catalog(catalogs[1]), topics, config)
    summary = files.read_record(events, LogSummary)
    job = _Job(events, summary, plan, early, late, outputs)
    if not sum(workers.map(job.write_bucket, range(summary.buckets))):
        raise InputError("no item earns a reward before the cutoff, so there is nothing to learn")


@dataclass(frozen=True)
class _Job:
    events: str
    summary: LogSummary
    plan: SplitPlan
    early: Lesson
    late: Lesson
    outputs: Outputs

    def write_bucket(self, number: int) -> int:
        """Returns how many actions with a return the Trainer gets from this bucket."""
        whole, plan, outputs = Bucket.read(self.events, number), self.plan, self.outputs

        early, wanted = self.early.timelines(whole)
        is_validation = plan.validation.holds(early.bucket.user_hash, early.bucket.time)
        wanted &= ~is_validation
        _write_examples(outputs.examples, "train", number, early.examples(wanted))
        count = int((wanted & early.teaches & (early.actions.returns > 0)).sum())
        _write_examples(outputs.examples, "eval", number, early.examples(is_validation))

        late, wanted = self.late.timelines(whole)
        fresh = list(late.examples(wanted))
        _write_examples(outputs.fresh_examples, "train", number, fresh)
        _write_examples(outputs.sample, "train", number, map(self._sample, fresh[:1]))
        _write_examples(outputs.sample, EVENTS_SPLIT, number, [self._newest_events(whole)])

        for users, folder in ((plan.test, outputs.test_cases), (plan.gate, outputs.gate_cases)):
            write_cases(folder, number, whole, users, self.late)
        return count

    def _newest_events(self, bucket: Bucket) -> pa.RecordBatch:
        plan = self.plan
        is_newest = plan.is_tail(bucket.time, bucket.standing)
        if plan.warm:
            is_newest = (bucket.standing == Standing.NEW) & (bucket.time < plan.before_end.stop)
        rows = np.flatnonzero(is_newest)
        stride = 1 + len(rows) * self.summary.buckets // _DESCRIBED_EVENTS
        return describe_events(bucket, rows[::stride], self.summary.context)

    def _sample(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        events = batch.column(LENGTH).flatten().to_numpy().sum()
        stride = 1 + events * self.summary.buckets // _SAMPLED_EVENTS
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        del columns[USER_KEY]
        return pa.RecordBatch.from_pydict(columns).take(np.arange(0, len(batch), stride))


def _write_examples(
    folder: str, split: str, number: int, batches: Iterable[pa.RecordBatch]
) -> None:
    """Uncompressed, since gzip would take longer than all the rest of this step."""
    split_folder = files.join(folder, f"Split-{split}")
    tf.io.gfile.makedirs(split_folder)
    with tf.io.TFRecordWriter(files.join(split_folder, f"{number:05d}.tfrecord")) as writer:
        for batch in batches:
            for example in RecordBatchToExamples(batch):
                writer.write(example)
