"""The policy's logit for each co-visited item."""

import tensorflow as tf
import tf_keras as keras

from intentrec.models.features.covisitation import COVISITS, OFFSETS, Covisits
from intentrec.models.ops.dense import Dense
from intentrec.schemas.catalog import LINK_KINDS, UNKNOWN


class CovisitLogits(keras.layers.Layer):
    """Scores each covisit from the state, its source item, its age and its kind of link.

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
        logits = tf.reshape(logits + tf.gather(4 * self._links, covisits.link), [-1, COVISITS])
        logits += self._agreement(summary) * covisits.agreement
        return tf.where(covisits.item != UNKNOWN, logits, float("-inf"))
