"""Bounds how much one user counts. A crawler's extra events stay in its history, and only there."""

import numpy as np
import pandas as pd

from intentrec.components.events.event_table import Shard
from intentrec.schemas.events import DAY_MS

# A user's day counts for this many times the busiest day of a user at the given quantile.
_TIMES_USUAL, _QUANTILE = 3, 0.95
_LEAST_EVENTS = 50  # A day may always have this many.


def counted_events(shard: Shard) -> np.ndarray:
    """Returns bool [events]: an even sample of each user's day, and of their day on each item."""
    day = pd.factorize(shard.user << 20 | shard.time // DAY_MS)[0]
    on_item = pd.factorize(day << 32 | shard.item + 1)[0]
    is_counted = _thinned(shard.user, on_item, 0)
    is_counted[is_counted] = _thinned(shard.user[is_counted], day[is_counted], _LEAST_EVENTS)
    return is_counted


def _thinned(user: np.ndarray, group: np.ndarray, least: int) -> np.ndarray:
    is_kept = np.ones(len(user), bool)
    if not len(user):
        return is_kept
    size = np.bincount(group)[group]
    busiest = np.maximum.reduceat(size, np.flatnonzero(np.diff(user, prepend=-1)))
    most = max(_TIMES_USUAL * np.quantile(busiest, _QUANTILE, method="lower"), least)
    rows = np.flatnonzero(size > most)
    # It counts back from a group's last event, so that the log's newest event always counts.
    back = pd.Series(rows).groupby(group[rows]).cumcount(ascending=False).to_numpy()
    is_kept[rows] = back * most % size[rows] < most
    return is_kept
