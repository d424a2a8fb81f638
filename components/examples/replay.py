"""Which older events a warm round learns again, so that the model does not forget them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from intentrec.components.events.event_table import Shard, hash_rows
from intentrec.models.data.recency import recency_weights
from intentrec.schemas.catalog import Catalog
from intentrec.schemas.split import TICKS, Period, SplitPlan

REPLAY_RATIO = 0.5  # For each new event, in each of the two Trainers.
_LEAST_REWARDED = 500
_TICKS_TOGETHER = 32  # A user's events in so many ticks are drawn as one, and so share examples.


@dataclass(frozen=True)
class Replay:
    ticks: np.ndarray
    chance: np.ndarray  # By tick.
    salt: int

    @classmethod
    def plan(cls, plan: SplitPlan, period: Period, catalog: Catalog) -> Self:
        """In proportion to the new events, however long the log, and from the ticks that matter."""
        recency = recency_weights(catalog)
        wanted = max(REPLAY_RATIO * plan.new_rewarded, _LEAST_REWARDED)
        available = max(recency.mean() * period.events * plan.old_rewarded_share, 1)
        return cls(catalog.ticks, recency * wanted / available, period.stop + period.events)

    def draws(self, shard: Shard) -> np.ndarray:
        tick = np.minimum(np.searchsorted(self.ticks, shard.time), TICKS - 1)
        group = pa.chunked_array([tick // _TICKS_TOGETHER + self.salt])
        return hash_rows([group], shard.user_hash) / 2**64 < self.chance[tick]
