"""The log-probability of a batch's actions, by a sampled softmax."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from intentrec.models.data.batches import Batch
from intentrec.models.data.negatives import Negatives
from intentrec.models.layers.behaviour_head import Query
from intentrec.models.layers.trends import TREND_WIDTH
from intentrec.models.networks.ranker import Decision
from intentrec.models.ops.indexing import pick
from intentrec.models.ops.log_sums import log_sum_exp, segment_log_sum_exp


class Vectors(NamedTuple):
    """The item vectors of a batch, from either the policy or the behaviour head."""

    chosen: tf.Tensor  # [A, D]
    sampled: tf.Tensor  # [M, D]
    trends: Callable[[tf.Tensor], tf.Tensor]


class Scores(NamedTuple):
    """Each field is float [A], for a batch's actions."""

    log_probability: tf.Tensor
    logit: tf.Tensor  # The same before it is normalised, which no sampled negative affects.


def score_actions(
    batch: Batch, query: Query, vectors: Vectors, decision: Decision | None = None
) -> Scores:
    """Returns the log-probability and the logit of each action.

    Args:
      batch: the actions, and the negatives that stand in for the catalogue.
      query: the requests' query vectors.
      vectors: the vectors of the actions' items and of the negatives.
      decision: if given, its repeats and covisits join the catalogue in the softmax.
    """
    actions, requests = batch.actions, tf.size(batch.negatives.snapshot)
    count, is_seen = tf.size(actions.item), actions.position >= 0
    chosen = tf.concat([vectors.chosen, vectors.trends(actions.trend)], 1)
    logits = tf.reduce_sum(tf.gather(query.vector, actions.request) * chosen, 1)
    has_logit = ~is_seen
    if query.seen is not None:
        logits += tf.where(is_seen, tf.gather(query.seen, actions.request), 0.0)
        has_logit = tf.ones_like(is_seen)
    sampled = _sampled_logits(query, batch.negatives, vectors)
    if decision is not None and decision.shifts is not None:
        shifts = pick(decision.shifts, actions.request, tf.maximum(actions.position, 0))
        logits += tf.where(is_seen, shifts, 0.0)
        sampled += _sampled_shifts(batch, decision.shifts)
    listed = segment_log_sum_exp(logits, tf.where(has_logit, actions.request, -1), requests)
    everything = [sampled, listed[:, None]]

    if decision is not None:
        everything += [decision.repeat_logits, decision.covisit_logits]
        repeats = pick(decision.repeat_logits, actions.request, tf.maximum(actions.position, 0))
        covisited, covisit = actions.covisits[:, 0], actions.covisits[:, 1]
        covisits = pick(decision.covisit_logits, tf.gather(actions.request, covisited), covisit)
        owners = [tf.where(has, tf.range(count), -1) for has in (has_logit, is_seen)]
        logits = segment_log_sum_exp(
            tf.concat([logits, repeats, covisits], 0), tf.concat([*owners, covisited], 0), count
        )
    return Scores(
        logits - tf.gather(log_sum_exp(tf.concat(everything, 1)), actions.request), logits
    )


def _sampled_shifts(batch: Batch, shifts: tf.Tensor) -> tf.Tensor:
    """Moves `shifts` [N, T] from the events of the history to their items' negatives, [N, M]."""
    place, shape = (
        tf.gather(batch.negatives.of_event, batch.inputs.steps.row),
        tf.shape(batch.negatives.offset),
    )
    cell = tf.where(place >= 0, tf.range(shape[0])[:, None] * shape[1] + place, -1)
    return tf.reshape(tf.math.unsorted_segment_sum(shifts, cell, shape[0] * shape[1]), shape)


def _sampled_logits(query: Query, negatives: Negatives, vectors: Vectors) -> tf.Tensor:
    """Returns the negatives' logits [N, M].

    Each snapshot's trends get dimensions of their own, so one matrix product scores all snapshots.
    """
    snapshots = tf.shape(negatives.trend)[0]
    width = snapshots * TREND_WIDTH
    by_item = tf.transpose(negatives.trend, [1, 0, 2])
    trends = vectors.trends(tf.reshape(by_item, [-1, by_item.shape[2]]))
    own = tf.one_hot(negatives.snapshot, snapshots)[:, :, None] * query.trend[:, None]
    logits = negatives.offset + tf.matmul(
        tf.concat([query.user, tf.reshape(own, [-1, width])], 1),
        tf.concat([vectors.sampled, tf.reshape(trends, [-1, width])], 1),
        transpose_b=True,
    )
    if query.seen is None:
        return logits
    return logits + tf.cast(negatives.is_seen, tf.float32) * query.seen[:, None]
