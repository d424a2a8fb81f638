"""Which items are chosen together, in one moment of one user."""

import numpy as np
import pandas as pd
from scipy import sparse

from intentrec.schemas.catalog import UNKNOWN, Catalog
from intentrec.schemas.split import TICKS

MATES = 48
_MOST_PAIRS = 30_000_000  # The newest baskets are counted, up to this many pairs.
_LARGEST_BASKET = 200
_HALF_LIFE = TICKS / 4


def basket_mates(catalog: Catalog) -> tuple[np.ndarray, np.ndarray]:
    """Returns the MATES items that most often share a basket with each item, and how often.

    Both are [item indices, MATES], or have no columns if the log has no baskets. A basket counts
    for one over its size, since a large one says little of any pair, and for less as it ages.
    """
    basket = pd.factorize(catalog.visit_basket)[0]
    size = np.bincount(basket)[basket]
    rows = np.flatnonzero((size > 1) & (size <= _LARGEST_BASKET) & (catalog.visit_item != UNKNOWN))
    rows = rows[np.argsort(-catalog.visit_tick[rows], kind="stable")]
    rows = rows[np.cumsum(size[rows]) <= _MOST_PAIRS]
    shape = len(catalog.items) + 1, len(basket) + 1
    cells = catalog.visit_item[rows], basket[rows]
    weight = 0.5 ** ((TICKS - catalog.visit_tick[rows]) / _HALF_LIFE) / size[rows]
    halves = sparse.csr_array((np.sqrt(weight), cells), shape, np.float32)
    pairs = halves @ halves.T
    width = MATES * bool(len(rows))
    items, counts = np.zeros((shape[0], width), np.int32), np.zeros((shape[0], width), np.float32)
    for item in np.flatnonzero(np.diff(pairs.indptr)):
        own = slice(*pairs.indptr[item : item + 2])
        others = pairs.indices[own] != item
        mates, count = pairs.indices[own][others], pairs.data[own][others]
        best = np.argsort(-count)[:MATES]
        items[item, : len(best)], counts[item, : len(best)] = mates[best], count[best]
    return items, counts
