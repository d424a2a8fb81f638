"""The categories by which the memory banks group items, and pairwise negatives are drawn."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy import sparse

from intentrec.models.features.topics import topics_of
from intentrec.models.ops.arrays import Lists
from intentrec.schemas.catalog import UNKNOWN, Catalog
from intentrec.schemas.config import TopicsConfig

MOST_PER_ITEM = 8  # Its smallest categories, which say the most. A bank's size grows with this.


class CategoryIndex:
    """Each `item` is in the `category` beside it. Those that are in none share category 0.

    Both count from 1, as in every vocabulary, and there are `size` items with UNKNOWN.
    """

    def __init__(
        self, names: Sequence[str], item: np.ndarray, category: np.ndarray, size: int
    ) -> None:
        order = np.lexsort([np.bincount(category)[category], item])
        item, category = item[order], category[order]
        is_kept = np.arange(len(item)) - np.searchsorted(item, item) < MOST_PER_ITEM
        loose = np.setdiff1d(np.arange(UNKNOWN + 1, size), item)
        pairs = np.append(item[is_kept], loose), np.append(category[is_kept], 0 * loose)
        self.names = list(names)
        self.matrix = sparse.csr_matrix(
            (np.ones(len(pairs[0]), bool), pairs), (size, len(names) + 1)
        )
        self.of_item = Lists(self.matrix)

    @classmethod
    def of(cls, catalog: Catalog, settings: TopicsConfig) -> Self:
        """The log's categories or, if it has none, its topics."""
        size = len(catalog.items) + 1
        if catalog.categories:
            item, category = catalog.category_matrix().nonzero()
            return cls(catalog.categories, item, category, size)
        item, topic = topics_of(catalog, settings)
        # Named after their best sellers, since their numbers mean nothing in the next round.
        order = np.argsort(-catalog.totals(catalog.count_events)[item], kind="stable")
        leaders = item[order[np.unique(topic[order], return_index=True)[1]]]
        return cls([f"like {catalog.items[i - 1]}" for i in leaders], item, topic + 1, size)

    def merged(self) -> Self:
        """Every item in one category."""
        return type(self)([], np.zeros(0, int), np.zeros(0, int), self.matrix.shape[0])
