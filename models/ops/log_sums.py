"""log Σ exp, for adding probabilities that are held as logits."""

from collections.abc import Callable

import tensorflow as tf


@tf.custom_gradient
def log_sum_exp(logits: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    """Reduces `logits` [N, C] to [N], using one fused softmax instead of several passes."""
    shares = tf.nn.softmax(logits)
    value = tf.reduce_max(logits, 1) - tf.math.log(tf.reduce_max(shares, 1))
    return value, lambda upstream: tf.expand_dims(upstream, 1) * shares


def segment_log_sum_exp(logits: tf.Tensor, segment: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Computes log Σ exp of the logits in each segment.

    Args:
      logits: floats of any shape, which must be finite unless they are left out.
      segment: int, of the same shape: each logit's segment. A negative one leaves the logit out.
      count: the number of segments.

    Returns:
      float [count]. An empty segment gets the lowest float.
    """
    top = tf.stop_gradient(tf.math.unsorted_segment_max(logits, segment, count))
    shifted = tf.where(segment >= 0, logits - tf.gather(top, tf.maximum(segment, 0)), 0.0)
    return top + tf.math.log(tf.math.unsorted_segment_sum(tf.exp(shifted), segment, count) + 1e-30)


def segment_softmax(logits: tf.Tensor, segment: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Returns a softmax within each segment, and 0 for a logit whose `segment` is negative.

    The arguments are those of `segment_log_sum_exp`, and the result has the shape of `logits`.
    """
    total = tf.gather(segment_log_sum_exp(logits, segment, count), tf.maximum(segment, 0))
    return tf.exp(tf.where(segment >= 0, logits - total, float("-inf")))


def log_add(one: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    """Returns log(exp(one) + exp(other)) elementwise. Either may be −∞, but not both."""
    return tf.maximum(one, other) + tf.math.softplus(-tf.abs(one - other))
