"""Whether a moment brought its user an item, or a topic, that they had not consumed before."""

import numpy as np
import pandas as pd
import pyarrow as pa

from intentrec.components.events.event_table import Shard, run_starts


def novelty(
    shard: Shard, reward: np.ndarray, topics: pa.Table, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Computes the features NEW_ITEM and NEW_TOPIC.

    An impression counts as consumption only if it earned a reward.

    Args:
      shard: the events.
      reward: [events], as in `Actions`.
      topics: a table of `item` and `topic`.
      rows: [moments], the index of one event in each moment to describe.

    Returns:
      Two [moments] arrays, for items and for topics: 1 if the user consumed a new one, 0 if only
      familiar ones, and -1 if none.
    """
    moment = np.cumsum(run_starts(shard.user, shard.time))
    is_consumed = (shard.item >= 0) & ((shard.sign > 0) | (reward > 0))
    of_index = np.append(-1, topics["topic"].to_numpy())
    topic = of_index[shard.indices_in("item_id", topics["item"])]

    def flags(thing: np.ndarray) -> np.ndarray:
        events = np.flatnonzero(is_consumed & (thing >= 0))
        is_first = ~pd.Series(shard.user[events] * 2**32 + thing[events]).duplicated().to_numpy()
        by_moment = np.full(moment[-1] + 1, -1)
        by_moment[moment[events]] = 0
        by_moment[moment[events[is_first]]] = 1
        return by_moment[moment[rows]]

    return flags(shard.item), flags(topic)
