"""The sample of items that stands for the catalogue in a training step."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy import stats

from intentrec.models.features.history import History

_DRAWS = (256, 2048)  # A third of the items that are in effect in use, within these bounds.


class Negatives(NamedTuple):
    """M items that stand for the catalogue in every request of the batch."""

    item: tf.Tensor  # int32 [M]
    trend: tf.Tensor  # float [snapshots, M, F]
    snapshot: tf.Tensor  # int32 [N]: which of those each request reads.
    offset: tf.Tensor  # float [N, M]: −log Q, or −∞ where the item is counted elsewhere.
    is_seen: tf.Tensor  # bool [N, M]


class NegativeSampler:
    """Evenly spaced draws along the items' shares, so the popular ones are always in.

    That has far less variance than independent draws, and costs the same for any catalogue.
    """

    def __init__(self, counts: np.ndarray, is_broad: bool = False) -> None:
        """A policy that may come to favour the log's rare items needs a sample that `is_broad`."""
        if is_broad:
            counts = counts + 4 * counts.mean()
        share = counts[1:] ** 0.75 + 1e-9
        share /= share.sum()
        # A wide catalogue has more near misses, which must be drawn to be told from the hits.
        effective_items = np.exp(stats.entropy(counts)) * (5 if is_broad else 1)
        self.draws = draws = int(np.clip(effective_items / 3, *_DRAWS))
        self._bounds = tf.constant(np.cumsum(share)[:-1])
        self._log_inclusion = tf.constant(np.log(np.minimum(draws * share, 1)), tf.float32)

    def draw(self, start: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Distinct items in order, and the log of their chances, for a `start` in [0, 1)."""
        points = (tf.range(self.draws, dtype=tf.float64) + start) / self.draws
        places = tf.unique(tf.searchsorted(self._bounds, points, "right")).y
        return places + 1, tf.gather(self._log_inclusion, places)


def seen_among(negatives: tf.Tensor, history: History) -> tf.Tensor:
    """bool [N, M]: the item is in the request's history."""
    key = history.events.key
    where, place = _hits(negatives, key)
    unseen = tf.fill([tf.shape(key)[0], tf.size(negatives)], tf.int32.max)
    first = tf.tensor_scatter_nd_min(unseen, tf.stack([where[:, 0], place], 1), where[:, 1])
    return tf.gather(first, history.row) < history.scored[:, None]


def mark_chosen(
    mask: tf.Tensor, negatives: tf.Tensor, request: tf.Tensor, item: tf.Tensor
) -> tf.Tensor:
    """Sets `mask` [N, M] where the request chose the item, which is in the softmax exactly."""
    where, place = _hits(negatives, item)
    chosen = tf.stack([tf.gather(request, where[:, 0]), place], 1)
    return tf.tensor_scatter_nd_update(mask, chosen, tf.ones_like(place, tf.bool))


def _hits(negatives: tf.Tensor, items: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The places in `items` of those that were drawn, and their places among the negatives."""
    place = tf.reshape(tf.searchsorted(negatives, tf.reshape(items, [-1])), tf.shape(items))
    where = tf.where(tf.gather(tf.pad(negatives, [[0, 1]]), place) == items)
    return tf.cast(where, tf.int32), tf.gather_nd(place, where)
