"""What a round leaves in the output folder for later rounds to start from."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from intentrec.components.events.event_table import Shard
from intentrec.components.events.ledger import is_listed, read_ledger, write_ledger
from intentrec.components.events.splitting import is_withheld
from intentrec.components.logs.items import Items
from intentrec.components.output.folder import CHECKPOINT, LEDGER, STATISTICS, OutputFolder
from intentrec.components.runtime import files
from intentrec.components.runtime.workers import Workers
from intentrec.schemas.config import Config
from intentrec.schemas.events import EventStatus, LogSummary, RefusedEvents, to_datetime
from intentrec.schemas.folder import FORMAT, Candidate, ModelRecord
from intentrec.schemas.metrics import GateResult, TrainingSummary
from intentrec.schemas.split import SplitPlan

_WAITING = "waiting"  # A ledger of the events that were dated after the log's end.


@dataclass(frozen=True)
class RoundState:
    """Writes what later rounds need to know of this one.

    Args:
      folder: the output folder.
      config: the round's settings.
      candidate: the model that the Gate judged, and what it was made from.
      workers: runs the task that writes each shard's ledger.
    """

    folder: OutputFolder
    config: Config
    candidate: Candidate
    workers: Workers

    @cached_property
    def summary(self) -> LogSummary:
        return files.read_record(self.candidate.events, LogSummary)

    def keep(self, model_id: str, training: dict[str, TrainingSummary], gate: GateResult) -> None:
        """Saves everything that a later round needs to continue from this model.

        Args:
          model_id: the model's id.
          training: the summaries of the Trainer and of CatchUp, under those names.
          gate: the Gate's result.
        """
        candidate, start, plan = self.candidate, self.candidate.start, self.candidate.plan
        state, incumbent = self.folder.state_path(model_id), start.incumbent
        files.copy_file(files.join(candidate.model, CHECKPOINT), files.join(state, CHECKPOINT))
        files.copy_file(candidate.statistics, files.join(state, STATISTICS))
        Items.load(candidate.events).save_titles(state)
        write = partial(_write_learned, events=candidate.events, plan=plan, state=state)
        passes = training["Trainer"].passes
        record = ModelRecord(
            format=FORMAT,
            model_id=model_id,
            follows=incumbent.model_id if incumbent else None,
            settings=self.config.model_copy(update={"logs": files.absolute(self.config.logs)}),
            newest_event=to_datetime(plan.before_end.stop - 1),
            events=sum(self.workers.map(write, range(self.summary.shards))),
            items=self.summary.items,
            rewards=self.summary.rewards,
            passes=incumbent.passes if incumbent and start.warm else passes,
            batch_size=training["CatchUp"].batch_size,
            recent_ndcg=gate.recent_ndcg,
            recent_leads=gate.recent_leads,
            last_judged=(incumbent.last_judged or incumbent.model_id)
            if incumbent and not gate.is_judged
            else None,
            is_turned=start.is_turned,
            shown=self.summary.shown,
            features=list(self.config.numeric_features),
        )
        files.write_record(state, record)

    def set_aside(self, model_id: str, span: tuple[int, int] | None) -> list[RefusedEvents]:
        """Records a refused round's new events in `span`, so that they block no later round."""
        incumbent, path = self.candidate.start.incumbent, self.folder.refused_path(model_id)
        if incumbent is None or span is None:
            return []
        waiting = files.join(self.folder.state_path(incumbent.model_id), _WAITING)
        write = partial(self._write_new, span=span, ledger=path, waiting=waiting)
        found = list(filter(None, self.workers.map(write, range(self.summary.shards))))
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

    def _write_new(
        self, number: int, span: tuple[int, int], ledger: str, waiting: str
    ) -> list[int] | None:
        """Writes a ledger of a shard's new events in `span`. Returns [count, first ms, last ms]."""
        shard = Shard.read(self.candidate.events, number)
        is_inside = (shard.time >= span[0]) & (shard.time < span[1])
        shard = shard.where(is_inside & (shard.status == EventStatus.NEW))
        earlier = read_ledger(waiting, number, self.summary.shards)
        is_earlier = is_listed(shard.table, earlier, "content")
        # A few events that came with a sound round, dated ahead, are not to blame for this one.
        shard = shard if is_earlier.sum() > len(shard) / 2 else shard.where(~is_earlier)
        write_ledger(ledger, number, shard, np.zeros(len(shard), bool))
        return [len(shard), int(shard.time.min()), int(shard.time.max())] if len(shard) else None


def _write_learned(number: int, events: str, plan: SplitPlan, state: str) -> int:
    whole = Shard.read(events, number)
    shard, later = (
        whole.where((whole.time < plan.before_end.stop) == due) for due in (True, False)
    )
    write_ledger(files.join(state, LEDGER), number, shard, ~is_withheld(shard, plan))
    write_ledger(files.join(state, _WAITING), number, later, np.zeros(len(later), bool))
    return len(shard)
