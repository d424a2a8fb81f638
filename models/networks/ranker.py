"""What training and serving need of a model. The intent policy and KA-MemNN both give it."""

from typing import NamedTuple

import tensorflow as tf
import tf_keras as keras

from intentrec.models.features.category_index import CategoryIndex
from intentrec.models.features.inputs import Inputs
from intentrec.models.layers.behaviour_head import BehaviourHead, Query
from intentrec.models.layers.distributions import Latent
from intentrec.models.layers.intent import LatentIntent
from intentrec.models.layers.items import ItemVectors
from intentrec.models.layers.memory import Attention, Memory
from intentrec.models.layers.trends import TrendVectors
from intentrec.schemas.config import ModelConfig


class Decision(NamedTuple):
    query: Query
    repeat_logits: tf.Tensor  # [N, T], −∞ but for the newest event on each item.
    covisit_logits: tf.Tensor  # [N, VOTES], −∞ where there is no vote.
    prior: Latent | None = None
    state: tf.Tensor | None = None  # [N, F], for the behaviour head.
    attention: Attention | None = None


class Ranker(keras.layers.Layer):
    settings: ModelConfig  # Settled.
    items: ItemVectors
    trends: TrendVectors

    def __init__(self) -> None:
        super().__init__()
        # Not as defaults of the class: Keras would not train a layer that took the place of one.
        self.intent: LatentIntent | None = None
        self.behaviour_head: BehaviourHead | None = None
        self.memory: Memory | None = None
        self.category_index: CategoryIndex | None = None  # The one that its memory reads.
        self.noise_width = 1

    def call(
        self, inputs: Inputs, items: tf.Tensor, noise: tf.Tensor, training: bool = False
    ) -> Decision:
        """`items` [B, T, D] are the history's vectors. `noise` [N, noise_width] is N(0, I)."""
        raise NotImplementedError

    def penalty(self, inputs: Inputs, chosen: tf.Tensor, others: tf.Tensor) -> tf.Tensor | float:
        """What is added to the loss, given the vectors of a batch's actions and negatives."""
        return 0.0
