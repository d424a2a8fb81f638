"""Histories and the requests on them, as tensors of indices.

Shapes throughout the package: B histories of T events, N requests, at most Q of them on one
history, and vectors of width D. Training makes a request at every moment of a sequence, while
serving makes one request per history.
"""

from typing import NamedTuple

import tensorflow as tf

from intentrec.models.ops.indexing import collect
from intentrec.schemas.events import TIME_SPAN
from intentrec.schemas.history import protected

NO_ITEM = -1
NEVER = TIME_SPAN - 1  # Padding has this time, so that it comes after every request.


class Events(NamedTuple):
    """The events of B histories. Each field is [B, T], oldest first, with padding on the right."""

    item: tf.Tensor  # The catalogue's index, which may be UNKNOWN.
    key: tf.Tensor  # Like `item`, but tells unknown items apart, and is NO_ITEM for none.
    kind: tf.Tensor  # The event type's index.
    time: tf.Tensor  # int64, in milliseconds.
    sign: tf.Tensor  # 1 for the user's own event, 0 for an impression and -1 for a dislike.


def log_seconds(millis: tf.Tensor) -> tf.Tensor:
    """Puts milliseconds on a log scale where a second is about 0.1, a day 2.3 and a year 3.5."""
    return tf.math.log1p(tf.cast(tf.maximum(millis, 0), tf.float32) / 1000) / 5


def log_count(count: tf.Tensor) -> tf.Tensor:
    """Returns log(1 + count) / 2 as a float, treating a negative count as 0."""
    return tf.math.log1p(tf.cast(tf.maximum(count, 0), tf.float32)) / 2


def phase(time: tf.Tensor, period: int) -> list[tf.Tensor]:
    """Returns the sine and cosine of where `time` falls in `period`. Both are in milliseconds."""
    angle = tf.cast(time % period, tf.float32) * (6.283185307179586 / period)
    return [tf.sin(angle), tf.cos(angle)]


def window(events: Events, width: int) -> tf.Tensor:
    """int32 [B, at most `width`]: the places of the events that `schemas.history.Window` keeps."""
    is_real, size = events.time < NEVER, tf.shape(events.time)[1]
    own = tf.cast(is_real & (events.sign != 0), tf.int32)
    is_protected = tf.cumsum(own, 1, reverse=True) <= protected(width)
    priority = tf.where(is_real, tf.range(size) + tf.where(is_protected, own * size, 0), -1)
    return tf.sort(tf.math.top_k(priority, tf.minimum(size, width), sorted=False).indices)


class History:
    """What each request has seen of its history: the events strictly before its time.

    Args:
      events: the histories, with T at least 1.
      asked_at: int64 [B, Q], each history's request times in milliseconds, in order, then zeros.
      scores_repeats: if false, the history's items are scored like any other catalogue items.
    """

    def __init__(self, events: Events, asked_at: tf.Tensor, scores_repeats: bool = True) -> None:
        self.asked_at, self.asked = asked_at, asked_at > 0
        self.row = tf.cast(tf.where(self.asked)[:, 0], tf.int32)
        self.time = collect(asked_at, self.asked)
        self.seen_by_row = tf.searchsorted(events.time, asked_at)
        self.seen = collect(self.seen_by_row, self.asked)
        self.scored = self.seen * int(scores_repeats)

        width = tf.maximum(tf.reduce_max(self.seen_by_row), 1)
        self.events = events = Events(*(values[:, :width] for values in events))
        self.position = tf.range(width)
        # Only a moment in which the user did something counts, so impressions age nothing.
        own_before = tf.pad(tf.cumsum(tf.abs(events.sign), 1), [[0, 0], [1, 0]])
        start, stop = (
            tf.searchsorted(events.time, events.time, side) for side in ("left", "right")
        )
        before, after = (tf.gather(own_before, places, batch_dims=1) for places in (start, stop))
        self.is_active = after > before
        is_new_moment = tf.cast(self.is_active & (start == self.position), tf.int32)
        self.moment = tf.cumsum(is_new_moment, 1)  # Moments are numbered from 1.
        self.moments_seen_by_row = tf.gather(
            tf.pad(self.moment, [[0, 0], [1, 0]]), self.seen_by_row, batch_dims=1
        )
        self.moments_seen = collect(self.moments_seen_by_row, self.asked)

        # This ordering puts each item's events together, oldest first.
        self.by_key = tf.argsort(events.key, stable=True)
        self._width = tf.cast(width, tf.int64) + 1
        rows = tf.range(tf.shape(events.key)[0])[:, None]
        key = tf.gather(events.key, self.by_key, batch_dims=1)
        index = self._group(rows, key) * self._width + tf.cast(self.by_key, tf.int64)
        self._index = tf.concat([tf.constant([-1], tf.int64), tf.reshape(index, [-1])], 0)

    def last_seen(self, request: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        """Finds the newest event on an item among those that a request scores as repeats.

        Args:
          request: int32, indices among the N requests.
          key: int32, item keys as in `Events.key`. It broadcasts with `request`.

        Returns:
          int32: the event's position in the history, or -1 if there is none.
        """
        return self._last_among(self.scored, request, key)

    def has_seen(self, request: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        """Returns whether `request` has seen an event on `key`, even if repeats are not scored."""
        return self._last_among(self.seen, request, key) >= 0

    def _last_among(self, counts: tf.Tensor, request: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        start = self._group(tf.gather(self.row, request), key) * self._width
        stop = start + tf.cast(tf.gather(counts, request), tf.int64)
        after = tf.reshape(tf.searchsorted(self._index, tf.reshape(stop, [-1])), tf.shape(stop))
        return tf.cast(tf.maximum(tf.gather(self._index, after - 1) - start, -1), tf.int32)

    @staticmethod
    def _group(row: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        return tf.cast(row, tf.int64) * 2**30 + tf.cast(key + 1, tf.int64)
