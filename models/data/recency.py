"""How much the events of each tick count in training."""

import numpy as np

from intentrec.schemas.catalog import Catalog
from intentrec.schemas.split import TICKS

_PERIODS = 32
_HALF_LIFE_EVENTS = 600_000  # Or half the log, if that is more. Habits age even where items do not.
_LEAST_WEIGHT = 0.02
_LEAST_EVENTS = 25_000  # A small log cannot spare its older events, nor measure their worth well.


def recency_weights(catalog: Catalog) -> np.ndarray:
    """[TICKS], rising to 1. A period counts as far as its items are still in demand.

    Yesterday's news teaches little about today's, while last year's groceries teach a lot.
    """
    period = catalog.count_tick.astype(int) * _PERIODS // TICKS
    events = np.bincount(period, catalog.count_events, _PERIODS)
    filled = np.flatnonzero(events)
    if len(filled) < 3:
        return np.ones(TICKS)
    demand = catalog.totals(catalog.count_events * (period == filled[-1]))
    # The chance that an event of each period and one of the last are on the same item.
    overlap = (
        np.bincount(period, catalog.count_events * demand[catalog.count_item])[filled]
        / events[filled]
    )
    overlap = np.maximum.accumulate(overlap[:-1] + 1e-9)
    ticks = (filled[:-1] + 0.5) * TICKS / _PERIODS
    half_life = TICKS * max(_HALF_LIFE_EVENTS / events.sum(), 0.5)
    fading = 0.5 ** (np.arange(TICKS)[::-1] / half_life)
    floor = min(max(_LEAST_WEIGHT, _LEAST_EVENTS / events.sum()), 1)
    return np.maximum(np.interp(np.arange(TICKS), ticks, overlap / overlap[-1]) * fading, floor)
