"""The negatives of KA-MemNN's pairwise loss: unvisited items of the chosen item's categories."""

from typing import NamedTuple

import tensorflow as tf

from intentrec.models.features.category_index import CategoryIndex

_NEAR, _ANY = 6, 2  # Draws from the item's categories, and from the whole catalogue.


class PairNegatives(NamedTuple):
    """R draws for each of A actions."""

    item: tf.Tensor  # int32 [A, R]
    share: tf.Tensor  # float [A, R]: 0 for those that do not count.
    trend: tf.Tensor  # float [A, R, F]


class PairSampler:
    def __init__(self, category_index: CategoryIndex) -> None:
        by_category = category_index.matrix.T.tocsr()
        self._category_index, self._items = category_index, category_index.matrix.shape[0] - 1
        self._starts = tf.constant(by_category.indptr, tf.int64)
        self._members = tf.constant(by_category.indices, tf.int32)

    def draw(self, item: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """int32 [A, R]: first from the items of each `item`'s categories, laid end to end."""
        draws = tf.random.stateless_uniform([tf.size(item), _NEAR + _ANY], seed, dtype=tf.float64)
        near, anywhere = tf.split(draws, [_NEAR, _ANY], 1)
        category, offsets = self._category_index.of_item(item)
        starts = tf.gather(self._starts, category)
        bounds = tf.cumsum(tf.pad(tf.gather(self._starts, category + 1) - starts, [[1, 0]]))
        own = tf.gather(bounds, offsets)[:, None]
        place = own[:-1] + tf.cast(near * tf.cast(own[1:] - own[:-1], tf.float64), tf.int64)
        shelf = tf.searchsorted(bounds, tf.reshape(place, [-1]), "right") - 1
        # An item that is not in the catalogue has no category, and takes whatever it finds.
        shift = tf.gather(tf.pad(starts, [[0, 1]]) - bounds, tf.reshape(shelf, [-1, _NEAR]))
        drawn = tf.gather(self._members, place + shift)
        return tf.concat([drawn, tf.cast(anywhere * self._items, tf.int32) + 1], 1)


def pair_shares(is_visited: tf.Tensor) -> tf.Tensor:
    """The draws from anywhere count only where the categories gave no unvisited item."""
    near, anywhere = tf.split(~is_visited, [_NEAR, _ANY], 1)
    anywhere &= ~tf.reduce_any(near, 1, keepdims=True)
    counts = tf.cast(tf.concat([near, anywhere], 1), tf.float32)
    return counts / tf.maximum(tf.reduce_sum(counts, 1, keepdims=True), 1)
