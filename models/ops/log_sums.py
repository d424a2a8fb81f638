"""log Σ exp, for adding probabilities that are held as logits."""

from collections.abc import Callable

import tensorflow as tf


@tf.custom_gradient
def log_sum_exp(logits: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    """Over the last axis of [N, C], by one fused softmax instead of several passes."""
    shares = tf.nn.softmax(logits)
    value = tf.reduce_max(logits, 1) - tf.math.log(tf.reduce_max(shares, 1))
    return value, lambda upstream: tf.expand_dims(upstream, 1) * shares


def segment_log_sum_exp(logits: tf.Tensor, segment: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Of finite `logits`. An empty segment gives the lowest float; a negative one is left out."""
    top = tf.stop_gradient(tf.math.unsorted_segment_max(logits, segment, count))
    shifted = tf.where(segment >= 0, logits - tf.gather(top, tf.maximum(segment, 0)), 0.0)
    return top + tf.math.log(tf.math.unsorted_segment_sum(tf.exp(shifted), segment, count) + 1e-30)


def segment_softmax(logits: tf.Tensor, segment: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Each logit's share of its segment, or 0 where that is negative."""
    total = tf.gather(segment_log_sum_exp(logits, segment, count), tf.maximum(segment, 0))
    return tf.exp(tf.where(segment >= 0, logits - total, float("-inf")))


def log_add(one: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    """Either may be −∞, but not both."""
    return tf.maximum(one, other) + tf.math.softplus(-tf.abs(one - other))
