"""Which events each of a round's two Trainers learns, and with what returns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from intentrec.components.actions import Actions, join_outcomes
from intentrec.components.catalog import learnable
from intentrec.components.event_table import Bucket
from intentrec.components.replay import Replay
from intentrec.components.stretches import Layout, Timelines
from intentrec.schemas.catalog import Catalog
from intentrec.schemas.config import Config
from intentrec.schemas.events import MINUTE_MS, Standing
from intentrec.schemas.split import Period, SplitPlan

_COLD_REPLAY = 1_000_000  # A cold CatchUp sees about this many older events again, at most.


@dataclass(frozen=True)
class Lesson:
    plan: SplitPlan
    period: Period  # Before the cutoff for the Trainer, and before the end for CatchUp.
    layout: Layout
    corrects: bool
    replay: Replay | None  # In a warm round.
    unavailable: list[str]

    @classmethod
    def of(
        cls, plan: SplitPlan, period: Period, catalog: Catalog, topics: pa.Table, config: Config
    ) -> Self:
        replay = Replay.plan(plan, period, catalog) if plan.warm else None
        layout = Layout(catalog.event_types, list(catalog.contexts), topics, config.behaviour)
        corrects = config.model.settled(catalog.has_logging_policy).corrects
        return cls(plan, period, layout, corrects, replay, catalog.unavailable)

    def timelines(self, whole: Bucket) -> tuple[Timelines, np.ndarray]:
        """Of the users who have something to teach, and which of their events teach it."""
        bucket = learnable(whole, self.plan, self.period)
        is_fresh = self._is_fresh(bucket)
        is_wanted = is_fresh | self._is_replayed(bucket)
        is_needed = np.isin(bucket.user, bucket.user[is_wanted])
        bucket, is_wanted = bucket.where(is_needed), is_wanted[is_needed]

        settings = self.layout.settings
        actions = Actions.of(bucket, self.period.stop, settings)
        # Only a correction learns from an action that returns nothing.
        teaches = actions.is_action if self.corrects else actions.returns > 0
        teaches = teaches & (bucket.time >= self.period.start)
        if self.replay:  # A click can arrive a round later than its impression.
            events = bucket.user, bucket.time, bucket.item, bucket.is_impression
            window = settings.outcome_minutes * MINUTE_MS
            is_wanted |= join_outcomes(*events, is_fresh[is_needed], window)[1] > 0
        return Timelines(bucket, actions, teaches, self.period.stop, self.layout), is_wanted

    def _is_fresh(self, bucket: Bucket) -> np.ndarray:
        """The events that the model which starts this lesson has not learned."""
        plan = self.plan
        if not self.period.has_tail:
            return bucket.standing != Standing.LEARNED if plan.warm else np.ones(len(bucket), bool)
        if plan.warm:
            return plan.is_tail(bucket.time, bucket.standing)
        return bucket.time >= plan.validation.since

    def _is_replayed(self, bucket: Bucket) -> np.ndarray:
        if self.replay:
            return self.replay.draws(bucket)
        # The hash's high bits choose the held-out users, and its low bits the bucket.
        draw = (bucket.user_hash >> 20) % 2**20 / 2**20
        return draw < _COLD_REPLAY / self.plan.before_cutoff.events
