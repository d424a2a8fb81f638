"""The negatives of KA-MemNN's pairwise loss: unvisited items of the chosen item's categories."""

from typing import NamedTuple

import tensorflow as tf

from intentrec.models.features.category_index import CategoryIndex

_NEAR, _ANY = 6, 2  # The draws from the item's categories, and from the whole catalogue.


class PairNegatives(NamedTuple):
    """The R negatives drawn for each of A actions."""

    item: tf.Tensor  # int32 [A, R]
    share: tf.Tensor  # float [A, R]: each negative's weight in its action's loss, maybe 0.
    trend: tf.Tensor  # float [A, R, F]


class PairSampler:
    """Draws the negatives of the pairwise loss.

    Args:
      category_index: says which items share a category.
    """

    def __init__(self, category_index: CategoryIndex) -> None:
        by_category = category_index.matrix.T.tocsr()
        self._category_index, self._items = category_index, category_index.matrix.shape[0] - 1
        self._starts = tf.constant(by_category.indptr, tf.int64)
        self._members = tf.constant(by_category.indices, tf.int32)

    def draw(self, item: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """Draws negatives uniformly from each item's categories, and a few from the catalogue.

        Args:
          item: int32 [A], the chosen items.
          seed: int64 [2], the seed of the stateless draws.

        Returns:
          int32 [A, R]. The first `_NEAR` columns are drawn from the concatenated members of the
          item's categories, and the rest from the whole catalogue.
        """
        draws = tf.random.stateless_uniform([tf.size(item), _NEAR + _ANY], seed, dtype=tf.float64)
        near, anywhere = tf.split(draws, [_NEAR, _ANY], 1)
        category, offsets = self._category_index.of_item(item)
        starts = tf.gather(self._starts, category)
        bounds = tf.cumsum(tf.pad(tf.gather(self._starts, category + 1) - starts, [[1, 0]]))
        own = tf.gather(bounds, offsets)[:, None]
        place = own[:-1] + tf.cast(near * tf.cast(own[1:] - own[:-1], tf.float64), tf.int64)
        shelf = tf.searchsorted(bounds, tf.reshape(place, [-1]), "right") - 1
        # An unknown item has no category, so it gets an arbitrary negative. The padding keeps its
        # index in range.
        shift = tf.gather(tf.pad(starts, [[0, 1]]) - bounds, tf.reshape(shelf, [-1, _NEAR]))
        drawn = tf.gather(self._members, place + shift)
        return tf.concat([drawn, tf.cast(anywhere * self._items, tf.int32) + 1], 1)


def pair_shares(is_visited: tf.Tensor) -> tf.Tensor:
    """Shares each action's weight equally among its unvisited negatives.

    The draws from the whole catalogue count only if the categories gave no unvisited item.

    Args:
      is_visited: bool [A, R], true for a negative that the request has seen or chose.

    Returns:
      float [A, R]. A row sums to 1, or to 0 if all of its negatives were visited.
    """
    near, anywhere = tf.split(~is_visited, [_NEAR, _ANY], 1)
    anywhere &= ~tf.reduce_any(near, 1, keepdims=True)
    counts = tf.cast(tf.concat([near, anywhere], 1), tf.float32)
    return counts / tf.maximum(tf.reduce_sum(counts, 1, keepdims=True), 1)
