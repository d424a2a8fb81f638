"""What a correction needs to know of the logging policy: its probabilities β, and its value."""

from typing import NamedTuple

import tensorflow as tf
import tf_keras as keras

from intentrec.models.layers.items import ItemVectors
from intentrec.models.layers.tables import Table
from intentrec.models.layers.trends import TREND_WIDTH, TrendVectors
from intentrec.schemas.catalog import Catalog
from intentrec.schemas.features import x_names

_WIDTH, _HIDDEN = 16, 64


class Query(NamedTuple):
    """An item's catalogue logit is user · its vector + trend · its trend vector."""

    user: tf.Tensor  # [N, D]
    trend: tf.Tensor  # [N, TREND_WIDTH]
    seen: (
        tf.Tensor | None
    )  # [N], added for an item of the history. With None, it has no such logit.

    @property
    def vector(self) -> tf.Tensor:
        return tf.concat([self.user, self.trend], 1)


class BehaviourHead(keras.layers.Layer):
    """A second softmax on the policy's state, which its gradient never reaches."""

    def __init__(self, catalog: Catalog, use_categories: bool, name: str | None = None) -> None:
        super().__init__(name=name)
        self.items = ItemVectors(catalog, _WIDTH, use_categories, name="items")
        self.trends = TrendVectors(events=1, rewards=0, is_steady=True, name="trends")
        self._x = Table(x_names(catalog.event_types), _HIDDEN, 0.05, name="x")
        self._hidden = keras.layers.Dense(_HIDDEN, name="hidden")
        self._user = keras.layers.Dense(_WIDTH, "tanh", name="user")
        self._others = keras.layers.Dense(
            TREND_WIDTH + 2, kernel_initializer="zeros", name="others"
        )

    def call(self, state: tf.Tensor, x: tf.Tensor) -> tuple[Query, tf.Tensor]:
        """β's query, and [N] the log of each state's mean return, over the whole log's."""
        hidden = tf.nn.relu(self._hidden(tf.stop_gradient(state)) + x @ self._x.rows)
        trend, seen, value = tf.split(self._others(hidden), [TREND_WIDTH, 1, 1], 1)
        query = Query(self._user(hidden), trend + tf.one_hot(0, TREND_WIDTH), seen[:, 0])
        return query, value[:, 0]
