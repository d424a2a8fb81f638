"""Which events each of a round's two Trainers learns, and with what returns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from intentrec.components.events.event_table import Shard
from intentrec.components.events.splitting import learnable
from intentrec.components.examples.actions import Actions, join_outcomes
from intentrec.components.examples.replay import Replay
from intentrec.components.examples.sequences import Layout, Timelines
from intentrec.models.losses.objectives import objective_of
from intentrec.schemas.catalog import Catalog
from intentrec.schemas.config import Config
from intentrec.schemas.events import MINUTE_MS, EventStatus
from intentrec.schemas.split import Period, SplitPlan

_COLD_REPLAY = 1_000_000  # A cold CatchUp sees about this many older events again, at most.


@dataclass(frozen=True)
class TrainingTargets:
    """Selects the events that one of the two Trainers learns.

    Args:
      plan: the round's split.
      period: `plan.before_cutoff` for the Trainer, and `plan.before_end` for CatchUp.
      layout: decides the examples' columns.
      learns_unrewarded: whether actions with no return are targets too, as in `Objective`.
      replay: the older events that a warm round learns again. None in a cold round.
      unavailable: the ids of the items that may not be recommended.
    """

    plan: SplitPlan
    period: Period
    layout: Layout
    learns_unrewarded: bool
    replay: Replay | None
    unavailable: list[str]

    @classmethod
    def of(
        cls, plan: SplitPlan, period: Period, catalog: Catalog, topics: pa.Table, config: Config
    ) -> Self:
        replay = Replay.plan(plan, period, catalog) if plan.warm else None
        behaviour = config.settled(catalog.has_logging_policy).behaviour
        layout = Layout(catalog.event_types, list(catalog.contexts), topics, behaviour)
        objective = objective_of(config.model, catalog.has_logging_policy)
        return cls(plan, period, layout, objective.learns_unrewarded, replay, catalog.unavailable)

    def timelines(self, whole: Shard) -> tuple[Timelines, np.ndarray]:
        """Selects from one shard.

        Args:
          whole: all of the shard's events.

        Returns:
          The timelines of the users who have a fresh or replayed event, and a mask over those
          timelines' events that says which to train on.
        """
        shard = learnable(whole, self.plan, self.period)
        is_fresh = self._is_fresh(shard)
        is_wanted = is_fresh | self._is_replayed(shard)
        is_needed = np.isin(shard.user, shard.user[is_wanted])
        shard, is_wanted = shard.where(is_needed), is_wanted[is_needed]

        settings = self.layout.settings
        actions = Actions.of(shard, self.period.stop, settings)
        is_target = actions.is_action if self.learns_unrewarded else actions.returns != 0
        is_target = is_target & shard.is_counted & (shard.time >= self.period.start)
        if self.replay:
            # A click can arrive a round later than its impression, which must then be learned
            # again.
            events = shard.user, shard.time, shard.item, shard.is_impression
            window = settings.outcome_minutes * MINUTE_MS
            is_wanted |= join_outcomes(*events, is_fresh[is_needed], window)[1] > 0
        return Timelines(shard, actions, is_target, self.period.stop, self.layout), is_wanted

    def _is_fresh(self, shard: Shard) -> np.ndarray:
        """The events that the model which this Trainer starts from has not learned."""
        plan = self.plan
        if not self.period.has_tail:
            return shard.status != EventStatus.LEARNED if plan.warm else np.ones(len(shard), bool)
        if plan.warm:
            return plan.is_tail(shard.time, shard.status)
        return shard.time >= plan.validation.since

    def _is_replayed(self, shard: Shard) -> np.ndarray:
        if self.replay:
            return self.replay.draws(shard)
        # This uses the hash's middle bits, since its high bits choose the held-out users and its
        # low bits choose the shard.
        draw = (shard.user_hash >> 20) % 2**20 / 2**20
        return draw < _COLD_REPLAY / self.plan.before_cutoff.events
