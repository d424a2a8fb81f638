"""The baselines: rankers that need no training, which every model is compared with."""

from collections import Counter
from functools import cache
from itertools import islice

import numpy as np
import pyarrow as pa

from intentrec.models.metrics.ranking import Rankings
from intentrec.schemas.catalog import NEIGHBOUR_OFFSETS, UNKNOWN, Catalog
from intentrec.schemas.history import sign_of
from intentrec.schemas.metrics import AT
from intentrec.schemas.split import TICKS

POPULAR, TRENDING, CLICK_RATE = "popular", "trending", "click_rate"
_TRENDING_SHARE = 0.02


def click_rate_table(catalog: Catalog) -> np.ndarray:
    """By item index: its smoothed reward per event, times that reward's long-term worth."""
    return catalog.reward_rates() * np.exp(catalog.log_worth)


def own_items(requests: pa.Table) -> Rankings:
    """The items that each request's user chose, without those that were only shown or disliked."""
    histories = zip(
        *(requests[name].to_pylist() for name in ("item_ids", "event_types")), strict=True
    )
    sign = cache(sign_of)
    return [
        [item for item, kind in zip(*both, strict=True) if sign(kind) > 0] for both in histories
    ]


def rank_by_baselines(catalog: Catalog, histories: Rankings) -> dict[str, Rankings]:
    """Ranks items by each baseline. Trending items fill up a personal list that is too short.

    Args:
      catalog: supplies the counts and the co-visitation.
      histories: each request's earlier item ids, oldest first.

    Returns:
      Under each baseline's name, a list of item ids for each request, best first.
    """
    index_of = {item: index for index, item in enumerate(catalog.items, 1)}
    gone = {"", *catalog.unavailable}

    def top(indices: np.ndarray, weights: np.ndarray | None = None) -> list[str]:
        distinct, position = np.unique(indices, return_inverse=True)
        best = distinct[np.argsort(-np.bincount(position, weights), kind="stable")]
        names = (catalog.items[index - 1] for index in best)
        return list(islice((name for name in names if name not in gone), AT))

    @cache
    def follows(item: str) -> list[str]:
        index = np.int32(index_of.get(item, UNKNOWN))
        start, stop = (catalog.visit_item.searchsorted(index, side) for side in ("left", "right"))
        following = catalog.neighbour_item[start:stop, NEIGHBOUR_OFFSETS.index(1)]
        return top(following[following != UNKNOWN])

    popular = top(catalog.count_item, catalog.count_rewards)
    is_recent = catalog.count_tick >= catalog.count_tick.max() - _TRENDING_SHARE * TICKS
    trending = top(catalog.count_item[is_recent], catalog.count_rewards[is_recent])
    newest_first = [
        [item for item in reversed(history) if item not in gone] for history in histories
    ]
    by_rate = {}
    if catalog.has_logging_policy:
        live = np.unique(catalog.count_item)
        by_rate[CLICK_RATE] = [top(live, click_rate_table(catalog)[live])] * len(histories)
    own = {
        "follows_last_item": [follows(past[0]) if past else [] for past in newest_first],
        "own_history": [
            [item for item, _ in Counter(past).most_common(AT)] for past in newest_first
        ],
    }
    return {
        POPULAR: [popular] * len(histories),
        TRENDING: [trending] * len(histories),
        **by_rate,
        **{
            name: [list(dict.fromkeys(ranking + trending)) for ranking in rankings]
            for name, rankings in own.items()
        },
    }
