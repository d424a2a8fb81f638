"""How popular each item was at a given tick, from strictly earlier ticks alone."""

import numpy as np
import tensorflow as tf

from intentrec.schemas.catalog import Catalog
from intentrec.schemas.split import TICKS

HALF_LIVES = np.array([2, 8, 32, 128, 512, np.inf], np.float32)  # In ticks.
DECAY_RATES = np.tile(np.log(2) / HALF_LIVES, 2).astype(np.float32)
_PRIOR_COUNT = 0.2


class Trends:
    """Each item's counts of events and of rewards, at several rates of decay.

    Args:
      catalog: supplies the counts by item and tick.
    """

    def __init__(self, catalog: Catalog) -> None:
        item, tick = catalog.count_item, catalog.count_tick.astype(np.int32)
        # The unit of reward is arbitrary, so rewards are scaled to have the same total as events.
        rewards = catalog.count_rewards * (
            catalog.count_events.sum() / max(catalog.count_rewards.sum(), 1e-30)
        )
        counts = np.repeat(np.stack([catalog.count_events, rewards], 1), len(HALF_LIVES), 1)
        starts = np.searchsorted(item, np.arange(len(catalog.items) + 2))
        rows = starts[:-1][np.diff(starts) > 1] + 1
        while len(rows):  # Each pass updates one row of every item, from its second row on.
            counts[rows] += counts[rows - 1] * np.exp(
                (tick[rows - 1] - tick[rows])[:, None] * DECAY_RATES
            )
            rows = rows[rows + 1 < starts[item[rows] + 1]] + 1
        self._keys = tf.constant(item.astype(np.int64) * TICKS + tick)
        self._counts, self._tick = tf.constant(counts, tf.float32), tf.constant(tick)
        self._starts = tf.constant(starts[:-1], tf.int32)
        self.first_tick = tf.constant(
            np.append(tick, TICKS)[starts[:-1]] * (np.diff(starts) > 0), tf.int32
        )

    def at(self, items: tf.Tensor, ticks: tf.Tensor) -> tf.Tensor:
        """Describes each item's popularity before a tick.

        Args:
          items: int32 item indices.
          ticks: int32 ticks, which broadcast with `items`.

        Returns:
          float [..., F]: the logs of the decayed counts, of the ticks since the item's last event
          and of its age in ticks, and then a flag that is 1 if it has no earlier event.
        """
        keys = tf.cast(items, tf.int64) * TICKS + tf.cast(ticks, tf.int64)
        stop = tf.reshape(tf.searchsorted(self._keys, tf.reshape(keys, [-1])), tf.shape(keys))
        exists = tf.cast(stop > tf.gather(self._starts, items), tf.float32)[..., None]
        row = tf.maximum(stop - 1, 0)
        idle = exists * tf.cast(ticks - 1 - tf.gather(self._tick, row), tf.float32)[..., None]
        age = exists * tf.cast(ticks - tf.gather(self.first_tick, items), tf.float32)[..., None]
        counts = exists * tf.gather(self._counts, row) * tf.exp(-idle * DECAY_RATES)
        others = tf.math.log1p(tf.concat([idle, age], -1)) / 4
        return tf.concat([tf.math.log(counts + _PRIOR_COUNT) / 4, others, 1 - exists], -1)


def counts_in(features: tf.Tensor) -> list[tf.Tensor]:
    """The decayed counts of events and of rewards in the `features` [C, F] of `Trends.at`."""
    return tf.split(tf.maximum(tf.exp(4 * features[:, : len(DECAY_RATES)]) - _PRIOR_COUNT, 0), 2, 1)
