"""Whether a moment brought its user an item, or a topic, that they had not consumed before."""

import numpy as np
import pandas as pd
import pyarrow as pa

from intentrec.components.events.event_table import Shard, run_starts


def novelty(
    shard: Shard, reward: np.ndarray, topics: pa.Table, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """NEW_ITEM and NEW_TOPIC for the moments of `rows`. Being shown an item is no consumption,
    unless that earned a `reward`."""
    moment = np.cumsum(run_starts(shard.user, shard.time))
    is_consumed = (shard.item >= 0) & (~shard.is_impression | (reward > 0))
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
