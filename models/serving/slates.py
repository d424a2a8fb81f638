"""The controls of `slate`, and its reasons.

Both controls only change the logits that the places are then filled from, so propensities stay
exact.
"""

import math

import numpy as np
import tensorflow as tf

from intentrec.models.features.covisitation import COVISITS, SOURCES
from intentrec.models.layers.trends import TREND_WIDTH
from intentrec.models.ops.clusters import k_means
from intentrec.models.ops.groups import Groups, is_among
from intentrec.models.serving.state import EXCLUDED, RequestState
from intentrec.schemas.catalog import UNKNOWN, Catalog

_STRONGEST = 8.0  # At a diversity of 1, this is taken from the logit of a group's second item.
_MOST_BOOST = 100.0  # As a log.
_LEAST_AFFINITY = 1.0  # Where the user adds less than this to a logit, popularity is its reason.


def diversity_groups(catalog: Catalog, vectors: np.ndarray) -> np.ndarray:
    """Returns int32 [item indices]: each item's smallest category, or 0 if it has none.

    With no categories at all, clusters of the item `vectors` [item indices, D] stand in.
    """
    groups = np.zeros(len(vectors), np.int32)
    if catalog.categories:
        item, category = catalog.category_matrix().nonzero()
        order = np.argsort(-np.bincount(category)[category], kind="stable")
        groups[item[order]] = category[order]
    elif np.isfinite(vectors).all():
        points = vectors[1:] / (np.linalg.norm(vectors[1:], axis=1, keepdims=True) + 1e-9)
        groups[1:] = 1 + k_means(points, min(math.ceil(math.sqrt(len(points)) / 2), 50))
    return groups


def boosted(names: tf.Tensor, logits: tf.Tensor, ids: tf.Tensor, factors: tf.Tensor) -> tf.Tensor:
    """Multiplies the probabilities of `ids` [B, E] by `factors`, among `names` [B, M]."""
    groups, width = Groups.of(tf.concat([ids, names], 1)), tf.shape(ids)[1]
    logs = tf.where(ids != "", tf.math.log(factors), 0.0)
    sums = tf.math.unsorted_segment_sum(logs, groups.number[:, :width], groups.size)
    # Past this, the other items' propensities would round to 0 / 0.
    sums = tf.where(sums > EXCLUDED, tf.clip_by_value(sums, -_MOST_BOOST, _MOST_BOOST), sums)
    return logits + tf.gather(sums, groups.number[:, width:])


def diversified(logits: tf.Tensor, group: tf.Tensor, diversity: tf.Tensor) -> tf.Tensor:
    """Lowers each item by how many better ones are of its group.

    A user who has passed over an item probably wants something else. This is the greedy rule of
    Wang et al. (2024), with groups as the intents, and in one pass since an item has one group.

    Args:
      logits: float [B, M], in descending order.
      group: int32 [B, M]. Items of group 0 are never lowered.
      diversity: float [B], from 0 to 1.
    """
    order = tf.argsort(group, stable=True)
    together = tf.gather(group, order, batch_dims=1)
    better = tf.range(tf.shape(group)[1]) - tf.searchsorted(together, together)
    better = tf.cast(tf.gather(better, tf.argsort(order), batch_dims=1), tf.float32)
    penalty = _STRONGEST * tf.square(diversity)[:, None] * better**0.25
    return logits - tf.where(group > 0, penalty, 0.0)


def reasons(
    reply: dict[str, tf.Tensor],
    items: tf.Tensor,
    promoted: tf.Tensor,
    state: RequestState,
    vectors: tf.Tensor,
    names: tf.Tensor,
) -> tf.Tensor:
    """Returns string [B, K]: the largest part of each item's score, in words.

    A reason names no item but one from the request's own history.

    Args:
      reply: the filled places.
      items: int32 [B, K], their item indices.
      promoted: string [B, E], the ids whose boost is above 1.
      state: the encoded requests.
      vectors: float [I, D + TREND_WIDTH], the vector of each item index.
      names: string [I], the id of each item index.
    """
    ids, own = reply["item_ids"], tf.gather(vectors, items)
    tastes, liked = own[..., :-TREND_WIDTH], tf.gather(vectors, state.liked)[..., :-TREND_WIDTH]
    likeness = tf.matmul(tastes, tf.math.l2_normalize(liked, 2), transpose_b=True)
    likeness = tf.where(state.liked[:, None] != UNKNOWN, likeness, EXCLUDED)
    nearest = tf.gather(state.liked, tf.argmax(likeness, 2), batch_dims=1)
    is_alike = tf.linalg.matvec(tastes, state.query[:, :-TREND_WIDTH]) > _LEAST_AFFINITY
    is_alike &= tf.reduce_max(likeness, 2) > 0

    matches = tf.cast(items[:, :, None] == state.covisited[:, None], tf.float32)
    logit = tf.linalg.matvec(own, state.query)
    shares = matches * tf.exp(tf.minimum(state.covisit_logits[:, None] - logit[:, :, None], 30))
    shares = tf.reduce_sum(
        tf.reshape(shares, [tf.shape(ids)[0], -1, SOURCES, COVISITS // SOURCES]), 3
    )
    source = tf.gather(state.sources, tf.argmax(shares, 2), batch_dims=1)

    is_repeat = is_among(ids, tf.where(state.seen_logits > EXCLUDED, state.seen_ids, ""))
    is_repeat &= (items == UNKNOWN) | is_among(items, state.liked)
    found = tf.where(is_alike, "similar to " + tf.gather(names, nearest), "popular now")
    for applies, reason in (
        (tf.reduce_sum(shares, 2) > 1, "goes with " + tf.gather(names, source)),
        (is_repeat, "chosen before"),
        (reply["propensities"] > 0, "worth a try"),
        (is_among(ids, promoted), "promoted"),
        (ids == "", ""),
    ):
        found = tf.where(applies, reason, found)
    return found
