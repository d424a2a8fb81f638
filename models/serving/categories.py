"""The `categories` filter."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from intentrec.models.ops.arrays import Lists, vocabulary
from intentrec.schemas.catalog import Catalog


class Wanted(NamedTuple):
    """The categories that each row of a request asks for."""

    category: tf.Tensor  # int32 [B, C]. An unknown category has no items.
    is_filtered: tf.Tensor  # bool [B]


class Categories:
    """Looks up which items are in which categories.

    Args:
      catalog: gives the items' categories.
      is_live: bool [I], the items that a category may list.
    """

    def __init__(self, catalog: Catalog, is_live: np.ndarray) -> None:
        names = catalog.categories or [""]  # A table cannot be empty.
        self.table, self._count = vocabulary(names), len(names) + 1
        by_item = catalog.category_matrix()
        live = by_item.multiply(is_live[:, None]).T.tocsr()
        live.eliminate_zeros()
        self._of_item, self.items_of = Lists(by_item), Lists(live)

    def wanted(self, names: tf.Tensor) -> Wanted:
        """Looks up the category `names`, string [B, C]. A row of only "" has no filter."""
        names = tf.strings.strip(names)
        return Wanted(self.table.lookup(names), tf.reduce_any(names != "", 1))

    def allow(self, items: tf.Tensor, wanted: Wanted) -> tf.Tensor:
        """Returns bool [B, M]: which of `items`, int32 [B, M], pass their row's `wanted` filter."""
        rows = tf.shape(items)[0]
        places = tf.range(rows)[:, None] * self._count + wanted.category
        is_wanted = tf.math.unsorted_segment_sum(tf.ones_like(places), places, rows * self._count)
        owner, category = self._of_item.pairs(tf.reshape(items, [-1]))
        hits = tf.gather(is_wanted, owner // tf.shape(items)[1] * self._count + category)
        hits = tf.math.unsorted_segment_sum(hits, owner, tf.size(items))
        return (tf.reshape(hits, tf.shape(items)) > 0) | ~wanted.is_filtered[:, None]

    def mask(self, wanted: Wanted, items: int) -> tf.Tensor:
        """Returns bool [B, items]: `allow` for every live item, given the number of `items`."""
        rows, width = tf.unstack(tf.shape(wanted.category, tf.int64))
        item, offsets = self.items_of(tf.reshape(wanted.category, [-1]))
        row = tf.ragged.row_splits_to_segment_ids(offsets) // width
        hits = tf.math.unsorted_segment_sum(
            tf.ones_like(item), row * items + tf.cast(item, tf.int64), rows * items
        )
        return (tf.reshape(hits, [-1, items]) > 0) | ~wanted.is_filtered[:, None]
