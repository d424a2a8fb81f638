"""KA-MemNN, the key-array memory network of Zhu et al. (2020)."""

import math
from collections.abc import Sequence
from typing import override

import tensorflow as tf
import tf_keras as keras

from intentrec.models.features.banks import Banks
from intentrec.models.features.category_index import CategoryIndex
from intentrec.models.features.inputs import Inputs
from intentrec.models.layers.behaviour_head import Query
from intentrec.models.layers.items import ItemVectors
from intentrec.models.layers.memory import Attention, Memory
from intentrec.models.layers.tables import Table
from intentrec.models.layers.trends import TREND_WIDTH, TrendVectors
from intentrec.models.networks.ranker import Decision, Ranker
from intentrec.models.ops.dense import normalise
from intentrec.models.ops.indexing import collect
from intentrec.schemas.catalog import UNKNOWN, Catalog
from intentrec.schemas.config import Config, ModelConfig


class UserNetwork(keras.layers.Layer):
    """Makes the vector that scores items from a user's embedding and banks (equation 16).

    Args:
      users: the keys of the users who have an embedding.
      category_index: the categories by which the memory groups items.
      settings: the model's settings.
    """

    def __init__(
        self, users: Sequence[str], category_index: CategoryIndex, settings: ModelConfig
    ) -> None:
        super().__init__(name="network")
        self._settings = settings
        self.users = Table.embedding(users, settings.width, sparse=True, name="users")
        self.memory = Memory(category_index, settings, name="memory_banks")
        if settings.readout == "blend":
            shares = len(self.memory.time_units) + 1
            self._blend = self.add_weight("blend", (shares,), initializer="zeros")

    def call(
        self, banks: Banks, user: tf.Tensor, items: tf.Tensor, training: bool = False
    ) -> tuple[tf.Tensor, Attention | None]:
        """Returns the user vectors [N, D], and the memory's attention if it has any.

        Args:
          banks: the memory banks of the N requests.
          user: int32 [N], each request's user index.
          items: float [B, T, D], the vectors of the histories' items.
          training: whether to apply dropout.
        """
        rate = self._settings.dropout if training else 0
        if rate:  # Hiding some users at random trains the embedding for unknown users.
            user = tf.where(tf.random.uniform(tf.shape(user)) < rate, UNKNOWN, user)
        static = self.users(user)
        hops, attention = self.memory(banks, static, items)
        if self._settings.readout == "last_hop":
            return hops[-1], attention
        parts = tf.nn.dropout(normalise(tf.stack([static, *hops])), rate)
        return tf.reduce_sum((0.5 + 2 * self._blend)[:, None, None] * parts, 0), attention

    def penalty(self, user: tf.Tensor, *items: tf.Tensor) -> tf.Tensor:
        """Returns equation 17's two squared norms: of the embeddings, and of the weights.

        Args:
          user: int32 [N], the users in this step. Only rows that the step read are penalised.
          *items: float [..., D], the item vectors that the step read.
        """
        rows = [tf.reduce_sum(tf.square(vectors), -1) for vectors in (self.users(user), *items)]
        layers = filter(None, [self.memory.hidden, *self.memory.time_units])
        weights = [tf.reduce_sum(tf.square(w)) for layer in layers for w in layer.weights]
        embeddings = self._settings.embedding_l2 * tf.add_n(list(map(tf.reduce_mean, rows)))
        return embeddings + self._settings.weight_l2 * tf.add_n(weights)


class KaMemNN(Ranker):
    """The paper's score, plus a bias from an item's trends and a shift if it was seen.

    Args:
      catalog: the items, categories and users to embed.
      config: the round's settings.
    """

    def __init__(self, catalog: Catalog, config: Config) -> None:
        super().__init__()
        self.settings = settings = config.model.settled(catalog.has_logging_policy)
        self.items = ItemVectors(
            catalog, settings.width, "categories" not in settings.without, name="items"
        )
        self.trends = TrendVectors(events=0, rewards=0.75, name="trends")
        self.category_index = CategoryIndex.of(catalog, config.topics)
        self._network = UserNetwork(
            list(map(str, catalog.user_keys)), self.category_index, settings
        )
        self.memory = self._network.memory
        self._seen = self.add_weight("seen", (2,), initializer="zeros")

    def call(
        self, inputs: Inputs, items: tf.Tensor, noise: tf.Tensor, training: bool = False
    ) -> Decision:
        user, attention = self._network(inputs.banks, inputs.user, items, training=training)
        without, ones = self.settings.without, tf.ones_like(user[:, 0])
        trend = ones[:, None] * tf.one_hot(0, TREND_WIDTH, float("trends" not in without))
        # The factor of 10 lets these two weights reach large values quickly. The floor is the only
        # logit that a seen item has if the catalogue does not know it.
        shift, floor = tf.unstack(10 * self._seen)
        is_repeat = collect(inputs.repeats.is_latest, inputs.asked) & ("repeats" not in without)
        return Decision(
            query=Query(user, trend, seen=shift * ones),
            repeat_logits=tf.where(is_repeat, floor, -math.inf),
            covisit_logits=tf.fill(tf.shape(inputs.covisits.item), -math.inf),
            attention=attention,
        )

    @override
    def penalty(
        self, inputs: Inputs, item: tf.Tensor, chosen: tf.Tensor, others: tf.Tensor
    ) -> tf.Tensor:
        return self._network.penalty(inputs.user, chosen, others)
