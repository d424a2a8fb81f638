"""KA-MemNN's own loss (equation 17): a chosen item against unvisited ones of its categories."""

import tensorflow as tf

from intentrec.models.data.batches import Actions
from intentrec.models.data.pairs import PairNegatives
from intentrec.models.layers.behaviour_head import Query
from intentrec.models.losses.softmax import Vectors


def log_preference(chosen: tf.Tensor, pairs: tf.Tensor, share: tf.Tensor) -> tf.Tensor:
    """Returns float [A], the weighted mean of ln σ(r⁺ − r⁻) over each action's negatives.

    Args:
      chosen: float [A], the chosen items' scores r⁺.
      pairs: float [A, R], the negatives' scores r⁻.
      share: float [A, R], each negative's weight in the mean.
    """
    return tf.reduce_sum(share * tf.math.log_sigmoid(chosen[:, None] - pairs), 1)


def pairwise_log_likelihood(
    actions: Actions, pairs: PairNegatives, query: Query, vectors: Vectors
) -> tf.Tensor:
    """Scores each action and its negatives, and returns their `log_preference` [A].

    Args:
      actions: the batch's A actions.
      pairs: R negatives for each action.
      query: the requests' query vectors.
      vectors: the item vectors, with `sampled` as [A, R, D].
    """
    asking = tf.gather(query.vector, actions.request)
    chosen = tf.concat([vectors.chosen, vectors.trends(actions.trend)], 1)
    others = tf.concat([vectors.sampled, vectors.trends(pairs.trend)], 2)
    scores = tf.reduce_sum(asking * chosen, 1), tf.reduce_sum(asking[:, None] * others, 2)
    return log_preference(*scores, pairs.share)
