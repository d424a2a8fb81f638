"""Bounds the `reward` cells of each event type by what several of its users reach."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd

from intentrec.components.events.event_table import Shard

_MARGIN = 2
_LEAST_USERS = 3
_RARE_TYPE = 100  # A type with too few users may earn this many times the others' bound.

# By event type: how many rewards are not zero, and each user's largest size, in descending order.
type Sizes = dict[str, tuple[int, list[float]]]


def _users_needed(rewards: int) -> int:
    """It grows slowly, so that a rare but real kind of reward, such as a purchase, stays whole."""
    return max(round(math.sqrt(rewards) / 12), _LEAST_USERS)


def reward_sizes(shard: Shard, log_rows: int) -> Sizes:
    """One shard's part of the input of `find_bounds`, in a log of `log_rows` rows."""
    rows = pd.DataFrame({"type": shard.codes("logged_type"), "user": shard.user})
    rows = rows.assign(size=np.abs(shard.reward))[shard.reward != 0]
    names, most = shard.names("logged_type").to_pylist(), _users_needed(log_rows)
    return {
        names[code]: (len(own), own.groupby("user")["size"].max().nlargest(most).tolist())
        for code, own in rows.groupby("type")
    }


def find_bounds(shards: Iterable[Sizes], rewards: dict[str, float]) -> dict[str, float]:
    """Returns the bound of each event type that has a reward past it.

    Args:
      shards: every shard's `reward_sizes`.
      rewards: each type's reward where its cell is empty. That is never past the bound.
    """
    counts, sizes = Counter[str](), defaultdict[str, list[float]](list)
    for name, (count, largest) in (entry for shard in shards for entry in shard.items()):
        counts[name] += count
        sizes[name] = sorted(sizes[name] + largest, reverse=True)
    bounds = {
        name: _MARGIN * own[needed - 1]
        for name, own in sizes.items()
        if len(own) >= (needed := _users_needed(counts[name]))
    }
    rare = _RARE_TYPE * max(bounds.values(), default=math.inf)
    bounds = {name: max(bounds.get(name, rare), abs(rewards[name])) for name in sizes}
    return {name: bound for name, bound in bounds.items() if sizes[name][0] > np.float32(bound)}
