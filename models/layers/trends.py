"""Turns an item's recent counts into extra dimensions of its vector."""

import numpy as np
import tensorflow as tf
import tf_keras as keras

from intentrec.models.features.trends import DECAY_RATES, HALF_LIVES

TREND_WIDTH = 4


class TrendVectors(keras.layers.Layer):
    """Computes extra dimensions of an item's vector from its trend features.

    Before training, the first dimension is roughly a weighted sum of the item's log counts.

    Args:
      events: the initial weight of the mean log count of events.
      rewards: the initial weight of the mean log count of rewards.
      is_steady: whether those means cover only the slowest rates of decay, instead of all.
      name: the layer's name.
    """

    def __init__(
        self, events: float, rewards: float, is_steady: bool = False, name: str | None = None
    ) -> None:
        super().__init__(name=name)
        self._hidden = keras.layers.Dense(32, activation="relu", name="hidden")
        self._output = keras.layers.Dense(TREND_WIDTH, name="output")
        start = np.zeros((len(DECAY_RATES) + 3, TREND_WIDTH), np.float32)
        is_used = (512 if is_steady else 0) <= HALF_LIVES
        start[: len(DECAY_RATES), 0] = np.outer(
            [events, rewards], 4 * is_used / is_used.sum()
        ).ravel()
        self._direct = self.add_weight(
            "direct", start.shape, initializer=keras.initializers.Constant(start)
        )

    def call(self, features: tf.Tensor) -> tf.Tensor:
        """Maps `features` [C, F], from `Trends.at`, to [C, TREND_WIDTH]."""
        return self._output(self._hidden(features)) + features @ self._direct
