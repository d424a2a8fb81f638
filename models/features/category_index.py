"""The category index, which groups items for the memory banks and for pairwise negatives."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy import sparse

from intentrec.models.features.topics import topics_of
from intentrec.models.ops.arrays import Lists
from intentrec.schemas.catalog import UNKNOWN, Catalog
from intentrec.schemas.config import TopicsConfig

# An item keeps only this many categories, because a memory bank's size grows with the number. It
# keeps its smallest ones, which are the most informative.
MOST_PER_ITEM = 8


class CategoryIndex:
    """Maps each item to its categories. Items that have none share category 0.

    Args:
      names: the categories' names. `names[i]` has the index i + 1, as in every vocabulary.
      item: int [pairs], the item index of each (item, category) pair, from 1.
      category: int [pairs], the category index of each pair, from 1.
      size: the number of item indices, including UNKNOWN.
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
        """Indexes the categories of `catalog` or, if it has none, topics made with `settings`."""
        size = len(catalog.items) + 1
        if catalog.categories:
            item, category = catalog.category_matrix().nonzero()
            return cls(catalog.categories, item, category, size)
        item, topic = topics_of(catalog, settings)
        # Each topic is named after its most popular item, because cluster numbers change from one
        # round to the next.
        order = np.argsort(-catalog.totals(catalog.count_events)[item], kind="stable")
        leaders = item[order[np.unique(topic[order], return_index=True)[1]]]
        return cls([f"like {catalog.items[i - 1]}" for i in leaders], item, topic + 1, size)

    def merged(self) -> Self:
        """Returns an index of the same items in which all of them share one category."""
        return type(self)([], np.zeros(0, int), np.zeros(0, int), self.matrix.shape[0])
