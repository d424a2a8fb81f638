"""Each item's companions: the items that are most often visited around it, over all its visits.

The newest visits say little of a popular item. Training must not see counts from its future, so an
item's companions are taken again whenever its pairs have grown by half, and a request reads the
last list from before its tick. The list from all pairs is filed under the last tick, which only
serving is past.
"""

from typing import Any

import numpy as np

from intentrec.components.events.event_table import run_firsts, run_starts
from intentrec.schemas.catalog import COMPANIONS, NEIGHBOUR_OFFSETS, UNKNOWN
from intentrec.schemas.split import TICKS

_FIRST_PAIRS, _GROWTH = 32, 1.5
_CARRIED = 4 * COMPANIONS  # Rarer pairs are forgotten from one list to the next.
_HALF_LIFE = TICKS / 8


def find_companions(visits: dict[str, np.ndarray]) -> dict[str, Any]:
    """Returns the catalogue's `companion_` arrays, from its `visit_` and `neighbour_` arrays."""
    visit, column = np.nonzero(visits["neighbour_item"] != UNKNOWN)
    source, other = (
        visits["visit_item"][visit].astype(np.int64),
        visits["neighbour_item"][visit, column],
    )
    tick = np.maximum(visits["visit_tick"][visit], visits["neighbour_tick"][visit, column])
    order = np.argsort(source * TICKS + tick, kind="stable")
    source, other, tick = source[order], other[order], tick[order]
    offset, place = np.take(NEIGHBOUR_OFFSETS, column[order]), np.arange(len(order))
    first, total = run_firsts(run_starts(source)), np.bincount(source)[source]
    place, is_wanted = place - first, total >= _FIRST_PAIRS
    visit_keys = visits["visit_item"].astype(np.int64) * TICKS + visits["visit_tick"]
    first_visit = np.searchsorted(visits["visit_item"], np.arange(other.max(initial=0) + 1))

    pairs, sums, lists = np.zeros(0, np.int64), np.zeros((0, 3)), []
    rows, size = np.flatnonzero(is_wanted), _FIRST_PAIRS
    while len(rows):
        new, rows = rows[place[rows] < size], rows[place[rows] >= size]
        weight = np.abs(offset[new]) ** -0.5
        recent = weight * 2 ** ((tick[new] - TICKS) / _HALF_LIFE)
        values = np.concatenate([sums, np.stack([weight, offset[new] == 1, recent], 1)])
        pairs, pair = np.unique(
            np.append(pairs, source[new] << 32 | other[new]), return_inverse=True
        )
        sums = np.stack([np.bincount(pair, own) for own in values.T], 1)
        last = new[np.append(run_starts(source[new])[1:], True)]  # Each source's newest pair.
        row = np.searchsorted(source[last], pairs >> 32)
        counts = sums.copy()
        counts[:, 2] *= 2 ** ((TICKS - tick[last][row]) / _HALF_LIFE)
        order = np.argsort(row - 1 + 1 / (1 + counts.sum(1)), kind="stable")
        rank = np.empty(len(row), int)
        rank[order] = np.arange(len(row)) - run_firsts(run_starts(row))

        best, item = np.flatnonzero(rank < COMPANIONS), pairs & 0xFFFFFFFF
        seen = np.searchsorted(visit_keys, item[best] * TICKS + tick[last][row[best]], "right")
        described = [*counts[best].T, seen - first_visit[item[best]], place[last][row[best]]]
        items, features = (
            np.zeros((len(last), COMPANIONS), np.int32),
            np.zeros((len(last), COMPANIONS, 5), np.float16),
        )
        items[row[best], rank[best]] = item[best]
        features[row[best], rank[best]] = np.log1p(np.stack(described, 1))
        is_final = total[last] <= size
        lists.append(
            (source[last] * TICKS + np.where(is_final, TICKS - 1, tick[last]), items, features)
        )
        is_carried = (rank < _CARRIED) & ~is_final[row]
        pairs, sums, size = pairs[is_carried], sums[is_carried], int(size * _GROWTH)

    lists.append(
        (
            np.zeros(0, np.int64),
            np.zeros((0, COMPANIONS), np.int32),
            np.zeros((0, COMPANIONS, 5), np.float16),
        )
    )
    keys, items, features = map(np.concatenate, zip(*lists, strict=True))
    order = np.argsort(keys, kind="stable")
    return {
        "companion_key": keys[order],
        "companion_item": items[order],
        "companion_counts": features[order],
    }
