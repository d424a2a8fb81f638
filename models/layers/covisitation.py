"""The policy's logit for each co-visited item."""

import tensorflow as tf
import tf_keras as keras

from intentrec.models.features.covisitation import COVISITS, OFFSETS, SOURCES, VISITS, Covisits
from intentrec.models.ops.dense import Dense
from intentrec.schemas.catalog import LINK_KINDS, UNKNOWN

# A companion's log counts are measured from these, and start with these weights.
_CENTRES, _WEIGHTS = (1, 0.5, 0.5, 4, 5), (1, 0.5, 0, -0.2, -0.5)


class CovisitLogits(keras.layers.Layer):
    """Scores each covisit from the state, its source item, its age, its link and its categories.

    Args:
      start: the approximate value of a logit before training.
      name: the layer's name.
    """

    def __init__(self, start: float, name: str | None = None) -> None:
        super().__init__(name=name)
        self._start = start
        self._state = keras.layers.Dense(32, use_bias=False, name="state")
        self._source = Dense(32, name="source")
        self._output = Dense(OFFSETS + 1, name="output")
        self._companions = Dense(len(_CENTRES) + 1, kernel_initializer="zeros", name="companions")
        self._likeness = Dense(1, kernel_initializer="zeros", name="likeness")
        self._agreement = keras.layers.Dense(1, kernel_initializer="zeros", name="agreement")
        self._links = self.add_weight("links", (LINK_KINDS * OFFSETS,), initializer="zeros")

    def call(self, covisits: Covisits, summary: tf.Tensor) -> tf.Tensor:
        """Computes the covisits' logits.

        Args:
          covisits: each request's co-visited candidates.
          summary: float [N, H], a summary of each request's state.

        Returns:
          float [N, COVISITS], with −∞ where there is no covisit.
        """
        hidden = tf.nn.relu(self._source(covisits.source) + self._state(summary)[:, None])
        by_offset, slope = tf.split(self._output(hidden), [OFFSETS, 1], 2)
        by_age = slope * (covisits.age - covisits.age[..., :1])
        logits = (by_offset + self._start)[:, :, None] + by_age[..., None]
        logits += tf.gather(4 * self._links, covisits.link)
        weights, base = tf.split(self._companions(hidden), [len(_CENTRES), 1], 2)
        counts = covisits.counts - tf.constant(_CENTRES, tf.float32)
        weights = (weights + tf.constant(_WEIGHTS, tf.float32))[:, :, None]
        companions = tf.reduce_sum(counts * weights, 3) + base + (self._start - 1)
        logits = tf.concat([tf.reshape(logits, [-1, SOURCES, VISITS * OFFSETS]), companions], 2)
        logits += (self._likeness(hidden) + 1) * (covisits.likeness - 0.5)
        logits = tf.reshape(logits, [-1, COVISITS])
        logits += self._agreement(summary) * covisits.agreement
        return tf.where(covisits.item != UNKNOWN, logits, float("-inf"))
