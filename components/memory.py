"""What a round leaves in the output folder for later rounds to start from."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from intentrec.components import files
from intentrec.components.catalog import is_withheld
from intentrec.components.event_table import Bucket
from intentrec.components.ledger import write_ledger
from intentrec.components.output.folder import CHECKPOINT, LEDGER, STATISTICS, OutputFolder
from intentrec.components.workers import Workers
from intentrec.schemas.config import Config
from intentrec.schemas.events import LogSummary, RefusedEvents, Standing, to_datetime, to_millis
from intentrec.schemas.folder import ModelRecord, Start
from intentrec.schemas.metrics import GateResult, TrainingSummary
from intentrec.schemas.split import SplitPlan


@dataclass(frozen=True)
class Candidate:
    folder: str  # CatchUp's model artifact.
    statistics: str  # The file with those of its newest events.
    training: dict[str, TrainingSummary]

    @property
    def model_id(self) -> str:
        return self.training["CatchUp"].model_id


@dataclass(frozen=True)
class Memory:
    folder: OutputFolder
    config: Config
    start: Start
    events: str
    plan: SplitPlan
    workers: Workers

    @cached_property
    def summary(self) -> LogSummary:
        return files.read_record(self.events, LogSummary)

    def keep_state(self, candidate: Candidate, gate: GateResult) -> None:
        """Everything that a round needs to continue from this model."""
        state, incumbent = self.folder.state_path(candidate.model_id), self.start.incumbent
        files.copy_file(files.join(candidate.folder, CHECKPOINT), files.join(state, CHECKPOINT))
        files.copy_file(candidate.statistics, files.join(state, STATISTICS))
        ledger = files.join(state, LEDGER)
        write = partial(_write_learned, events=self.events, plan=self.plan, ledger=ledger)
        passes = candidate.training["Trainer"].passes
        record = ModelRecord(
            model_id=candidate.model_id,
            follows=incumbent.model_id if incumbent else None,
            settings=self.config,
            newest_event=to_datetime(self.plan.before_end.stop - 1),
            events=sum(self.workers.map(write, range(self.summary.buckets))),
            items=self.summary.items,
            rewards=self.summary.rewards,
            passes=incumbent.passes if incumbent and self.start.warm else passes,
            batch_size=candidate.training["CatchUp"].batch_size,
            recent_ndcg=gate.recent_ndcg,
        )
        files.write_record(state, record)

    def set_aside(self, model_id: str) -> list[RefusedEvents]:
        """Records a refused round's new events, so that they cannot block later rounds."""
        incumbent, path = self.start.incumbent, self.folder.refused_path(model_id)
        if incumbent is None:
            return []
        # Other settings can make the whole log look new.
        since = 0 if self.start.warm else to_millis(incumbent.newest_event) + 1
        span = (since, self.plan.before_end.stop)
        write = partial(_write_new, events=self.events, span=span, ledger=path)
        found = list(filter(None, self.workers.map(write, range(self.summary.buckets))))
        if not found:
            return []
        counts, firsts, lasts = zip(*found, strict=True)
        record = RefusedEvents(
            id=model_id,
            incumbent=incumbent.model_id,
            settings=self.config.digest,
            events=sum(counts),
            first=to_datetime(min(firsts)),
            last=to_datetime(max(lasts)),
        )
        files.write_record(path, record)
        return [record]


def _write_learned(number: int, events: str, plan: SplitPlan, ledger: str) -> int:
    bucket = Bucket.read(events, number)
    bucket = bucket.where(bucket.time < plan.before_end.stop)
    write_ledger(ledger, number, bucket, ~is_withheld(bucket, plan))
    return len(bucket)


def _write_new(number: int, events: str, span: tuple[int, int], ledger: str) -> list[int] | None:
    """Returns how many they are, with their first and last time."""
    bucket = Bucket.read(events, number)
    is_inside = (bucket.time >= span[0]) & (bucket.time < span[1])
    bucket = bucket.where(is_inside & (bucket.standing == Standing.NEW))
    write_ledger(ledger, number, bucket, np.zeros(len(bucket), bool))
    return [len(bucket), int(bucket.time.min()), int(bucket.time.max())] if len(bucket) else None
