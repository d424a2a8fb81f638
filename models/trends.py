"""How popular each item was at a given tick, from strictly earlier ticks alone."""

import numpy as np
import tensorflow as tf
import tf_keras as keras

from intentrec.schemas.catalog import Catalog
from intentrec.schemas.split import TICKS

TREND_WIDTH = 4
_HALF_LIVES = np.array([2, 8, 32, 128, 512, np.inf], np.float32)  # In ticks.
_RATES = np.tile(np.log(2) / _HALF_LIVES, 2).astype(np.float32)
_PRIOR_COUNT = 0.2


class Trends:
    """Counts of events and of rewards, each at several rates of decay."""

    def __init__(self, catalog: Catalog) -> None:
        item, tick = catalog.count_item, catalog.count_tick.astype(np.int32)
        # Rewards are scaled to be as many as events, since their unit is the team's own.
        rewards = catalog.count_rewards * (
            catalog.count_events.sum() / max(catalog.count_rewards.sum(), 1e-30)
        )
        counts = np.repeat(np.stack([catalog.count_events, rewards], 1), len(_HALF_LIVES), 1)
        starts = np.searchsorted(item, np.arange(len(catalog.items) + 2))
        rows = starts[:-1][np.diff(starts) > 1] + 1
        while len(rows):  # The second row of every item, then the third, and so on.
            counts[rows] += counts[rows - 1] * np.exp(
                (tick[rows - 1] - tick[rows])[:, None] * _RATES
            )
            rows = rows[rows + 1 < starts[item[rows] + 1]] + 1
        self._keys = tf.constant(item.astype(np.int64) * TICKS + tick)
        self._counts, self._tick = tf.constant(counts, tf.float32), tf.constant(tick)
        self._starts = tf.constant(starts[:-1], tf.int32)
        self.first_tick = tf.constant(
            np.append(tick, TICKS)[starts[:-1]] * (np.diff(starts) > 0), tf.int32
        )

    def at(self, items: tf.Tensor, ticks: tf.Tensor) -> tf.Tensor:
        """Features float [..., F] for int32 `items` and `ticks`, which broadcast."""
        keys = tf.cast(items, tf.int64) * TICKS + tf.cast(ticks, tf.int64)
        stop = tf.reshape(tf.searchsorted(self._keys, tf.reshape(keys, [-1])), tf.shape(keys))
        exists = tf.cast(stop > tf.gather(self._starts, items), tf.float32)[..., None]
        row = tf.maximum(stop - 1, 0)
        idle = exists * tf.cast(ticks - 1 - tf.gather(self._tick, row), tf.float32)[..., None]
        age = exists * tf.cast(ticks - tf.gather(self.first_tick, items), tf.float32)[..., None]
        counts = exists * tf.gather(self._counts, row) * tf.exp(-idle * _RATES)
        others = tf.math.log1p(tf.concat([idle, age], -1)) / 4
        return tf.concat([tf.math.log(counts + _PRIOR_COUNT) / 4, others, 1 - exists], -1)


class TrendVectors(keras.layers.Layer):
    """Extra dimensions of an item's vector.

    The first begins as the logs of its counts of `events` and `rewards`, times those factors.
    They are the counts at every rate of decay, or only the slow ones if it `is_steady`.
    """

    def __init__(self, events: float, rewards: float, is_steady: bool = False) -> None:
        super().__init__()
        self._hidden = keras.layers.Dense(32, activation="relu")
        self._output = keras.layers.Dense(TREND_WIDTH)
        start = np.zeros((len(_RATES) + 3, TREND_WIDTH), np.float32)
        is_used = (512 if is_steady else 0) <= _HALF_LIVES
        start[: len(_RATES), 0] = np.outer([events, rewards], 4 * is_used / is_used.sum()).ravel()
        self._direct = self.add_weight(
            "direct", start.shape, initializer=keras.initializers.Constant(start)
        )

    def call(self, features: tf.Tensor) -> tf.Tensor:
        """[C, F] to [C, TREND_WIDTH]."""
        return self._output(self._hidden(features)) + features @ self._direct
