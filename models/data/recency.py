"""How much the events of each tick count in training."""

import numpy as np

from intentrec.schemas.catalog import Catalog
from intentrec.schemas.split import TICKS

_PERIODS = 32
# Weights halve after this many events, or after half the log if that is more. Old events count less
# even if their items are still in demand, because habits change too.
_HALF_LIFE_EVENTS = 600_000
_LEAST_WEIGHT = 0.02
# No weight falls below this number divided by the log's events. A small log needs its older events,
# and has too few to measure their worth well.
_LEAST_EVENTS = 25_000


def recency_weights(catalog: Catalog) -> np.ndarray:
    """Returns float [TICKS]: the weight of each tick's events in `catalog`, rising to 1.

    A past period counts to the extent that its items are still in demand. Yesterday's news teaches
    little about today's, while last year's groceries teach a lot.
    """
    period = catalog.count_tick.astype(int) * _PERIODS // TICKS
    events = np.bincount(period, catalog.count_events, _PERIODS)
    filled = np.flatnonzero(events)
    if len(filled) < 3:
        return np.ones(TICKS)
    demand = catalog.totals(catalog.count_events * (period == filled[-1]))
    # This is proportional to the chance that an event of each period and an event of the last
    # period are on the same item.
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
