"""Which older events a warm round learns again, so that the model does not forget them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from intentrec.components.events.event_table import Shard, hash_rows
from intentrec.models.data.recency import recency_weights
from intentrec.schemas.catalog import Catalog
from intentrec.schemas.split import TICKS, Period, SplitPlan

REPLAY_RATIO = 0.5  # Each of the two Trainers replays about this many old events for each new one.
_LEAST_REWARDED = 500
# A user's events within this many ticks share one random draw, so that they can share examples.
_TICKS_TOGETHER = 32


@dataclass(frozen=True)
class Replay:
    """A repeatable random sample of older events.

    Args:
      ticks: [TICKS], the time at which each tick ends, in ms.
      chance: [TICKS], the chance that an event of each tick is replayed.
      salt: makes the sample differ from one round to the next.
    """

    ticks: np.ndarray
    chance: np.ndarray
    salt: int

    @classmethod
    def plan(cls, plan: SplitPlan, period: Period, catalog: Catalog) -> Self:
        """Sizes the sample by the new events, however long the log is, and weighs it by recency.

        Args:
          plan: gives the number of new events that earn a reward.
          period: the events to draw from.
          catalog: that period's catalogue, for its ticks and their recency weights.
        """
        recency = recency_weights(catalog)
        wanted = max(REPLAY_RATIO * plan.new_rewarded, _LEAST_REWARDED)
        available = max(recency.mean() * period.events * plan.old_rewarded_share, 1)
        return cls(catalog.ticks, recency * wanted / available, period.stop + period.events)

    def draws(self, shard: Shard) -> np.ndarray:
        """Whether each event of `shard` is replayed."""
        tick = np.minimum(np.searchsorted(self.ticks, shard.time), TICKS - 1)
        group = pa.chunked_array([tick // _TICKS_TOGETHER + self.salt])
        return hash_rows([group], shard.user_hash) / 2**64 < self.chance[tick]
