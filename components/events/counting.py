"""Counts one shard's items, users and co-visits, for the catalogue."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from intentrec.components.events.event_table import Shard, run_starts
from intentrec.components.events.splitting import learnable
from intentrec.components.events.worth import sum_sequels
from intentrec.components.examples.actions import join_outcomes
from intentrec.components.runtime import files
from intentrec.models.features.users import user_keys
from intentrec.schemas.catalog import NEIGHBOUR_OFFSETS
from intentrec.schemas.config import BehaviourConfig
from intentrec.schemas.events import MINUTE_MS, LogSummary, context_field
from intentrec.schemas.split import TICKS, Period, SplitPlan

# At most this many of the most active users get an embedding. The rest share that of the unknown.
_MOST_USERS = 500_000
_MOST_CELLS = 2_000_000  # Taste clusters are fitted to a sample of users with this many events.
_GAP_SECONDS = (0.001, 30, 180, 1800, 6 * 3600, 2 * 86400, 14 * 86400)


def part_path(folder: str, name: str, shard: int) -> str:
    return files.join(folder, "parts", f"{name}-{shard}.arrow")


def count_shard(
    number: int,
    events: str,
    plan: SplitPlan,
    outputs: list[tuple[Period, str]],
    summary: LogSummary,
    returns: BehaviourConfig | None,
) -> None:
    """Writes one shard's partial counts for each catalogue.

    Args:
      number: the shard's number.
      events: the event table's folder.
      plan: says which events are held out, and so not counted.
      outputs: each catalogue's period, and its folder.
      summary: the event table's summary.
      returns: how to compute returns, for a corrected policy. Only that needs the items' long-term
        worth and the users' tastes.
    """
    whole = Shard.read(events, number)
    counted = ("event_type", *map(context_field, summary.context))
    for period, folder in outputs:
        shard = learnable(whole, plan, period)
        shard = shard if shard.is_counted.all() else shard.where(shard.is_counted)
        tick = np.searchsorted(period.ticks, shard.time).astype(np.int16)
        parts = {
            "items": _items(shard, period.start),
            "counts": _counts(shard, tick),
            "visits": _visits(shard, tick),
            "users": _users(shard, period.start, _MOST_USERS // summary.shards),
            **{name: _values(shard, name) for name in counted},
        }
        if returns:
            parts["sequels"] = sum_sequels(shard, period.stop, returns)
            parts["cells"] = _cells(shard, period.start, _MOST_CELLS // summary.shards, returns)
        for name, table in parts.items():
            files.write_table(part_path(folder, name, number), table)


def _values(shard: Shard, name: str) -> pa.Table:
    names, codes = shard.names(name), shard.codes(name)
    has_item = shard.item >= 0
    summed = {
        "rows": None,
        "reward": shard.reward.clip(0),
        "with_item": has_item,
        "rewarded": has_item & (shard.reward > 0),
    }
    sums = {name: np.bincount(codes, values, len(names)) for name, values in summed.items()}
    return pa.table({"name": names, **sums}).filter(sums["rows"] > 0)


def _users(shard: Shard, start: int, most: int) -> pa.Table:
    """The keys of the `most` most active users, of those with two or more events since `start`."""
    events = np.bincount(shard.user[shard.time >= start])
    active = np.argsort(-events, kind="stable")[: min(most, (events >= 2).sum())]
    keys = user_keys(shard.names("user_id").take(active).to_numpy(False))
    return pa.table({"key": keys.numpy()})


def _cells(shard: Shard, start: int, most: int, settings: BehaviourConfig) -> pa.Table:
    """The `cells` of `fit_tastes` since `start`, for users who have about `most` events in all."""
    rows = np.flatnonzero((shard.item >= 0) & (shard.time >= start))
    rows = rows[(shard.user_hash[rows] >> 20) % 2**20 < 2**20 * most / max(len(rows), 1)]
    size = len(shard.names("item_id"))
    user, item, is_own = shard.user[rows], shard.item[rows], shard.sign[rows] > 0
    # A click in a row of its own is the outcome of an impression, and no second showing.
    window = settings.outcome_minutes * MINUTE_MS
    is_action = join_outcomes(
        user, shard.time[rows], item, shard.is_impression[rows], is_own, window
    )[0]
    cells = sum_by_key(user * size + item, is_action, is_own)
    user, item = np.divmod(cells["key"].to_numpy(), size)
    keys = user_keys(shard.names("user_id").to_numpy(False)).numpy()
    columns = [keys[user], shard.names("item_id").take(item), cells["events"], cells["rewards"]]
    return pa.table(columns, ["user", "item", "events", "rewarded"])


def _items(shard: Shard, start: int) -> pa.Table:
    """Each item's code in this shard, with the newest categories that it was given."""
    is_current = np.zeros(len(shard.names("item_id")), bool)
    is_current[shard.item[(shard.time >= start) & (shard.item >= 0)]] = True
    category = shard.codes("category")
    is_given = pc.binary_length(shard.names("category")).to_numpy()[category] > 0
    rows = pd.DataFrame({"time": shard.time * is_given, "category": category, "code": shard.item})
    rows = rows[rows.code >= 0]
    newest = rows[rows.time == rows.groupby("code").time.transform("max")].groupby("code").max()
    return pa.table(
        {
            "code": newest.index.to_numpy(),
            "item": shard.names("item_id").take(newest.index.to_numpy()),
            "is_current": is_current[newest.index],
            "time": newest.time.to_numpy(),
            "category": shard.names("category").take(newest.category.to_numpy()),
        }
    )


def sum_by_key(key: np.ndarray, events: np.ndarray, rewards: np.ndarray) -> pa.Table:
    """Sums `events` and `rewards` for each distinct `key`, in key order. All three are [rows]."""
    group, keys = pd.factorize(key, sort=True)
    sums = {"events": np.bincount(group, events), "rewards": np.bincount(group, rewards)}
    return pa.table({"key": keys, **sums})


def _counts(shard: Shard, tick: np.ndarray) -> pa.Table:
    has_item = shard.item >= 0
    key = (shard.item.astype(np.int64) * TICKS + tick)[has_item]
    return sum_by_key(key, np.ones(len(key)), shard.reward[has_item].clip(0))


def _visits(shard: Shard, tick: np.ndarray) -> pa.Table:
    """Lists each visit, with the same user's visits just before and after it.

    A visit is a run of one user's events on one item. Impressions and dislikes do not count.
    """
    rows = np.flatnonzero((shard.item >= 0) & (shard.sign > 0))
    rows = rows[run_starts(shard.user[rows], shard.item[rows])]
    rows = rows[tick[rows] > 0]
    user, item, time, tick = shard.user[rows], shard.item[rows], shard.time[rows], tick[rows]
    is_rewarded = shard.reward[rows] > 0
    columns = {"item": item, "tick": tick}
    for offset in NEIGHBOUR_OFFSETS:
        other = np.arange(len(rows)) + offset
        is_inside = (other >= 0) & (other < len(rows))
        other = np.where(is_inside, other, 0)
        is_linked = is_inside & (user[other] == user)
        gap = np.searchsorted(np.multiply(_GAP_SECONDS, 1000), np.abs(time[other] - time), "right")
        columns[f"item{offset}"] = np.where(is_linked, item[other], -1)
        columns[f"tick{offset}"] = np.where(is_linked, tick[other], 0).astype(np.int16)
        columns[f"link{offset}"] = np.where(is_linked, 2 * gap + is_rewarded[other], 0).astype(
            np.int8
        )
    return pa.table(columns)
