"""The interface that training and serving need. The policy and KA-MemNN both implement it."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tf_keras as keras

from intentrec.models.features.category_index import CategoryIndex
from intentrec.models.features.inputs import Inputs
from intentrec.models.layers.behaviour_head import BehaviourHead, Query
from intentrec.models.layers.distributions import Latent
from intentrec.models.layers.intent import LatentIntent
from intentrec.models.layers.items import ItemVectors
from intentrec.models.layers.memory import Attention, Memory
from intentrec.models.layers.rates import PlaceEffects
from intentrec.schemas.config import ModelConfig


class Decision(NamedTuple):
    """A model's output for N requests, from which every item's logit follows."""

    query: Query
    repeat_logits: tf.Tensor  # [N, T], −∞ except at the newest event on each item.
    covisit_logits: tf.Tensor  # [N, COVISITS], −∞ where there is no covisit.
    prior: Latent | None = None
    state: tf.Tensor | None = None  # [N, F], for the behaviour head.
    attention: Attention | None = None
    # [N, T], added to the catalogue logit of each item in the history. It is 0 at older events.
    shifts: tf.Tensor | None = None
    level: tf.Tensor | None = None  # [N], what turns a corrected policy's logits into log rates.


class Ranker(keras.layers.Layer):
    """The base class of every model.

    Shapes use B for histories, T for events in each, N for requests and D for the model's width.
    """

    settings: ModelConfig  # With `auto` already resolved by `ModelConfig.settled`.
    items: ItemVectors
    trends: keras.layers.Layer  # From the features of `Trends.at` to [C, TREND_WIDTH].

    def __init__(self) -> None:
        super().__init__()
        # These are set on the instance because Keras would not train a layer that replaced a class-
        # level default.
        self.intent: LatentIntent | None = None
        self.behaviour_head: BehaviourHead | None = None
        self.memory: Memory | None = None
        self.places: PlaceEffects | None = None
        self.bonus: np.ndarray | None = None  # By item index, added to its logit when served.
        self.category_index: CategoryIndex | None = None  # The index that `memory` reads.
        self.noise_width = 1
        self.pace = 1  # A factor on the embeddings' learning rate.

    def call(
        self, inputs: Inputs, items: tf.Tensor, noise: tf.Tensor, training: bool = False
    ) -> Decision:
        """Returns the decision for each request.

        Args:
          inputs: the features of the N requests.
          items: float [B, T, D], the vectors of the histories' items.
          noise: float [N, noise_width], standard normal draws from which z is sampled.
          training: whether this is a training step, which applies dropout.
        """
        raise NotImplementedError

    def penalty(
        self, inputs: Inputs, item: tf.Tensor, chosen: tf.Tensor, others: tf.Tensor
    ) -> tf.Tensor | float:
        """Returns a scalar regularisation term to add to the loss.

        Args:
          inputs: the features of the batch's requests.
          item: int32 [A], the actions' items.
          chosen: float [A, D], their vectors.
          others: float [..., D], the vectors of the negatives.
        """
        return 0.0
