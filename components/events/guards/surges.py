"""Finds surges: far more new ids than the log usually has, all on the same item.

Being new is no fault, and neither is a hit. A hit draws known users too, and a campaign's new ids
spread over the items as new ids usually do. A surge does neither, so it counts as one user.

Time is cut into windows of several widths, so that a burst and a slow drip are both seen. An id is
new in a window if its first event was less than one width ago.
"""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from intentrec.components.events.event_table import Shard, run_firsts, run_starts
from intentrec.components.runtime import files
from intentrec.components.runtime.workers import Workers
from intentrec.schemas.events import MINUTE_MS, Surge

_WIDTHS = [15 * MINUTE_MS * 8**power for power in range(4)]  # Up to five days.
_LEAST_IDS = 30
_TIMES_USUAL_SHARE = 5  # Of new ids among the item's users.
_TIMES_USUAL_SPREAD = 3  # Of the item among the new ids.
# Where the log's own traffic hides a surge's ids, its item must be this much more lopsided.
_TIMES_OTHER_ITEMS, _LEAST_IN_SHARD = 15, 10
_USUAL = -1  # All windows that have nothing suspect in them are counted under this one.
_WINDOW = ["width", "window"]


def _windows(shard: Shard, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each event's window, whether it is its user's first there, and whether they are new there."""
    window = shard.time // width
    is_first = run_starts(shard.user, window)
    age = shard.time - shard.time[run_firsts(run_starts(shard.user))]
    return window, is_first, age[run_firsts(is_first)] < width


def write_visitors(shard: Shard, folder: str, number: int) -> None:
    """Writes how many new and known ids each window of shard `number` has, for `find_surges`."""
    parts, is_chosen = [], (shard.item >= 0) & (shard.sign != 0)
    for width in _WIDTHS:
        window, is_first, is_new = _windows(shard, width)
        group, windows = pd.factorize(window)
        new, known = (np.bincount(group, flags & is_first) for flags in (is_new, ~is_new))
        # Events are quicker to count than ids, and will do to say where to look.
        cell, keys = pd.factorize(group[is_chosen] << 32 | shard.item[is_chosen])
        by_new, by_known = (np.bincount(cell, flags[is_chosen]) for flags in (is_new, ~is_new))
        odds = (new / np.maximum(known, 1e-9))[keys >> 32]
        is_lopsided = by_new > np.maximum(
            _TIMES_OTHER_ITEMS * odds * (by_known + 1), _LEAST_IN_SHARD
        )
        lopsided = np.bincount(keys >> 32, is_lopsided, len(windows))
        counts = {"window": windows, "new": new, "known": known, "lopsided": lopsided}
        parts.append(pd.DataFrame(counts).assign(width=width))
    files.write_table(
        files.join(folder, f"visitors-{number}"), pa.table(pd.concat(parts, ignore_index=True))
    )


def find_surges(events: str, shards: int, workers: Workers, folder: str) -> list[Surge]:
    """Returns each window and item that has a surge.

    Args:
      events: the event table's folder.
      shards: its number of shards.
      workers: runs the tasks.
      folder: where `write_visitors` wrote, and where more may be written.
    """

    def total(name: str, keys: list[str]) -> pd.DataFrame:
        found = pd.DataFrame()
        for number in range(shards):
            part = files.read_table(files.join(folder, f"{name}-{number}")).to_pandas()
            both = pd.concat([found, part])
            how = {
                column: "min" if column == "spared" else "sum"
                for column in both
                if column not in keys
            }
            found = both.groupby(keys, as_index=False).agg(how)
        return found

    windows = total("visitors", _WINDOW)
    earlier = windows.groupby("width")[["new", "known"]].cumsum() - windows[["new", "known"]]
    windows["odds"] = (earlier.new / earlier.known).where(earlier.known >= _LEAST_IDS)
    windows["excess"] = windows.new - windows.odds * windows.known
    is_swollen = (windows.excess >= _LEAST_IDS / 2) & (windows.excess >= windows.new / 5)
    windows["excess"] *= is_swollen
    # In a log's first windows every id starts out new, so nothing there is usual yet.
    is_suspect = (is_swollen | (windows.lopsided > 0)) & windows.odds.notna()
    suspect = windows[is_suspect & (windows.new >= _LEAST_IDS)]
    if suspect.empty:
        return []
    by_width = {int(width): own.tolist() for width, own in suspect.groupby("width").window}
    workers.map(
        partial(_write_items, events=events, suspects=by_width, folder=folder), range(shards)
    )
    items = total("items", [*_WINDOW, "item"])
    usual = items[items.window == _USUAL].set_index(["width", "item"]).new
    usual = usual.div(windows.drop(suspect.index).groupby("width").new.sum(), level="width")
    found = items[items.new >= _LEAST_IDS].merge(suspect, on=_WINDOW, suffixes=("", "_in_all"))
    found = found.join(usual.rename("usual"), on=["width", "item"])
    share = found.new / found.new_in_all
    usual_share = np.fmax(found.usual, found.known / found.known_in_all.clip(lower=1))
    is_excess = (found.new <= 2 * found.excess) & ~(
        share <= found.width.map(usual.groupby("width").max())
    )
    is_excess &= found.new > _TIMES_USUAL_SHARE * found.odds * (found.known + 2)
    other_odds = (found.new_in_all - found.new) / found.known_in_all
    is_shunned = found.new > _TIMES_OTHER_ITEMS * other_odds * (found.known + 2)
    is_shunned &= found.known_in_all >= _LEAST_IDS
    found = found[(share > _TIMES_USUAL_SPREAD * usual_share) & (is_excess | is_shunned)]
    return [
        Surge(
            item=row.item,
            start=row.window * row.width,
            stop=(row.window + 1) * row.width,
            ids=row.new,
            spared=row.spared,
        )
        for row in found.itertuples()
    ]


def _write_items(number: int, events: str, suspects: dict[int, list[int]], folder: str) -> None:
    """Counts the new and the known ids that chose each item, in each of the suspect windows."""
    shard, parts = Shard.read(events, number), []
    for width, windows in suspects.items():
        window, _, is_new = _windows(shard, width)
        is_suspect = np.isin(window, windows)
        columns = {"window": window, "item": shard.item, "user": shard.user_hash, "new": is_new}
        rows = pd.DataFrame(columns)[(shard.item >= 0) & (shard.sign != 0) & (is_new | is_suspect)]
        rows = rows.drop_duplicates()
        rows = rows.assign(
            window=rows.window.where(is_suspect[rows.index], _USUAL),
            known=~rows.new,
            spared=rows.user.where(rows.new, np.iinfo(np.int64).max),
        )
        how = {"new": "sum", "known": "sum", "spared": "min"}
        parts.append(rows.groupby(["window", "item"], as_index=False).agg(how).assign(width=width))
    counts = pd.concat(parts, ignore_index=True)
    counts["item"] = shard.names("item_id").take(counts.item.to_numpy()).to_pandas()
    files.write_table(files.join(folder, f"items-{number}"), pa.table(counts))


def in_surges(shard: Shard, surges: list[Surge]) -> np.ndarray:
    """Returns bool [events]: what the ids of `surges` did up to then, but for one id of each."""
    until = np.zeros(len(shard.names("user_id")), np.int64)
    spans = pd.DataFrame([dict(surge) for surge in surges], columns=list(Surge.model_fields))
    for width, own in spans.groupby(spans.stop - spans.start):
        window, _, is_new = _windows(shard, width)
        is_listed = shard.indices_in("item_id", pa.array(own.item.unique(), pa.string())) > 0
        rows = np.flatnonzero(is_new & is_listed & (shard.sign != 0))
        chosen = {"row": rows, "item": shard.text("item_id", rows), "start": window[rows] * width}
        found = pa.table(chosen).to_pandas().merge(own)
        found = found[shard.user_hash[found.row] != found.spared]
        np.maximum.at(until, shard.user[found.row], found.stop.to_numpy(np.int64))
    return shard.time < until[shard.user]
