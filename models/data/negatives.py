"""The sample of items that stands for the catalogue in a training step."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy import stats

from intentrec.models.features.history import History

# The number of draws is a third of the effective number of items in use, kept within these bounds.
_DRAWS = (256, 2048)


class Negatives(NamedTuple):
    """M items that stand for the catalogue in every request of the batch."""

    item: tf.Tensor  # int32 [M]
    trend: tf.Tensor  # float [snapshots, M, F]
    snapshot: tf.Tensor  # int32 [N]: the snapshot of `trend` that each request reads.
    offset: tf.Tensor  # float [N, M]: −log Q, or −∞ where the item is counted elsewhere.
    is_seen: tf.Tensor  # bool [N, M]: the request scores the item as a repeat.
    of_event: tf.Tensor  # int32 [B, T]: the place of each event's item among them, or -1.


class NegativeSampler:
    """Draws negatives at evenly spaced points along the items' cumulative shares.

    This systematic sampling always includes the most popular items. It has far less variance than
    independent draws, and costs the same for any catalogue.

    Args:
      counts: float [item indices], each item's demand in events. Index 0 is UNKNOWN.
      is_broad: whether to draw more evenly, for a corrected policy, which may come to favour
        items that are rare in the log. It learns mostly without negatives, so it gets the fewest.
    """

    def __init__(self, counts: np.ndarray, is_broad: bool = False) -> None:
        if is_broad:
            counts = counts + 4 * counts.mean()
        share = counts[1:] ** 0.75 + 1e-9
        share /= share.sum()
        # A larger catalogue gets more draws. It has more items that resemble the chosen one, and
        # the model learns to tell them apart only if they are drawn.
        effective_items = np.exp(stats.entropy(counts))
        self.draws = draws = _DRAWS[0] if is_broad else int(np.clip(effective_items / 3, *_DRAWS))
        self._bounds = tf.constant(np.cumsum(share)[:-1])
        self._log_inclusion = tf.constant(np.log(np.minimum(draws * share, 1)), tf.float32)

    def draw(self, start: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Draws one sample.

        Args:
          start: a float64 scalar in [0, 1), the random offset of the evenly spaced points.

        Returns:
          int32 [M], distinct items in ascending order, and float [M], the log of each one's chance
          of being in a sample.
        """
        points = (tf.range(self.draws, dtype=tf.float64) + start) / self.draws
        places = tf.unique(tf.searchsorted(self._bounds, points, "right")).y
        return places + 1, tf.gather(self._log_inclusion, places)


def seen_among(negatives: tf.Tensor, history: History) -> tf.Tensor:
    """Returns bool [N, M]: which of the sorted `negatives` [M] each request scores as repeats."""
    key = history.events.key
    where, place = _hits(negatives, key)
    unseen = tf.fill([tf.shape(key)[0], tf.size(negatives)], tf.int32.max)
    first = tf.tensor_scatter_nd_min(unseen, tf.stack([where[:, 0], place], 1), where[:, 1])
    return tf.gather(first, history.row) < history.scored[:, None]


def mark_chosen(
    mask: tf.Tensor, negatives: tf.Tensor, request: tf.Tensor, item: tf.Tensor
) -> tf.Tensor:
    """Marks the negatives that a request chose, since the softmax already counts those exactly.

    Args:
      mask: bool [N, M], the marks so far.
      negatives: int32 [M], the sampled items in ascending order.
      request: int32 [A], each action's request.
      item: int32 [A], each action's item.

    Returns:
      `mask`, with those places also set to true.
    """
    where, place = _hits(negatives, item)
    chosen = tf.stack([tf.gather(request, where[:, 0]), place], 1)
    return tf.tensor_scatter_nd_update(mask, chosen, tf.ones_like(place, tf.bool))


def places_among(negatives: tf.Tensor, items: tf.Tensor) -> tf.Tensor:
    """The place of each of `items` among the sorted `negatives` [M], or -1 if it was not drawn."""
    place = tf.reshape(tf.searchsorted(negatives, tf.reshape(items, [-1])), tf.shape(items))
    return tf.where(tf.gather(tf.pad(negatives, [[0, 1]]), place) == items, place, -1)


def _hits(negatives: tf.Tensor, items: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The places in `items` of those that were drawn, and their places among the negatives."""
    place = places_among(negatives, items)
    where = tf.where(place >= 0)
    return tf.cast(where, tf.int32), tf.gather_nd(place, where)
