"""From serialised examples to batches: the policy's inputs, the actions, and sampled negatives."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy import stats

from intentrec.models.history import History
from intentrec.models.inputs import Inputs, Reader
from intentrec.models.trends import Trends
from intentrec.schemas import features
from intentrec.schemas.catalog import UNKNOWN, Catalog
from intentrec.schemas.config import ModelConfig
from intentrec.schemas.events import context_field
from intentrec.schemas.split import TICKS

_DRAWS = (256, 2048)
_TREND_CELLS = 16_384  # Snapshots × negatives.
_DTYPES = {1: tf.string, 2: tf.int64, 3: tf.float32}  # By the schema's FeatureType.


class Actions(NamedTuple):
    """A is the number of distinct items that a batch's requests went on to choose."""

    request: tf.Tensor  # int32 [A]
    item: tf.Tensor  # int32 [A]
    weight: tf.Tensor  # float [A]: the return, weighed by how recent it is.
    trend: tf.Tensor  # float [A, F]
    position: tf.Tensor  # int32 [A]: the item's newest place in the history, or -1.
    votes: tf.Tensor  # int32 [V, 2]: an action, and the place of a vote for its item.


class Negatives(NamedTuple):
    """M items that stand for the catalogue in every request of the batch."""

    item: tf.Tensor  # int32 [M]
    trend: tf.Tensor  # float [snapshots, M, F]
    snapshot: tf.Tensor  # int32 [N]: which of those each request reads.
    offset: tf.Tensor  # float [N, M]: −log Q, or −∞ where the item is counted elsewhere.


class Batch(NamedTuple):
    inputs: Inputs
    actions: Actions
    negatives: Negatives
    y: tf.Tensor  # float [N, Y]
    y_known: tf.Tensor  # float [N]


class NegativeSampler:
    """Evenly spaced draws along the items' shares, so the popular ones are always in.

    That has far less variance than independent draws, and costs the same for any catalogue.
    """

    def __init__(self, counts: np.ndarray) -> None:
        share = counts[1:] ** 0.75 + 1e-9
        share /= share.sum()
        # A wide catalogue has more near misses, which must be drawn to be told from the hits.
        effective_items = np.exp(stats.entropy(counts))
        self.draws = draws = int(np.clip(effective_items / 3, *_DRAWS))
        self._bounds = tf.constant(np.cumsum(share)[:-1])
        self._log_inclusion = tf.constant(np.log(np.minimum(draws * share, 1)), tf.float32)

    def draw(self, start: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Distinct items in order, and the log of each one's chance. `start` is uniform in [0, 1)."""
        points = (tf.range(self.draws, dtype=tf.float64) + start) / self.draws
        places = tf.unique(tf.searchsorted(self._bounds, points, "right")).y
        return places + 1, tf.gather(self._log_inclusion, places)


class BatchMaker:
    """`recency` float [TICKS] weighs the actions of each tick."""

    def __init__(self, catalog: Catalog, recency: np.ndarray, settings: ModelConfig) -> None:
        self.reader, self.trends = Reader(catalog, settings), Trends(catalog)
        self._recency = tf.constant(recency, tf.float32)
        self._sampler = NegativeSampler(
            catalog.totals(catalog.count_events * recency[catalog.count_tick])
        )
        self._context = [context_field(name) for name in catalog.contexts]
        self._widths = [
            len(names(catalog.event_types)) for names in (features.x_names, features.y_names)
        ]
        self._specs = {
            feature.name: tf.io.FixedLenSequenceFeature(
                [], _DTYPES[feature.type], allow_missing=True
            )
            for feature in features.example_schema(list(catalog.contexts)).feature
        }

    def __call__(self, records: tf.Tensor, boost: tf.Tensor, draws: tf.Tensor) -> Batch:
        """`boost` [B] makes up for examples that were skipped. `draws` [2] are uniform in [0, 1)."""
        example = tf.io.parse_example(records, self._specs)
        asked_at = example[features.MOMENT_TIMES]
        asked = asked_at > 0
        events = self.reader.events(
            example[features.ITEM_IDS], example[features.EVENT_TYPES], example[features.TIMESTAMPS]
        )
        own_tick = tf.searchsorted(self.reader.ticks, tf.boolean_mask(asked_at, asked))
        own_tick = tf.minimum(own_tick, TICKS - 1)
        snapshots, snapshot = _choose_snapshots(
            own_tick, min(_TREND_CELLS // self._sampler.draws, 40), draws[1]
        )
        tick = tf.gather(snapshots, snapshot)

        # A served model meets items that are newer than it is, so training must meet them too.
        row = tf.where(asked)[:, 0]
        is_known = (
            tf.gather(self.trends.first_tick, events.item) < tf.math.segment_max(tick, row)[:, None]
        )
        history = self.reader.history(
            events._replace(item=tf.where(is_known, events.item, UNKNOWN)), asked_at
        )

        def per_request(name: str, *width: int) -> tf.Tensor:
            values = tf.reshape(example[name], [tf.shape(asked)[0], tf.shape(asked)[1], *width])
            return tf.boolean_mask(values, asked)

        context = [per_request(name) for name in self._context]
        inputs = self.reader.inputs(
            history, tick, context, per_request(features.X, self._widths[0])
        )

        is_action = example[features.RETURNS] > 0
        first_request = tf.cumsum(tf.reduce_sum(tf.cast(asked, tf.int32), 1), exclusive=True)
        request = first_request[:, None] + tf.searchsorted(
            tf.where(asked, asked_at, 2**62), events.time
        )
        pairs = tf.cast(request, tf.int64) * 2**32 + tf.cast(events.item, tf.int64)
        pairs, action = tf.unique(tf.boolean_mask(pairs, is_action))
        request, item = tf.cast(pairs // 2**32, tf.int32), tf.cast(pairs % 2**32, tf.int32)
        returns = tf.boolean_mask(example[features.RETURNS] * boost[:, None], is_action)
        recency = tf.gather(self._recency, tf.gather(own_tick, request))
        actions = Actions(
            request=request,
            item=item,
            weight=tf.math.unsorted_segment_sum(returns, action, tf.size(pairs)) * recency,
            trend=self.trends.at(item, tf.gather(tick, request)),
            position=history.last_seen(request, item),
            votes=tf.cast(
                tf.where(tf.gather(inputs.votes.item, request) == item[:, None]), tf.int32
            ),
        )
        negatives, log_inclusion = self._sampler.draw(draws[0])
        offset = tf.where(
            _counted_elsewhere(negatives, history, actions), float("-inf"), -log_inclusion
        )
        return Batch(
            inputs=inputs,
            actions=actions,
            negatives=Negatives(
                negatives, self.trends.at(negatives, snapshots[:, None]), snapshot, offset
            ),
            y=per_request(features.Y, self._widths[1]),
            y_known=tf.cast(per_request(features.Y_KNOWN), tf.float32),
        )


def _choose_snapshots(
    tick: tf.Tensor, count: int, spacing: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """A few ticks at which to read the counts, and for each request the latest that is not after it.

    Requests thus see counts of many ages, as they do between one round and the next.
    """
    size = tf.cast(tf.size(tick), tf.float64)
    places = (tf.range(count, dtype=tf.float64) + spacing - 1) * size / (count - 1)
    chosen = tf.unique(
        tf.gather(tf.sort(tick), tf.cast(tf.clip_by_value(places, 0, size - 1), tf.int32))
    ).y
    return chosen, tf.searchsorted(chosen, tick, "right") - 1


def _counted_elsewhere(negatives: tf.Tensor, history: History, actions: Actions) -> tf.Tensor:
    """bool [N, M]: the request has seen the item, or chose it. Both are in the softmax exactly."""

    def hits(items: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        place = tf.reshape(tf.searchsorted(negatives, tf.reshape(items, [-1])), tf.shape(items))
        where = tf.where(tf.gather(tf.pad(negatives, [[0, 1]]), place) == items)
        return tf.cast(where, tf.int32), tf.gather_nd(place, where)

    key, size = history.events.key, tf.size(negatives)
    where, place = hits(key)
    unseen = tf.fill([tf.shape(key)[0], size], tf.int32.max)
    first = tf.tensor_scatter_nd_min(unseen, tf.stack([where[:, 0], place], 1), where[:, 1])
    is_seen = tf.gather(first, history.row) < history.scored[:, None]
    where, place = hits(actions.item)
    chosen = tf.stack([tf.gather(actions.request, where[:, 0]), place], 1)
    return tf.tensor_scatter_nd_update(is_seen, chosen, tf.ones_like(place, tf.bool))
