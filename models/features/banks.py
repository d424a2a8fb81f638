"""The key-array memory banks of Zhu et al. (equation 7), as flat lists instead of padded arrays.

An *entry* is one item in one category of one request, and a *slot* is one such category. E counts
a batch's entries, and P the most categories that one history has.
"""

from typing import NamedTuple, Self

import tensorflow as tf

from intentrec.models.features.category_index import CategoryIndex
from intentrec.models.features.history import History
from intentrec.models.ops.groups import Groups
from intentrec.models.ops.indexing import collect, earlier, pack, spread, unpack
from intentrec.schemas.catalog import UNKNOWN


class Banks(NamedTuple):
    """The items in each request's long-term and short-term banks.

    An item is marked only at its newest event that the request has seen, and can be in both banks.
    """

    item: tf.Tensor  # int32 [B, T]
    asked: tf.Tensor  # bool [B, Q]
    in_long: tf.Tensor  # bool [B, Q, T]: the item was visited before the newest session.
    in_short: tf.Tensor  # bool [B, Q, T]: the item was visited in the newest session.


def session_starts(history: History, gap_ms: int) -> tf.Tensor:
    """Finds where the newest session that each request has seen begins.

    Args:
      history: the histories and their requests.
      gap_ms: a pause longer than this many milliseconds starts a new session.

    Returns:
      int32 [B, Q]: the position of that session's first event.
    """
    time = history.events.time
    session = tf.cumsum(tf.cast(time - earlier(time) > gap_ms, tf.int32), 1)
    newest = tf.gather(session, tf.maximum(history.seen_by_row - 1, 0), batch_dims=1)
    return tf.searchsorted(session, newest)


def fill_banks(history: History, is_latest: tf.Tensor, gap_ms: int) -> Banks:
    """Sorts the known items that each request has seen into its two banks.

    Args:
      history: the histories and their requests.
      is_latest: bool [B, Q, T], from `Repeats`. It excludes events at or after a request's time.
      gap_ms: a pause longer than this many milliseconds starts a new session.
    """
    item, start = history.events.item, session_starts(history, gap_ms)[:, :, None]
    is_held = is_latest & (item != UNKNOWN)[:, None]
    first = Groups.of(item).first_place()[:, None]
    return Banks(
        item, history.asked, is_held & (first < start), is_held & (history.position >= start)
    )


class Entries(NamedTuple):
    """The entries of a batch's banks, as flat lists of indices."""

    cell: tf.Tensor  # int32 [E]: its place in the flattened [B, Q, T].
    event: tf.Tensor  # int32 [E]: its place in the flattened [B, T].
    slot: tf.Tensor  # int32 [E]: its place in the flattened [N, P].
    categories: tf.Tensor  # int32 [B, P]: the category of each of a history's slots.
    banks: Banks

    @classmethod
    def of(cls, banks: Banks, category_index: CategoryIndex) -> Self:
        """Makes one entry per item in `banks` and category that it has in `category_index`."""
        rows, length = tf.shape(banks.item)[0], tf.shape(banks.item)[1]
        event, category = category_index.of_item.pairs(tf.reshape(banks.item, [-1]))
        # Each history numbers its own categories from 0, so it needs no slots for the rest.
        distinct, number = tf.unique(pack(event // length, category))
        row, category = unpack(distinct)
        local = tf.range(tf.size(row)) - tf.searchsorted(row, row)
        width = tf.maximum(tf.reduce_max(local), 0) + 1
        categories = tf.scatter_nd(tf.stack([row, local], 1), category, [rows, width])

        starts = tf.searchsorted(event, tf.range(rows * length + 1))
        held = tf.cast(tf.where(collect(banks.in_long | banks.in_short, banks.asked)), tf.int32)
        asked = tf.cast(tf.where(tf.reshape(banks.asked, [-1]))[:, 0], tf.int32)
        own = tf.gather(asked // tf.shape(banks.asked)[1], held[:, 0]) * length + held[:, 1]
        pairs = tf.ragged.range(tf.gather(starts, own), tf.gather(starts, own + 1))
        request, position = tf.unstack(tf.gather(held, pairs.value_rowids()), 2, 1)
        return cls(
            cell=tf.gather(asked, request) * length + position,
            event=tf.gather(event, pairs.values),
            slot=request * width + tf.gather(tf.gather(local, number), pairs.values),
            categories=categories,
            banks=banks,
        )

    @property
    def slots(self) -> tf.Tensor:
        return tf.math.count_nonzero(self.banks.asked, dtype=tf.int32) * self.width

    @property
    def width(self) -> tf.Tensor:
        return tf.shape(self.categories)[1]

    def at(self, values: tf.Tensor) -> tf.Tensor:
        """Returns [E]: the value at each entry's cell of `values` [B, Q, T]."""
        return tf.gather(tf.reshape(values, [-1]), self.cell)

    def dot(self, query: tf.Tensor, items: tf.Tensor) -> tf.Tensor:
        """Returns [E]: each entry's row of `query` [N, D] dotted with its `items` [B, T, D] row."""
        return self.at(tf.matmul(spread(query, self.banks.asked), items, transpose_b=True))

    def mix(self, weights: tf.Tensor, items: tf.Tensor) -> tf.Tensor:
        """Returns [N, D]: each request's sum of `items` [B, T, D], weighted by `weights` [E]."""
        shape = tf.shape(self.banks.in_long)
        cells = tf.math.unsorted_segment_sum(weights, self.cell, tf.reduce_prod(shape))
        return collect(tf.reshape(cells, [shape[0], shape[1], shape[2]]) @ items, self.banks.asked)
