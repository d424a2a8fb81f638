"""Sequence encoders, [B, S, D] to [B, S, D].

Each is causal and the padding is on the right, so none needs a mask.
"""

import tensorflow as tf
import tf_keras as keras

from intentrec.models.features.inputs import ENCODED_MOMENTS
from intentrec.models.ops.dense import Dense
from intentrec.models.ops.indexing import pack, pick, unpack
from intentrec.schemas.registry import ENCODERS, resolve

_HEADS = 2


def gru(width: int) -> keras.layers.Layer:
    """Returns a GRU of `width` units. It keeps Keras's defaults, which cuDNN requires."""
    return keras.layers.GRU(width, return_sequences=True)


class CausalAttention(keras.layers.Layer):
    """One transformer block. Positions are relative, since a sequence may begin anywhere.

    Args:
      width: D, which must be divisible by the number of heads.
      name: the layer's name.
    """

    is_windowed = True  # Each output reads only the last ENCODED_MOMENTS steps.

    def __init__(self, width: int, name: str | None = None) -> None:
        super().__init__(name=name)
        self._width = width
        self._project = Dense(3 * width, name="project")
        self._merge = Dense(width, name="merge")
        self._expand = Dense(width, activation="relu", name="expand")
        self._contract = Dense(width, name="contract")
        self._by_distance = self.add_weight(
            "by_distance", (ENCODED_MOMENTS, _HEADS), initializer="zeros"
        )

    def call(self, steps: tf.Tensor) -> tf.Tensor:
        rows, length, size = tf.shape(steps)[0], tf.shape(steps)[1], self._width // _HEADS
        heads = tf.reshape(self._project(steps), [rows, length, 3, _HEADS, size])
        query, key, value = tf.unstack(tf.transpose(heads, [2, 0, 3, 1, 4]))
        distance = tf.range(length)[:, None] - tf.range(length)
        bias = tf.gather(tf.cumsum(self._by_distance), distance % ENCODED_MOMENTS)
        is_read = (distance >= 0) & (distance < ENCODED_MOMENTS)
        bias = tf.where(is_read, tf.transpose(bias, [2, 0, 1]), float("-inf"))
        weights = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) / size**0.5 + bias)
        attended = tf.reshape(
            tf.transpose(weights @ value, [0, 2, 1, 3]), [rows, length, self._width]
        )
        attended = self._merge(attended)
        return attended + self._contract(self._expand(steps + attended))


class SequenceEncoder(keras.layers.Layer):
    """Builds an encoder, and keeps its weights under one name whatever its class is called.

    Args:
      kind: a name in `schemas.registry.ENCODERS`, or an import path.
      width: D, the width of the input and output vectors.
    """

    def __init__(self, kind: str, width: int) -> None:
        super().__init__(name="encoder")
        self._layer = resolve(ENCODERS.get(kind, kind))(width)

    def call(self, steps: tf.Tensor, row: tf.Tensor, seen: tf.Tensor) -> tf.Tensor:
        """Returns [N, D]: the state after each request's last ENCODED_MOMENTS steps, or zeros.

        Args:
          steps: float [B, S, D].
          row: int32 [N], each request's history.
          seen: int32 [N], how many of its steps each request has seen.
        """
        if not getattr(self._layer, "is_windowed", False):
            # Serving starts the encoder afresh for each request, so training must too. Requests
            # whose windows start at the same step share one run.
            start = tf.maximum(seen - ENCODED_MOMENTS, 0)
            windows, run = tf.unique(pack(row, start))
            row, first = unpack(windows)
            size = tf.shape(steps)[1]
            places = first[:, None] + tf.range(tf.minimum(size, ENCODED_MOMENTS))
            steps, row, seen = pick(steps, row[:, None], places), run, seen - start
        return latest(self._layer(steps), row, seen)


def latest(steps: tf.Tensor, row: tf.Tensor, seen: tf.Tensor) -> tf.Tensor:
    """[N, D]: the last step that each request has seen. The arguments are as in the encoder's."""
    return pick(tf.pad(steps, [[0, 0], [1, 0], [0, 0]]), row, seen)
