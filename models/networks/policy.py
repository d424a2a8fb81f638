"""The policy π(a|s): one softmax over the catalogue, the history's items and the covisits."""

import math
from collections.abc import Callable

import tensorflow as tf
import tensorflow_recommenders as tfrs
import tf_keras as keras

from intentrec.models.features.category_index import CategoryIndex
from intentrec.models.features.inputs import Inputs
from intentrec.models.layers.behaviour_head import BehaviourHead, Query
from intentrec.models.layers.covisitation import CovisitLogits
from intentrec.models.layers.encoders import SequenceEncoder
from intentrec.models.layers.intent import LatentIntent
from intentrec.models.layers.items import ItemVectors
from intentrec.models.layers.memory import Memory
from intentrec.models.layers.repeats import RepeatLogits
from intentrec.models.layers.tables import Table, context_tables
from intentrec.models.layers.trends import TREND_WIDTH, TrendVectors
from intentrec.models.networks.ranker import Decision, Ranker
from intentrec.models.ops.dense import Dense, normalise
from intentrec.models.ops.indexing import collect, pick
from intentrec.schemas.catalog import Catalog
from intentrec.schemas.config import Config
from intentrec.schemas.features import x_names
from intentrec.schemas.signatures import INTENT_WIDTH, intent_outputs

# Embeddings memorise their training events and counts do not, so training trusts the embeddings too
# much. To offset that, the user's vector is multiplied by this outside training. A corrected policy
# learns from noisy rewards alone, so it is shrunk further.
SHRINKAGE, CORRECTED_SHRINKAGE = 0.7, 0.35
_SMALL_WIDTH = 8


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
        self.items = ItemVectors(catalog, width, use_categories, name="items")
        # A corrected gradient hardly moves an item whose π is near 0, so the initial weights
        # matter. A corrected policy starts by ranking on rewards per event, scaled by the share of
        # the return that the immediate reward makes up.
        if settings.corrects:
            own_share = 1 - config.behaviour.discount
            self.trends = TrendVectors(-0.75 * own_share, own_share, is_steady=True, name="trends")
        else:
            self.trends = TrendVectors(events=0, rewards=0.75, name="trends")
        self.intent = (
            LatentIntent(catalog, settings, name="intent") if intent_outputs(settings) else None
        )
        self.noise_width = settings.intents if settings.intent == "discrete" else INTENT_WIDTH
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
        self._repeats = RepeatLogits(-3 if settings.corrects else 4, name="repeats")
        self._covisits = CovisitLogits(-4 if settings.corrects else 3, name="covisits")
        self._seen = self.behaviour_head = None
        if settings.corrects:
            # Many items in such a history were only shown, not chosen, so they keep their catalogue
            # logit, plus a learned shift.
            self._seen = keras.layers.Dense(1, kernel_initializer="zeros", name="seen")
            self.behaviour_head = BehaviourHead(catalog, use_categories, name="beta")

    def call(
        self, inputs: Inputs, items: tf.Tensor, noise: tf.Tensor, training: bool = False
    ) -> Decision:
        def drop(values: tf.Tensor) -> tf.Tensor:
            return tf.nn.dropout(values, self.settings.dropout) if training else values

        kinds = self._kinds(inputs.kind)
        known = [inputs.numeric, inputs.clock]
        known += [table(inputs.context[:, column]) for column, table in enumerate(self._contexts)]
        prior = None
        if self.intent is not None:
            prior = self.intent.prior(inputs.x, inputs.clock, inputs.context)
            known.append(tf.stop_gradient(prior.sample(noise)))
        views, attention = self._views(inputs, items, kinds, drop), None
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
        shrinkage = CORRECTED_SHRINKAGE if self.settings.corrects else SHRINKAGE
        user = normalise(user) * (2 * tf.sigmoid(scale) * (1 if training else shrinkage))
        repeats = self._repeats(inputs.repeats, inputs.asked, summary, user, items, kinds)
        trend += tf.one_hot(0, TREND_WIDTH)
        without = self.settings.without
        return Decision(
            query=Query(
                user=user,
                trend=0 * trend if "trends" in without else trend,
                seen=None if self._seen is None else self._seen(summary)[:, 0],
            ),
            repeat_logits=repeats - math.inf if "repeats" in without else repeats,
            covisit_logits=self._covisits(inputs.covisits, summary),
            prior=prior,
            state=tf.concat([fused, *known], 1),
            attention=attention,
        )

    def _views(
        self,
        inputs: Inputs,
        items: tf.Tensor,
        kinds: tf.Tensor,
        drop: Callable[[tf.Tensor], tf.Tensor],
    ) -> list[tf.Tensor]:
        """Summarises each history as [N, D] tensors: encoder state (if any), last input, mean."""
        steps = inputs.steps
        shape = tf.shape(steps.scale)
        pooled = tf.math.unsorted_segment_sum(items + kinds, steps.of_event, shape[0] * shape[1])
        pooled = tf.reshape(pooled, [shape[0], shape[1], self.settings.width]) * steps.scale
        pooled = drop(normalise(pooled))
        parts = [pooled]
        if not self.memory:
            parts.insert(0, self._encoder(pooled + self._timing(steps.timing)))
        latest = pick(tf.pad(tf.concat(parts, 2), [[0, 0], [1, 0], [0, 0]]), steps.row, steps.seen)
        weights = tf.where(inputs.repeats.is_latest, tf.exp(-inputs.repeats.moments_ago), 0.0)
        mean = normalise(collect(weights @ items, inputs.asked))
        return [*tf.split(latest, len(parts), 1), mean]
