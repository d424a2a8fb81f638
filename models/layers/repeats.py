"""The policy's logit for each item that is in the history, known to the catalogue or not.

Without a correction it takes the place of that item's catalogue logit, so the policy can learn
both that people go back to a shop and that they do not read an article twice.
"""

import tensorflow as tf
import tf_keras as keras

from intentrec.models.features.repeats import Repeats
from intentrec.models.ops.dense import Dense
from intentrec.models.ops.indexing import collect, spread

_KEY_WIDTH = 16
_CURVES = 4


class RepeatLogits(keras.layers.Layer):
    """Scores a repeat as a product of the state and the habit, plus learned curves of recency.

    Args:
      start: the approximate value of a logit before training.
      name: the layer's name.
    """

    def __init__(self, start: float, name: str | None = None) -> None:
        super().__init__(name=name)
        self._start = start
        self._habit = Dense(32, name="habit")
        self._event = Dense(32, use_bias=False, name="event")
        self._key = Dense(
            _KEY_WIDTH + 1 + _CURVES,
            kernel_initializer=keras.initializers.RandomUniform(-0.1, 0.1),
            name="key",
        )
        self._query = keras.layers.Dense(
            _KEY_WIDTH + 2 + _CURVES, kernel_initializer="zeros", name="query"
        )

    def call(
        self,
        repeats: Repeats,
        asked: tf.Tensor,
        summary: tf.Tensor,
        user: tf.Tensor,
        items: tf.Tensor,
        kinds: tf.Tensor,
    ) -> tf.Tensor:
        """Computes the logits of the history's items.

        Args:
          repeats: how often and how lately the user dealt with each item.
          asked: bool [B, Q], true where there is a request.
          summary: float [N, H], a summary of each request's state.
          user: float [N, D], the user's vector.
          items: float [B, T, D], the vector of each event's item.
          kinds: float [B, T, D], the embedding of each event's type.

        Returns:
          float [N, T]: a logit at the newest seen event on each item, and −∞ elsewhere.
        """
        hidden = tf.nn.relu(self._habit(repeats.habit) + self._event(items + kinds))
        key, key_base, key_slopes = tf.split(self._key(hidden), [_KEY_WIDTH, 1, _CURVES], 2)
        query, base, taste, slopes = tf.split(self._query(summary), [_KEY_WIDTH, 1, 1, _CURVES], 1)
        query = tf.concat([query, (taste + 0.5) * user, base + self._start, tf.ones_like(base)], 1)
        key = tf.concat([key, items, tf.ones_like(key_base), 2 * key_base], 2)
        logits = tf.matmul(spread(query, asked), key, transpose_b=True)
        seconds, moments = repeats.seconds_ago, repeats.moments_ago
        curves = (seconds, tf.square(seconds - 2), moments, tf.exp(-3 * moments))
        slopes, key_slopes = (
            tf.unstack(spread(slopes, asked), axis=2),
            tf.unstack(key_slopes, axis=2),
        )
        for curve, slope, key_slope in zip(curves, slopes, key_slopes, strict=True):
            logits += (slope[:, :, None] + key_slope[:, None]) * curve
        return collect(tf.where(repeats.is_latest, logits, float("-inf")), asked)
