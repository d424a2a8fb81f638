"""What a reward on each item is worth in the long run, judged by what its users did next.

Bait is clicked often, and then users leave. That shows only over many users, since what follows any
one click is mostly chance. So each item's effect is shrunk towards none, and all effects vanish
where items differ no more than chance explains.
"""

import numpy as np
import pandas as pd
import pyarrow as pa

from intentrec.components.events.event_table import Shard
from intentrec.components.examples.actions import Actions
from intentrec.schemas.config import BehaviourConfig

_LEAST_WORTH, _MOST_WORTH = 0.1, 3  # Relative to the usual.
_LEAST_SIGNIFICANCE = 3  # In standard errors of the spread between items.


def sum_sequels(shard: Shard, stop: int, settings: BehaviourConfig) -> pa.Table:
    """Sums, by item, its rewarded actions and how much more than usual followed them.

    Args:
      shard: events that are known up to the time `stop`, in ms.
      settings: gives the discount and the horizon.
    """
    actions = Actions.of(shard, stop, settings)
    later = pd.Series(actions.returns - actions.reward)[actions.is_action]
    # Each user is compared with themselves, or the items of keen users would all look good.
    lift = later - later.groupby(shard.user[actions.is_action]).transform("mean")
    lift = lift[actions.reward[lift.index] > 0]
    sums = {"count": 1.0, "reward": actions.reward[lift.index], "lift": lift, "square": lift**2}
    found = pd.DataFrame(sums).groupby(shard.item[lift.index]).sum()
    return pa.table({"name": shard.names("item_id").take(found.index.to_numpy()), **found})


def log_worth(sums: pd.DataFrame) -> pd.Series:
    """From all shards' `sum_sequels`, by item: the log of its worth over the usual worth."""
    count, total = sums["count"], sums["count"].sum()
    if len(sums) < 2 or total <= len(sums):
        return pd.Series(0.0, sums.index)
    effect = sums.lift / count - sums.lift.sum() / total
    noise = (sums.square - sums.lift**2 / count).sum() / (total - len(sums))
    # One-way analysis of variance gives the variance of the items' true effects.
    between = (count * effect**2).sum() / (len(sums) - 1)
    by_chance = noise * (1 + _LEAST_SIGNIFICANCE * np.sqrt(2 / (len(sums) - 1)))
    variance = max(between - by_chance, 0) * len(sums) / total
    effect *= variance / (variance + noise / count + 1e-30)
    return np.log((1 + effect * count / sums.reward).clip(_LEAST_WORTH, _MOST_WORTH))
