"""The policy π(a|s): one softmax over the catalogue, the history's items and the votes."""

import math
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf
import tensorflow_recommenders as tfrs
import tf_keras as keras

from intentrec.models.encoders import ENCODERS
from intentrec.models.history import collect, pick
from intentrec.models.inputs import Inputs
from intentrec.models.intent import Gaussian, LatentIntent
from intentrec.models.items import ItemVectors
from intentrec.models.neighbours import VoteLogits
from intentrec.models.repeats import RepeatLogits
from intentrec.models.tables import Table
from intentrec.models.trends import TREND_WIDTH, TrendVectors
from intentrec.schemas.catalog import Catalog
from intentrec.schemas.config import ModelConfig
from intentrec.schemas.features import x_names

# Embeddings remember the events that they were trained on and counts do not, so training trusts
# the embeddings too much. Outside training, the user's vector is multiplied by this.
SHRINKAGE = 0.7
_SMALL_WIDTH = 8
_VIEWS = 3


class Decision(NamedTuple):
    """An unseen item's catalogue logit is user · its vector + trend · its trend vector."""

    user: tf.Tensor  # [N, D]
    trend: tf.Tensor  # [N, TREND_WIDTH]
    repeat_logits: tf.Tensor  # [N, T], −∞ but for the newest event on each item.
    vote_logits: tf.Tensor  # [N, VOTES], −∞ where there is no vote.
    prior: Gaussian | None


def _normalise(values: tf.Tensor) -> tf.Tensor:
    """To a root mean square of 1, but for vectors near 0. Keras's layer norm is slow on a CPU."""
    return values * tf.math.rsqrt(tf.reduce_mean(tf.square(values), -1, keepdims=True) + 1e-3)


class Policy(keras.layers.Layer):
    def __init__(self, catalog: Catalog, settings: ModelConfig) -> None:
        super().__init__()
        self.settings, width = settings, settings.width
        self.items = ItemVectors(catalog, width, "categories" not in settings.without)
        self.trends = TrendVectors()
        self.intent = LatentIntent(catalog) if settings.intent == "gaussian" else None
        self._raw = None
        if settings.intent == "raw":
            self._raw = Table(x_names(catalog.event_types), 2 * width, 0.05)
        self._kinds = Table.embedding(catalog.event_types, width)
        self._contexts = [
            Table.embedding(names, _SMALL_WIDTH) for names in catalog.contexts.values()
        ]
        self._timing = keras.layers.Dense(width, kernel_initializer="zeros")
        self._encoder = ENCODERS[settings.encoder](width)
        self._fuse = keras.layers.Dense(2 * width)
        self._post_fusion = keras.layers.Dense(width)
        self._summary = tfrs.layers.blocks.MLP([64, 32], final_activation="relu")
        self._mix = keras.layers.Dense(_VIEWS + TREND_WIDTH + 1, kernel_initializer="zeros")
        self._repeats, self._votes = RepeatLogits(), VoteLogits()

    def call(
        self, inputs: Inputs, items: tf.Tensor, noise: tf.Tensor, training: bool = False
    ) -> Decision:
        """`items` [B, T, D] are the history's vectors. `noise` [N, INTENT_WIDTH] is N(0, I)."""

        def drop(values: tf.Tensor) -> tf.Tensor:
            return tf.nn.dropout(values, self.settings.dropout) if training else values

        kinds = self._kinds(inputs.kind)
        views = self._views(inputs, items, kinds, drop)
        known = [inputs.situation, inputs.clock]
        known += [table(inputs.context[:, column]) for column, table in enumerate(self._contexts)]
        prior = None
        if self.intent is not None:
            prior = self.intent.prior(inputs.x, inputs.clock, inputs.context)
            known.append(tf.stop_gradient(prior.sample(noise)))
        fused = self._fuse(tf.concat([drop(tf.concat(views, 1)), *known], 1))
        if self._raw is not None:
            fused += inputs.x @ self._raw.rows
        fused = tf.nn.relu(fused)
        summary = self._summary(tf.concat([fused, *known], 1))
        mix, trend, scale = tf.split(self._mix(summary), [_VIEWS, TREND_WIDTH, 1], 1)
        user = self._post_fusion(drop(fused))
        for place, view in enumerate(views):
            user += (1 + mix[:, place : place + 1]) * view
        user = _normalise(user) * (2 * tf.sigmoid(scale) * (1 if training else SHRINKAGE))
        repeats = self._repeats(inputs.repeats, inputs.asked, summary, user, items, kinds)
        trend += tf.one_hot(0, TREND_WIDTH)  # An untrained policy ranks by popularity.
        without = self.settings.without
        return Decision(
            user=user,
            trend=0 * trend if "trends" in without else trend,
            repeat_logits=repeats - math.inf if "repeats" in without else repeats,
            vote_logits=self._votes(inputs.votes, summary),
            prior=prior,
        )

    def _views(
        self,
        inputs: Inputs,
        items: tf.Tensor,
        kinds: tf.Tensor,
        drop: Callable[[tf.Tensor], tf.Tensor],
    ) -> list[tf.Tensor]:
        """Three summaries [N, D] of a history: the encoder's state, its last input, and a mean."""
        steps = inputs.steps
        shape = tf.shape(steps.scale)
        pooled = tf.math.unsorted_segment_sum(items + kinds, steps.of_event, shape[0] * shape[1])
        pooled = tf.reshape(pooled, [shape[0], shape[1], self.settings.width]) * steps.scale
        pooled = drop(_normalise(pooled))
        both = tf.concat([self._encoder(pooled + self._timing(steps.timing)), pooled], 2)
        latest = pick(tf.pad(both, [[0, 0], [1, 0], [0, 0]]), steps.row, steps.seen)
        weights = tf.where(inputs.repeats.is_latest, tf.exp(-inputs.repeats.moments_ago), 0.0)
        mean = _normalise(collect(weights @ items, inputs.asked))
        return [*tf.split(latest, 2, 1), mean]
