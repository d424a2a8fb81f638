"""The policy π(a|s): one softmax over the catalogue, the history's items and the covisits."""

import math
from collections.abc import Callable
from typing import override

import tensorflow as tf
import tensorflow_recommenders as tfrs
import tf_keras as keras

from intentrec.models.features.category_index import CategoryIndex
from intentrec.models.features.inputs import Inputs
from intentrec.models.layers.behaviour_head import BehaviourHead, Query
from intentrec.models.layers.covisitation import CovisitLogits
from intentrec.models.layers.encoders import SequenceEncoder, latest
from intentrec.models.layers.intent import LatentIntent
from intentrec.models.layers.items import ItemVectors
from intentrec.models.layers.memory import Memory
from intentrec.models.layers.rates import SHARPNESS, PlaceEffects, RateVectors
from intentrec.models.layers.repeats import RepeatLogits
from intentrec.models.layers.steering import Steering
from intentrec.models.layers.tables import Table, context_tables
from intentrec.models.layers.tastes import TastedItems, infer_taste
from intentrec.models.layers.trends import TREND_WIDTH, TrendVectors
from intentrec.models.networks.ranker import Decision, Ranker
from intentrec.models.ops.dense import Dense, normalise
from intentrec.models.ops.indexing import collect
from intentrec.schemas.catalog import Catalog
from intentrec.schemas.config import Config
from intentrec.schemas.features import x_names
from intentrec.schemas.signatures import INTENT_WIDTH, intent_outputs

# Embeddings memorise their training events and counts do not, so imitating a log trusts the
# embeddings too much. To offset that, the user's vector is multiplied by the first of these outside
# training. Where ids are hidden they memorise less, and the second applies.
_SHRINKAGE, _HIDDEN_SHRINKAGE = 0.7, 0.85
_SMALL_WIDTH = 8
_DISLIKE_WEIGHT = 0.5  # How far the user's vector starts out from the items that they disliked.
_LIKENESS_WEIGHT = 3.0  # The first logit of an item whose attributes are those of the history.
_UNKNOWN_ITEM_LOGIT = -6.0
# A corrected policy would learn its few rewards by heart. So each action's item has a penalty on
# its squared length: the first figure, plus the second shared out among that item's rewards.
_DECAY, _PRIOR_DECAY = 2.0, 200.0


class Policy(Ranker):
    """The REINFORCE policy with its latent intent module. docs/model.md describes it.

    Args:
      catalog: the items, categories, event types and context values to embed.
      config: the round's settings.
    """

    def __init__(self, catalog: Catalog, config: Config) -> None:
        super().__init__()
        self.settings = settings = config.model.settled(catalog.has_logging_policy)
        width, use_categories = settings.width, "categories" not in settings.without
        if settings.corrects:
            self.items = TastedItems(catalog, width, use_categories, name="items")
            self.trends = RateVectors(catalog.prior_events, name="trends")
        else:
            self.items = ItemVectors(
                catalog, width, use_categories, "items", is_sketched=True, hides_ids=True
            )
            self.trends = TrendVectors(events=0, rewards=0.75, name="trends")
            self._shrinkage = _HIDDEN_SHRINKAGE if self.items.hides_ids else _SHRINKAGE
            # An id that is often hidden has fewer steps in which to learn.
            self.pace = 2 if self.items.hides_ids else 1
        self.intent = (
            LatentIntent(catalog, settings, name="intent") if intent_outputs(settings) else None
        )
        self.noise_width = settings.intents if settings.intent == "discrete" else INTENT_WIDTH
        is_steered = bool(self.intent) and settings.intent != "paper"
        self._steering = Steering(catalog, width, is_steered, name="steer")
        self._raw = None
        if settings.intent == "raw":
            self._raw = Table(x_names(catalog.event_types), 2 * width, 0.05, name="raw")
        self._kinds = Table.embedding(catalog.event_types, width, name="kinds")
        self._contexts = context_tables(catalog, _SMALL_WIDTH)
        if settings.has_memory:
            self.category_index = CategoryIndex.of(catalog, config.topics)
            self.memory = Memory(self.category_index, settings, name="memory_banks")
            self._ask = keras.layers.Dense(width, name="ask")
        else:
            self._timing = Dense(width, kernel_initializer="zeros", name="timing")
            self._encoder = SequenceEncoder(settings.encoder, width)
        views = 2 + (len(self.memory.time_units) if self.memory else 1)
        self._fuse = keras.layers.Dense(2 * width, name="fuse")
        self._post_fusion = keras.layers.Dense(width, name="post_fusion")
        self._summary = tfrs.layers.blocks.MLP([64, 32], final_activation="relu", name="summary")
        self._mix = keras.layers.Dense(
            views + TREND_WIDTH + 1, kernel_initializer="zeros", name="mix"
        )
        self._repeats = RepeatLogits(0 if settings.corrects else 4, name="repeats")
        self._covisits = CovisitLogits(-6 if settings.corrects else 3, name="covisits")
        # It starts at zero, so a model loses nothing when its log gains impressions or dislikes.
        self._aversion = keras.layers.Dense(2, kernel_initializer="zeros", name="aversion")
        if self.items.sketch_width:
            self._match = keras.layers.Dense(1, kernel_initializer="zeros", name="match")
        if settings.corrects:
            self._level = keras.layers.Dense(2, kernel_initializer="zeros", name="level")
            self._shares = catalog.taste_shares
            self.places = PlaceEffects(name="places")
            self.behaviour_head = BehaviourHead(catalog, use_categories, name="beta")
            rewards = catalog.totals(catalog.count_events) * catalog.rewarded_share
            self._decay = tf.constant(_DECAY + _PRIOR_DECAY / (1 + rewards), tf.float32)
            self.bonus = SHARPNESS * catalog.log_worth

    def call(
        self, inputs: Inputs, items: tf.Tensor, noise: tf.Tensor, training: bool = False
    ) -> Decision:
        def drop(values: tf.Tensor) -> tf.Tensor:
            return tf.nn.dropout(values, self.settings.dropout) if training else values

        widths = [self.settings.width, self.items.sketch_width, -1]
        items, sketches, tastes = tf.split(items, widths, 2)
        kinds = self._kinds(inputs.kind)
        known = [inputs.numeric, inputs.clock]
        known += [table(inputs.context[:, column]) for column, table in enumerate(self._contexts)]
        prior = None
        if self.intent is not None:
            prior = self.intent.prior(inputs.x, inputs.clock, inputs.context)
            known.append(tf.stop_gradient(prior.sample(noise)))
        liked, skipped, disliked = _means(inputs, items)
        views, attention = [*self._views(inputs, items, kinds, drop), liked], None
        # The policy has no user embedding, so it queries the memory with its state. That includes
        # z, which lets searches influence what the memory returns.
        if self.memory:
            asking = self._ask(tf.concat([*views, *known], 1))
            hops, attention = self.memory(inputs.banks, asking, items + kinds)
            views += map(normalise, hops)
        fused = self._fuse(tf.concat([drop(tf.concat(views, 1)), *known], 1))
        if self._raw is not None:
            fused += inputs.x @ self._raw.rows
        fused = tf.nn.relu(fused)
        summary = self._summary(tf.concat([fused, *known], 1))
        mix, trend, scale = tf.split(self._mix(summary), [len(views), TREND_WIDTH, 1], 1)
        user = self._post_fusion(drop(fused))
        for place, view in enumerate(views):
            user += (1 + mix[:, place : place + 1]) * view
        user, aversion = self._steering(user, inputs.context, prior), self._aversion(summary)
        user += aversion[:, :1] * skipped + (aversion[:, 1:] - _DISLIKE_WEIGHT) * disliked
        settings, without = self.settings, self.settings.without
        shrinkage = 1 if training or settings.corrects else self._shrinkage
        user = normalise(user) * (2 * tf.sigmoid(scale) * shrinkage)
        repeats = self._repeats(inputs.repeats, inputs.asked, summary, user, items, kinds)
        if self.items.sketch_width:
            likeness = _means(inputs, tf.stop_gradient(sketches))[0] / self.items.sketch_width**0.5
            start = _LIKENESS_WEIGHT * (not settings.corrects)
            user = tf.concat([user, (start + 2 * self._match(summary)) * likeness], 1)
        trend = (trend + tf.one_hot(0, TREND_WIDTH)) * float("trends" not in without)
        decision = Decision(
            query=Query(user, trend, seen=None),
            repeat_logits=repeats - math.inf if "repeats" in without else repeats,
            covisit_logits=self._covisits(inputs.covisits, summary),
            prior=prior,
            state=tf.concat([fused, *known], 1),
            attention=attention,
        )
        return (
            self._as_rates(decision, summary, infer_taste(inputs, tastes, self._shares))
            if settings.corrects
            else decision
        )

    @override
    def penalty(
        self, inputs: Inputs, item: tf.Tensor, chosen: tf.Tensor, others: tf.Tensor
    ) -> tf.Tensor | float:
        if not self.settings.corrects:
            return 0.0
        sizes = tf.reduce_sum(tf.square(chosen[:, : self.settings.width]), 1)
        return tf.reduce_mean(tf.gather(self._decay, item) * sizes)

    def _as_rates(self, decision: Decision, summary: tf.Tensor, taste: tf.Tensor) -> Decision:
        """Recasts a decision for a corrected policy, whose logits stand for rates of reward.

        An item's rate still holds once it is in the history, so the repeat logit shifts its
        catalogue logit. What is left of the repeat's own entry serves items with no such logit.
        The user's `taste` [N, F] joins the query, weighted by how far the state trusts it.
        """
        (user, trend, _), repeats = decision.query, decision.repeat_logits
        trend = tf.pad(trend[:, :-1], [[0, 0], [0, 1]], constant_values=1)  # It reads the bonus.
        level, trust = tf.split(self._level(summary), 2, 1)
        user = tf.concat([user, SHARPNESS * 2 * tf.sigmoid(trust) * taste], 1)
        return decision._replace(
            query=Query(user, trend, seen=tf.zeros_like(user[:, 0])),
            repeat_logits=repeats + _UNKNOWN_ITEM_LOGIT,
            shifts=tf.where(repeats > -math.inf, repeats, 0.0),
            level=level[:, 0],
        )

    def _views(
        self,
        inputs: Inputs,
        items: tf.Tensor,
        kinds: tf.Tensor,
        drop: Callable[[tf.Tensor], tf.Tensor],
    ) -> list[tf.Tensor]:
        """Summarises each history as [N, D] tensors: encoder state (if any), and last input."""
        steps = inputs.steps
        shape = tf.shape(steps.scale)
        # A dislike is a step too, but its item must not attract the user to similar ones.
        chosen = items * tf.cast(inputs.sign > 0, tf.float32)[:, :, None]
        pooled = tf.math.unsorted_segment_sum(chosen + kinds, steps.of_event, shape[0] * shape[1])
        pooled = tf.reshape(pooled, [shape[0], shape[1], self.settings.width]) * steps.scale
        pooled = drop(normalise(pooled))
        last = latest(pooled, steps.row, steps.seen)
        if self.memory:
            return [last]
        return [self._encoder(pooled + self._timing(steps.timing), steps.row, steps.seen), last]


def _means(inputs: Inputs, items: tf.Tensor) -> list[tf.Tensor]:
    """The means [N, D] of the items that each user liked, was only shown, and disliked."""
    repeats = inputs.repeats
    weights = tf.where(repeats.is_latest, tf.exp(-repeats.moments_ago), 0.0)
    kinds = tf.one_hot(1 - repeats.opinion, 3, axis=1)[:, None]
    shape = tf.shape(weights)
    sums = tf.reshape(weights[:, :, None] * kinds, [shape[0], shape[1] * 3, shape[2]]) @ items
    sums = tf.reshape(sums, [shape[0], shape[1], 3, items.shape[2]])
    return tf.unstack(normalise(collect(sums, inputs.asked)), axis=1)
