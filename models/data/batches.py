"""From serialised examples to batches: the policy's inputs, the actions and the negatives."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2

from intentrec.models.data.negatives import (
    Negatives,
    NegativeSampler,
    mark_chosen,
    places_among,
    seen_among,
)
from intentrec.models.data.pairs import PairNegatives, PairSampler, pair_shares
from intentrec.models.features.category_index import CategoryIndex
from intentrec.models.features.history import NEVER, Events, History
from intentrec.models.features.inputs import Inputs, Reader
from intentrec.models.features.trends import Trends
from intentrec.models.layers.intent import Moments
from intentrec.models.metrics.surprise import MomentKinds
from intentrec.models.ops.indexing import pack, unpack
from intentrec.schemas import features
from intentrec.schemas.catalog import UNKNOWN, Catalog
from intentrec.schemas.config import Config
from intentrec.schemas.events import context_field
from intentrec.schemas.split import TICKS

_TREND_CELLS = 16_384  # Limits snapshots × negatives, the trends looked up for a batch.
_MOST_SNAPSHOTS = 40
_UNSEEN_DEMAND = 0.1  # The demand, in events, given to a listed item that has none.
_DTYPES = {schema_pb2.BYTES: tf.string, schema_pb2.INT: tf.int64, schema_pb2.FLOAT: tf.float32}


class Actions(NamedTuple):
    """The A distinct pairs of a request and an item that was chosen at it."""

    request: tf.Tensor  # int32 [A]
    item: tf.Tensor  # int32 [A]
    weight: tf.Tensor  # float [A]: the return, weighted by how recent it is.
    reward: tf.Tensor  # float [A]: the action's own reward, weighted in the same way.
    place: tf.Tensor  # int32 [A]: its place in the slate, from 1, or 0 if that is unknown.
    count: tf.Tensor  # float [A]: how often the action was taken, also weighted by recency.
    propensity: tf.Tensor  # float [A]: the logging policy's probability β, or 0 if unknown.
    trend: tf.Tensor  # float [A, F]
    position: tf.Tensor  # int32 [A]: the item's newest place in the history, or -1.
    covisits: tf.Tensor  # int32 [V, 2]: an action, and the place of a covisit of its item.


class Batch(NamedTuple):
    """The inputs, training targets and negatives of one training step."""

    inputs: Inputs
    actions: Actions
    negatives: Negatives
    y: tf.Tensor  # float [N, Y]
    y_known: tf.Tensor  # float [N]
    kinds: tf.Tensor  # float [N, KINDS], for the surprise analysis.
    pairs: PairNegatives | None  # None unless the loss is pairwise.

    @property
    def moments(self) -> Moments:
        return Moments(self.inputs.x, self.inputs.clock, self.inputs.context, self.y, self.y_known)


class BatchMaker:
    """Turns serialised examples into a `Batch`.

    Args:
      catalog: the vocabularies, counts and visits.
      recency: float [TICKS], how much each tick's events count when negatives are sampled.
      weights: float [TICKS], how much an action at each tick counts in the loss.
      config: the settings.
      category_index: where the pairwise loss draws its negatives. Other losses do not need it.
    """

    def __init__(
        self,
        catalog: Catalog,
        recency: np.ndarray,
        weights: np.ndarray,
        config: Config,
        category_index: CategoryIndex | None = None,
    ) -> None:
        settings = config.model.settled(catalog.has_logging_policy)
        self._keeps_seen = settings.keeps_seen
        self._pairs = None
        if category_index and settings.loss == "pairwise":
            self._pairs = PairSampler(category_index)
        self._kinds = MomentKinds(catalog.event_types, config.searches)
        self.reader, self.trends = Reader(catalog, config), Trends(catalog)
        self._weights = tf.constant(weights, tf.float32)
        demand = catalog.totals(catalog.count_events * recency[catalog.count_tick])
        # Listed items with no events must be sampled sometimes, or the model would never learn how
        # seldom they are chosen.
        demand[catalog.is_listed & (demand == 0)] = _UNSEEN_DEMAND
        self._sampler = NegativeSampler(demand, settings.corrects)
        self._context = list(catalog.contexts)
        self._widths = [
            len(names(catalog.event_types)) for names in (features.x_names, features.y_names)
        ]
        self._specs = {
            feature.name: tf.io.FixedLenSequenceFeature(
                [], _DTYPES[feature.type], allow_missing=True
            )
            for feature in features.example_schema(list(catalog.contexts)).feature
        } | {features.USER_KEY: tf.io.FixedLenFeature([], tf.int64)}

    def __call__(self, records: tf.Tensor, boost: tf.Tensor, draws: tf.Tensor) -> Batch:
        """Makes one batch.

        Args:
          records: string [B], serialised examples.
          boost: float [B], one over each example's chance of being read, which makes up for the
            examples that were skipped.
          draws: float64 [2], random numbers in [0, 1) that pick the negatives and the snapshots.
        """
        example = tf.io.parse_example(records, self._specs)
        asked_at = example[features.MOMENT_TIMES]
        asked = asked_at > 0
        events = self.reader.events(
            example[features.ITEM_IDS], example[features.EVENT_TYPES], example[features.TIMESTAMPS]
        )
        own_tick = tf.searchsorted(self.reader.ticks, tf.boolean_mask(asked_at, asked))
        own_tick = tf.minimum(own_tick, TICKS - 1)
        count = min(_TREND_CELLS // self._sampler.draws, _MOST_SNAPSHOTS)
        snapshots, snapshot = _choose_snapshots(own_tick, count, draws[1])
        tick = tf.gather(snapshots, snapshot)

        # A served model meets items that are newer than it is, so training must meet them too.
        last_tick = tf.math.segment_max(tick, tf.where(asked)[:, 0])
        is_known = tf.gather(self.trends.first_tick, events.item) < last_tick[:, None]
        known = events._replace(item=tf.where(is_known, events.item, UNKNOWN))
        history = self.reader.history(known, asked_at)

        def per_request(name: str, *width: int) -> tf.Tensor:
            values = tf.reshape(example[name], [tf.shape(asked)[0], tf.shape(asked)[1], *width])
            return tf.boolean_mask(values, asked)

        context = {name: per_request(context_field(name)) for name in self._context}
        x, y = per_request(features.X, self._widths[0]), per_request(features.Y, self._widths[1])
        inputs = self.reader.inputs(history, example[features.USER_KEY], tick, context, x)

        request, item, returns, reward, place, count, propensity = _actions(
            events, asked_at, example, boost
        )
        recency = tf.gather(self._weights, tf.gather(own_tick, request))
        is_covisited = tf.gather(inputs.covisits.item, request) == item[:, None]
        actions = Actions(
            request=request,
            item=item,
            weight=returns * recency,
            reward=reward * recency,
            place=place,
            count=count * recency,
            propensity=propensity,
            trend=self.trends.at(item, tf.gather(tick, request)),
            position=history.last_seen(request, item),
            covisits=tf.cast(tf.where(is_covisited), tf.int32),
        )
        drawn, log_inclusion = self._sampler.draw(draws[0])
        is_seen = seen_among(drawn, history)
        is_replaced = tf.zeros_like(is_seen) if self._keeps_seen else is_seen
        is_counted = mark_chosen(is_replaced, drawn, request, item)
        negatives = Negatives(
            item=drawn,
            trend=self.trends.at(drawn, snapshots[:, None]),
            snapshot=snapshot,
            offset=tf.where(is_counted, float("-inf"), -log_inclusion),
            is_seen=is_seen,
            of_event=places_among(drawn, history.events.key),
        )
        y_known = tf.cast(per_request(features.Y_KNOWN), tf.float32)
        kinds = self._kinds(per_request(features.NEW_ITEM), per_request(features.NEW_TOPIC), x, y)
        pairs = self._draw_pairs(history, actions, tick, draws)
        return Batch(inputs, actions, negatives, y, y_known, kinds, pairs)

    def _draw_pairs(
        self, history: History, actions: Actions, tick: tf.Tensor, draws: tf.Tensor
    ) -> PairNegatives | None:
        if self._pairs is None:
            return None
        item = self._pairs.draw(actions.item, tf.cast(draws * 2**31, tf.int64))
        request = actions.request[:, None]
        pairs = tf.concat(
            [pack(actions.request, actions.item), tf.reshape(pack(request, item), [-1])], 0
        )
        # The actions are distinct and come first, so `tf.unique` numbers them below `count`.
        count = tf.size(actions.item)
        is_chosen = tf.reshape(tf.unique(pairs).idx[count:] < count, tf.shape(item))
        share = pair_shares(is_chosen | history.has_seen(request, item))
        return PairNegatives(item, share, self.trends.at(item, tf.gather(tick, request)))


def _actions(
    events: Events, asked_at: tf.Tensor, example: dict[str, tf.Tensor], boost: tf.Tensor
) -> tuple[tf.Tensor, ...]:
    """Returns each distinct action's request, item, return, reward, place, count and propensity."""
    propensity, boost = example[features.PROPENSITIES], boost[:, None]
    asked, is_action = asked_at > 0, (propensity != features.NO_ACTION) & (events.time < NEVER)
    first_request = tf.cumsum(tf.reduce_sum(tf.cast(asked, tf.int32), 1), exclusive=True)
    within_row = tf.searchsorted(tf.where(asked, asked_at, NEVER), events.time)
    pairs = pack(first_request[:, None] + within_row, events.item)
    pairs, action = tf.unique(tf.boolean_mask(pairs, is_action))
    is_listed = tf.sequence_mask(tf.math.count_nonzero(is_action, 1))
    reward, place = (
        tf.boolean_mask(example[n], is_listed) for n in (features.REWARDS, features.PLACES)
    )
    returns, boost, propensity = (
        tf.boolean_mask(values, is_action)
        for values in (example[features.RETURNS], boost + 0 * propensity, propensity)
    )
    values = tf.stack([returns, reward, tf.ones_like(boost), propensity], 1) * boost[:, None]
    sums = tf.math.unsorted_segment_sum(values, action, tf.size(pairs))
    returns, reward, count, propensity = tf.unstack(sums, 4, 1)
    place = tf.math.unsorted_segment_min(tf.cast(place, tf.int32), action, tf.size(pairs))
    return *unpack(pairs), returns, reward, place, count, propensity / count


def _choose_snapshots(
    tick: tf.Tensor, count: int, spacing: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Picks up to `count` snapshots, which are the ticks at which a batch reads the counts.

    Returns those ticks, and for each request the index of the latest one not after its own `tick`.
    Requests thus see counts of many ages, as they do in serving between one round and the next.
    """
    size = tf.cast(tf.size(tick), tf.float64)
    places = (tf.range(count, dtype=tf.float64) + spacing - 1) * size / (count - 1)
    places = tf.cast(tf.clip_by_value(places, 0, size - 1), tf.int32)
    chosen = tf.unique(tf.gather(tf.sort(tick), places)).y
    return chosen, tf.searchsorted(chosen, tick, "right") - 1
