"""Co-visitation: what users visited just after and just before the request's last items.

Each recent visit to one of those items proposes the items visited around it. Each such candidate,
a *covisit*, is one more entry in the softmax, so an item's covisits add to its probability.
A source's companions, which are counted over all its visits, are covisits too.
Counting learns a transition from a single occurrence, which an embedding cannot.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from intentrec.models.features.history import History, log_count
from intentrec.models.features.repeats import Repeats
from intentrec.models.ops.arrays import stored
from intentrec.models.ops.indexing import collect, pack, pick, unpack
from intentrec.schemas.catalog import COMPANIONS, LINK_KINDS, NEIGHBOUR_OFFSETS, UNKNOWN, Catalog
from intentrec.schemas.split import TICKS

SOURCES = 5  # Covisits come from this many of the history's newest items, called sources.
VISITS = 16  # This many of the newest visits to each source are read.
OFFSETS = len(NEIGHBOUR_OFFSETS)
COVISITS = SOURCES * (VISITS * OFFSETS + COMPANIONS)


class Covisits(NamedTuple):
    """Each request's co-visited candidates, and the features from which they are scored."""

    item: tf.Tensor  # int32 [N, COVISITS], UNKNOWN where there is no covisit.
    link: tf.Tensor  # int32 [N, SOURCES, VISITS, OFFSETS]: the kind of link, and its offset.
    age: tf.Tensor  # float [N, SOURCES, VISITS]: ticks since the visit, on a log scale.
    counts: tf.Tensor  # float [N, SOURCES, COMPANIONS, 5], as in `Catalog.companion_counts`.
    source: tf.Tensor  # float [N, SOURCES, F]: features of each source item.
    source_item: tf.Tensor  # int32 [N, SOURCES]
    agreement: tf.Tensor  # float [N, COVISITS]: the log of how many covisits name the same item.
    likeness: tf.Tensor  # float [N, SOURCES, rest]: the share of the source's categories it is in.


class Covisitation:
    """Looks up covisits among the catalogue's visits.

    Args:
      catalog: holds the visits, and the items visited around each.
      use_categories: whether to compare the items' categories.
      newest_only: whether to keep only each item's newest VISITS visits. That is enough for
        serving, where every request comes after the catalogue's last visit.
    """

    def __init__(self, catalog: Catalog, use_categories: bool, newest_only: bool = False) -> None:
        item = catalog.visit_item
        keep = np.ones(len(item), bool)
        if newest_only:
            keep[:-VISITS] = item[VISITS:] != item[:-VISITS]

        def table(values: np.ndarray, keep: np.ndarray = keep) -> tf.Tensor:
            """Returns the kept rows after a row of zeros, which stands for no visit."""
            rows = np.insert(values[keep], 0, 0, axis=0)
            return stored(rows) if newest_only else tf.constant(rows)

        self._keys = table(item.astype(np.int64) * TICKS + catalog.visit_tick)
        self._item, self._link = table(catalog.neighbour_item), table(catalog.neighbour_link)
        self._tick = table(catalog.neighbour_tick)
        self._masks = None
        if use_categories and catalog.categories:
            self._masks = (stored if newest_only else tf.constant)(_category_masks(catalog))
        keys = catalog.companion_key
        is_last = np.diff(keys // TICKS, append=-1) != 0
        self._companions = [
            table(values, is_last | (not newest_only))
            for values in (keys, catalog.companion_item, catalog.companion_counts)
        ]

    def covisits(
        self, history: History, repeats: Repeats, is_on: bool, tick: tf.Tensor
    ) -> Covisits:
        """Returns each request's covisits, leaving out the items that it scores as repeats.

        Args:
          history: the histories and their requests.
          repeats: the result of `describe_repeats` for `history`.
          is_on: if false, no request has any.
          tick: int32 [N]. A request reads only the visits from before its tick.
        """
        is_source = repeats.is_latest & ((repeats.opinion > 0) & is_on)[:, None]
        places = tf.where(is_source, repeats.judged_at[:, None] + 1, 0)
        places = tf.pad(collect(places, history.asked), [[0, 0], [0, SOURCES]])
        places = tf.math.top_k(places, SOURCES).values
        place = tf.maximum(places - 1, 0)
        source = tf.where(
            places > 0, pick(history.events.item, history.row[:, None], place), UNKNOWN
        )

        start = tf.cast(source, tf.int64) * TICKS
        now = start + tf.cast(tick, tf.int64)[:, None]
        all_keys, items, links, ticks = map(
            tf.convert_to_tensor, (self._keys, self._item, self._link, self._tick)
        )
        stop = tf.reshape(tf.searchsorted(all_keys, tf.reshape(now, [-1])), [-1, SOURCES])
        rows = tf.maximum(stop[..., None] - 1 - tf.range(VISITS), 0)
        keys = tf.gather(all_keys, rows)
        is_real = (keys >= start[..., None]) & (rows > 0)
        rows = tf.where(is_real, rows, 0)
        is_past = tf.gather(ticks, rows) < tf.cast(tick, tf.int16)[:, None, None, None]
        item = tf.where(is_past, tf.gather(items, rows), UNKNOWN)
        companions, counts = self._companions_of(start, now)
        item = tf.concat([tf.reshape(item, [-1, SOURCES, VISITS * OFFSETS]), companions], 2)
        likeness, item = self._likeness(source, item), tf.reshape(item, [-1, COVISITS])
        pairs = pack(tf.range(tf.size(tick))[:, None], item)
        pairs, group, count = tf.unique_with_counts(tf.reshape(pairs, [-1]))
        is_seen = history.last_seen(*unpack(pairs)) >= 0
        count = tf.gather(tf.where(is_seen, 0, count), tf.reshape(group, [-1, COVISITS]))

        def at_source(values: tf.Tensor) -> tf.Tensor:
            return tf.gather(collect(values, history.asked), place, batch_dims=1)

        age = tf.where(is_real, log_count(now[..., None] - keys), 0.0)
        visits = tf.reduce_sum(tf.cast(is_real, tf.int32), 2)
        described = [
            at_source(repeats.seconds_ago),
            at_source(repeats.moments_ago),
            log_count(visits),
            age[..., 0],
            tf.reduce_max(age, 2),
        ]
        rank = tf.eye(SOURCES, batch_shape=[tf.size(tick)])
        return Covisits(
            item=tf.where(count > 0, item, UNKNOWN),
            agreement=tf.math.log(tf.cast(tf.maximum(count, 1), tf.float32)),
            link=tf.cast(tf.gather(links, rows), tf.int32) + LINK_KINDS * tf.range(OFFSETS),
            likeness=likeness,
            age=age,
            counts=counts,
            source_item=source,
            source=tf.concat([tf.stack(described, 2), rank], 2),
        )

    def around(self, item: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the items [B, M] that were ever visited around each `item` [B], with weights.

        An item can be listed several times, and its weights then add up to about its count.
        """
        start = tf.cast(item, tf.int64)[:, None] * TICKS
        keys, items = map(tf.convert_to_tensor, (self._keys, self._item))
        rows = tf.maximum(
            tf.searchsorted(keys, start[:, 0] + TICKS)[:, None] - 1 - tf.range(VISITS), 0
        )
        newest = tf.gather(items, tf.where(tf.gather(keys, rows) >= start, rows, 0))
        newest = tf.reshape(newest, [-1, VISITS * OFFSETS])
        companions, counts = self._companions_of(start, start + TICKS)
        weights = [tf.fill(tf.shape(newest), 0.5), tf.math.expm1(counts[:, 0, :, 0])]
        return tf.concat([newest, companions[:, 0]], 1), tf.concat(weights, 1)

    def _likeness(self, source: tf.Tensor, item: tf.Tensor) -> tf.Tensor:
        if self._masks is None:
            return tf.fill(tf.shape(source), 0.5)[..., None]
        masks = tf.convert_to_tensor(self._masks)
        own = tf.gather(masks, source)[..., None]
        shared, size = (
            tf.cast(tf.raw_ops.PopulationCount(x=bits), tf.float32)
            for bits in (tf.bitwise.bitwise_and(tf.gather(masks, item), own), own)
        )
        return shared / tf.maximum(size, 1)

    def _companions_of(self, start: tf.Tensor, now: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The items and counts of the last list with a key from `start` and before `now`."""
        keys, items, counts = map(tf.convert_to_tensor, self._companions)
        stop = tf.reshape(tf.searchsorted(keys, tf.reshape(now, [-1])), [-1, now.shape[1]])
        row = tf.maximum(stop - 1, 0)
        row = tf.where(tf.gather(keys, row) >= start, row, 0)
        return tf.gather(items, row), tf.cast(tf.gather(counts, row), tf.float32)


def _category_masks(catalog: Catalog) -> np.ndarray:
    """int64 [item indices], with a bit for each category. A few chance matches do little harm."""
    item, category = catalog.category_matrix().nonzero()
    bit = np.argsort(np.argsort(-np.bincount(category), kind="stable")) % 63
    masks = np.zeros(len(catalog.items) + 1, np.int64)
    np.bitwise_or.at(masks, item, 1 << bit[category])
    return masks
