"""Lets the context and the intent move the user's vector directly."""

import tensorflow as tf
import tf_keras as keras

from intentrec.models.layers.distributions import Latent
from intentrec.models.layers.tables import Table
from intentrec.schemas.catalog import Catalog

# Training lasts a few hundred steps, so these weights must be large to move the vector at all.
_CONTEXT_WEIGHT, _INTENT_WEIGHT = 30.0, 20.0


class Steering(keras.layers.Layer):
    """Gives each context value, and each dimension of z, a direction among the items.

    Through the post-fusion layers alone, the policy is too slow to learn which items suit a
    situation, even when it is told the user's true intent.

    Args:
      catalog: supplies the context columns.
      width: D, the width of the user's vector.
      reads_intent: whether `call` is given a prior.
      name: the layer's name.
    """

    def __init__(self, catalog: Catalog, width: int, reads_intent: bool, name: str) -> None:
        super().__init__(name=name)
        self._contexts = [
            Table.embedding(values, width, name=f"contexts_{n}", limit=0)
            for n, values in enumerate(catalog.contexts.values())
        ]
        self._intent = keras.layers.Dense(width, use_bias=False, name="z") if reads_intent else None

    def call(self, user: tf.Tensor, context: tf.Tensor, prior: Latent | None) -> tf.Tensor:
        """Returns `user` [N, D], moved by `context` [N, columns] and by the mean of `prior`."""
        for column, table in enumerate(self._contexts):
            user += _CONTEXT_WEIGHT * table(context[:, column])
        if self._intent and prior:
            user += _INTENT_WEIGHT * self._intent(tf.stop_gradient(prior.centred_mean()))
        return user
