"""Sequence encoders, [B, S, D] to [B, S, D].

Each is causal and the padding is on the right, so none needs a mask.
"""

import tensorflow as tf
import tf_keras as keras

from intentrec.models.dense import Dense
from intentrec.models.inputs import ENCODED_MOMENTS

_HEADS = 2


def gru(width: int) -> keras.layers.Layer:
    """With Keras's defaults, which are what cuDNN needs."""
    return keras.layers.GRU(width, return_sequences=True)


class CausalAttention(keras.layers.Layer):
    """One transformer block. Positions are relative, since a stretch may begin anywhere."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self._width = width
        self._project = Dense(3 * width)
        self._merge = Dense(width)
        self._expand = Dense(width, activation="relu")
        self._contract = Dense(width)
        self._by_distance = self.add_weight(
            "by_distance", (ENCODED_MOMENTS, _HEADS), initializer="zeros"
        )

    def call(self, steps: tf.Tensor) -> tf.Tensor:
        rows, length, size = tf.shape(steps)[0], tf.shape(steps)[1], self._width // _HEADS
        heads = tf.reshape(self._project(steps), [rows, length, 3, _HEADS, size])
        query, key, value = tf.unstack(tf.transpose(heads, [2, 0, 3, 1, 4]))
        distance = tf.range(length)[:, None] - tf.range(length)
        bias = tf.gather(tf.cumsum(self._by_distance), tf.maximum(distance, 0))
        bias = tf.where(distance >= 0, tf.transpose(bias, [2, 0, 1]), float("-inf"))
        weights = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) / size**0.5 + bias)
        attended = tf.reshape(
            tf.transpose(weights @ value, [0, 2, 1, 3]), [rows, length, self._width]
        )
        attended = self._merge(attended)
        return attended + self._contract(self._expand(steps + attended))


ENCODERS = {"gru": gru, "attention": CausalAttention}
