"""The parts with which a corrected policy predicts each item's rate of reward."""

import numpy as np
import tensorflow as tf
import tf_keras as keras

from intentrec.models.features.trends import HALF_LIVES, counts_in
from intentrec.models.layers.trends import TREND_WIDTH
from intentrec.schemas.features import MOST_PLACES

# A logit is this many times the log of the predicted rate, so π favours an item more than in
# proportion to its rate, and exploration wastes fewer places.
SHARPNESS = 2.0


class RateVectors(keras.layers.Layer):
    """Takes the place of `TrendVectors`. Its first dimension starts as the smoothed log rate.

    Its last dimension is 0, and is left for the item's long-term worth.

    Args:
      prior_events: how many events at the mean rate smooth an item's rate.
      name: the layer's name.
    """

    def __init__(self, prior_events: float, name: str | None = None) -> None:
        super().__init__(name=name)
        self._prior = prior_events
        self._hidden = keras.layers.Dense(32, activation="relu", name="hidden")
        self._output = keras.layers.Dense(
            TREND_WIDTH - 1, kernel_initializer="zeros", name="output"
        )
        start = np.zeros((len(HALF_LIVES), TREND_WIDTH - 1), np.float32)
        start[-1, :2] = SHARPNESS, 0.5  # The second gives the state something to weigh.
        initializer = keras.initializers.Constant(start)
        self._direct = self.add_weight("direct", start.shape, initializer=initializer)

    def call(self, features: tf.Tensor) -> tf.Tensor:
        """Maps `features` [C, F], from `Trends.at`, to [C, TREND_WIDTH]."""
        events, rewards = counts_in(features)
        rates = tf.math.log((rewards + self._prior) / (events + self._prior))
        hidden = self._hidden(tf.concat([features, rates], 1))
        return tf.pad(self._output(hidden) + rates @ self._direct, [[0, 0], [0, 1]])


class PlaceEffects(keras.layers.Layer):
    """How much more than usual each place of a slate is rewarded, whatever is shown there."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name=name)
        self._steps = self.add_weight("steps", (MOST_PLACES + 1,), initializer="zeros")

    def call(self, place: tf.Tensor) -> tf.Tensor:
        """Returns the log of that factor [A] for each `place`, which is 0 where it is unknown."""
        effect = tf.gather(tf.cumsum(4 * self._steps), place)
        # The factors average 1, so that the mere lack of a place says nothing. Some logs give
        # places only for the items that were not clicked.
        is_known = tf.cast(place > 0, tf.float32)
        mean = (tf.reduce_sum(is_known * tf.exp(effect)) + 1e-6) / (tf.reduce_sum(is_known) + 1e-6)
        return is_known * (effect - tf.math.log(mean))
