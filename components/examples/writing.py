"""Writes each shard's training examples and held-out cases, as a Beam job."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import tensorflow as tf
from tfx_bsl.coders.example_coder import RecordBatchToExamples

from intentrec.components.evaluation.drift import EVENTS_SPLIT, describe_events
from intentrec.components.events.catalogs import read_catalog
from intentrec.components.events.event_table import Shard
from intentrec.components.events.splitting import is_withheld
from intentrec.components.examples.cases import write_cases
from intentrec.components.examples.targets import TrainingTargets
from intentrec.components.runtime import files
from intentrec.components.runtime.workers import Workers
from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import EventStatus, LogSummary
from intentrec.schemas.features import LENGTH, USER_KEY
from intentrec.schemas.split import SplitPlan

_SAMPLED_EVENTS = 30_000
_DESCRIBED_EVENTS = 5_000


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
    """Writes all the examples and cases, with one task for each shard.

    Args:
      events: the event table's folder.
      plan: the round's split.
      catalogs: the folders of the catalogue at the cutoff and at the end.
      topics: a table of `item` and `topic`.
      config: the settings.
      workers: runs the tasks.
      outputs: the folders to fill.

    Raises:
      InputError: if the Trainer would get no action with a positive return.
    """
    early = TrainingTargets.of(plan, plan.before_cutoff, read_catalog(catalogs[0]), topics, config)
    late = TrainingTargets.of(plan, plan.before_end, read_catalog(catalogs[1]), topics, config)
    summary = files.read_record(events, LogSummary)
    job = _Job(events, summary, plan, early, late, outputs)
    if not sum(workers.map(job.write_shard, range(summary.shards))):
        raise InputError("no item earns a reward before the cutoff, so there is nothing to learn")


@dataclass(frozen=True)
class _Job:
    events: str
    summary: LogSummary
    plan: SplitPlan
    early: TrainingTargets
    late: TrainingTargets
    outputs: Outputs

    def write_shard(self, number: int) -> int:
        """Returns how many actions with a return the Trainer gets from this shard."""
        whole, plan, outputs = Shard.read(self.events, number), self.plan, self.outputs

        early, wanted = self.early.timelines(whole)
        is_validation = plan.validation.holds(early.shard.user_hash, early.shard.time)
        wanted &= ~is_validation
        _write_examples(outputs.examples, "train", number, early.examples(wanted))
        count = int((wanted & early.is_target & (early.actions.returns > 0)).sum())
        _write_examples(outputs.examples, "eval", number, early.examples(is_validation))

        late, wanted = self.late.timelines(whole)
        fresh = list(late.examples(wanted))
        _write_examples(outputs.fresh_examples, "train", number, fresh)
        _write_examples(outputs.sample, "train", number, map(self._sample, fresh[:1]))
        _write_examples(outputs.sample, EVENTS_SPLIT, number, [self._newest_events(whole)])

        is_tested = plan.is_tail(whole.time, whole.status) & plan.test.holds(
            whole.user_hash, whole.time
        )
        write_cases(outputs.test_cases, number, whole, is_tested, plan.test.users, self.late)
        write_cases(
            outputs.gate_cases, number, whole, is_withheld(whole, plan), plan.gate.users, self.late
        )
        return count

    def _newest_events(self, shard: Shard) -> pa.RecordBatch:
        plan = self.plan
        is_newest = plan.is_tail(shard.time, shard.status)
        if plan.warm:
            is_newest = (shard.status == EventStatus.NEW) & (shard.time < plan.before_end.stop)
        rows = np.flatnonzero(is_newest & shard.is_counted)
        stride = 1 + len(rows) * self.summary.shards // _DESCRIBED_EVENTS
        return describe_events(shard, rows[::stride], self.summary.context)

    def _sample(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        events = batch.column(LENGTH).flatten().to_numpy().sum()
        stride = 1 + events * self.summary.shards // _SAMPLED_EVENTS
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        del columns[USER_KEY]
        return pa.RecordBatch.from_pydict(columns).take(np.arange(0, len(batch), stride))


def _write_examples(
    folder: str, split: str, number: int, batches: Iterable[pa.RecordBatch]
) -> None:
    """Writes without compression, since gzip would take longer than all the rest of this step."""
    split_folder = files.join(folder, f"Split-{split}")
    tf.io.gfile.makedirs(split_folder)
    with tf.io.TFRecordWriter(files.join(split_folder, f"{number:05d}.tfrecord")) as writer:
        for batch in batches:
            for example in RecordBatchToExamples(batch):
                writer.write(example)
