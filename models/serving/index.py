"""Finds the live items whose vectors have the largest dot products with a query.

Both indexes have the same `search`. It takes `query` [B, D], the `counts` [B] of items to find and
an optional category filter, and returns item indices, int32 [B, at most the largest count]. A row
with too few eligible items is padded with ineligible ones, which the caller must drop.
"""

import tensorflow as tf
from scipy import sparse

from intentrec.models.ops.arrays import Lists
from intentrec.models.serving.availability import Availability
from intentrec.models.serving.categories import Categories, Wanted
from intentrec.models.serving.partitions import Partitions
from intentrec.models.serving.state import EXCLUDED

# At least this many items are scanned per result, so that a request with many exclusions keeps its
# recall.
_SCANNED_PER_RESULT = 8


class ExactIndex:
    """Scores every item.

    Args:
      vectors: float [I, D], the vector of each item index.
      is_live: bool [I], which items may be returned.
      categories: applies the category filter.
    """

    def __init__(self, vectors: tf.Variable, is_live: tf.Variable, categories: Categories) -> None:
        self._vectors, self._categories, self._size = vectors, categories, is_live.shape[0]
        self._is_live = is_live

    def search(self, query: tf.Tensor, counts: tf.Tensor, wanted: Wanted | None) -> tf.Tensor:
        is_eligible = is_live = tf.convert_to_tensor(self._is_live)[None]
        if wanted is not None:
            is_eligible = tf.cond(
                tf.reduce_any(wanted.is_filtered),
                lambda: is_live & self._categories.mask(wanted, self._size),
                lambda: is_live,
            )
        scores = tf.where(is_eligible, tf.matmul(query, self._vectors, transpose_b=True), EXCLUDED)
        return tf.math.top_k(scores, tf.minimum(tf.reduce_max(counts), self._size)).indices


class PartitionedIndex:
    """Scores only the items in the best partitions, or in a row's categories if it has a filter.

    Args:
      vectors: float [I, D], the vector of each item index.
      partitions: the partitions, and how many items to scan.
      categories: lists the items of each category.
      stock: says which items are live.
    """

    def __init__(
        self,
        vectors: tf.Variable,
        partitions: Partitions,
        categories: Categories,
        stock: Availability,
    ) -> None:
        self._stock = stock
        self._vectors, self._categories, self._partitions = vectors, categories, partitions
        self._members = Lists(
            sparse.csr_matrix((partitions.item, (partitions.of_item, partitions.item)))
        )

    def search(self, query: tf.Tensor, counts: tf.Tensor, wanted: Wanted | None) -> tf.Tensor:
        budget = tf.maximum(self._partitions.scanned, _SCANNED_PER_RESULT * counts)
        budget = tf.cast(
            tf.minimum(tf.cast(budget, tf.float32) * self._stock.dilution, 2**30), tf.int32
        )
        is_live = tf.convert_to_tensor(self._stock.is_live)
        order, scanned_before = self._partitions.rank(query, tf.reduce_max(budget))
        probes = tf.reduce_sum(tf.cast(scanned_before < budget[:, None], tf.int32), 1)
        vectors, width = tf.convert_to_tensor(self._vectors), tf.reduce_max(counts)

        def search_row(row: tf.Tensor) -> tf.Tensor:
            def nearby() -> tf.Tensor:
                return self._members(order[row, : probes[row]])[0]

            if wanted is None:
                items = nearby()
            else:
                items = tf.cond(
                    wanted.is_filtered[row],
                    lambda: tf.unique(self._categories.items_of(wanted.category[row])[0]).y,
                    nearby,
                )
            scores = tf.linalg.matvec(tf.gather(vectors, items), query[row])
            scores = tf.where(tf.gather(is_live, items), scores, EXCLUDED)
            found = tf.minimum(counts[row], tf.size(items))
            best = tf.math.top_k(scores, found, sorted=False).indices
            return tf.pad(tf.gather(items, best), [[0, width - found]])

        # Rows are searched one at a time, since in a batch one row with a large category would make
        # every other row as costly.
        return tf.map_fn(search_row, tf.range(tf.size(counts)), parallel_iterations=4)
