"""KA-MemNN's own loss (equation 17): a chosen item against unvisited ones of its categories."""

import tensorflow as tf

from intentrec.models.data.batches import Actions
from intentrec.models.data.pairs import PairNegatives
from intentrec.models.layers.behaviour_head import Query
from intentrec.models.losses.softmax import Vectors


def log_preference(chosen: tf.Tensor, pairs: tf.Tensor, share: tf.Tensor) -> tf.Tensor:
    """[A]: the mean of ln σ(r⁺ − r⁻), for the scores `chosen` [A] and `rivals` [A, R]."""
    return tf.reduce_sum(share * tf.math.log_sigmoid(chosen[:, None] - pairs), 1)


def pairwise_log_likelihood(
    actions: Actions, pairs: PairNegatives, query: Query, vectors: Vectors
) -> tf.Tensor:
    asking = tf.gather(query.vector, actions.request)
    chosen = tf.concat([vectors.chosen, vectors.trends(actions.trend)], 1)
    others = tf.concat([vectors.sampled, vectors.trends(pairs.trend)], 2)
    scores = tf.reduce_sum(asking * chosen, 1), tf.reduce_sum(asking[:, None] * others, 2)
    return log_preference(*scores, pairs.share)
