"""Estimates the logging policy's probabilities β and its value, for the off-policy correction."""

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
    """The request's side of a catalogue logit.

    An item's logit is `user` · the item's vector + `trend` · the item's trend vector.
    """

    user: tf.Tensor  # [N, D]
    trend: tf.Tensor  # [N, TREND_WIDTH]
    # [N], added to the catalogue logit of an item in the history. If None, such an item has no
    # catalogue logit.
    seen: tf.Tensor | None

    @property
    def vector(self) -> tf.Tensor:
        return tf.concat([self.user, self.trend], 1)


class BehaviourHead(keras.layers.Layer):
    """A second softmax that reads the policy's state, but sends no gradient back to it.

    Args:
      catalog: the items and event types.
      use_categories: whether an item's vector includes its categories' embeddings.
      name: the layer's name.
    """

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
        """Estimates what the logging policy does in each state.

        Args:
          state: float [N, H], the policy's state.
          x: float [N, X], the behaviour before each request.

        Returns:
          The query that gives β's logits, and float [N], the log of the ratio of each state's mean
          return to the whole log's.
        """
        hidden = tf.nn.relu(self._hidden(tf.stop_gradient(state)) + x @ self._x.rows)
        trend, seen, value = tf.split(self._others(hidden), [TREND_WIDTH, 1, 1], 1)
        query = Query(self._user(hidden), trend + tf.one_hot(0, TREND_WIDTH), seen[:, 0])
        return query, value[:, 0]
