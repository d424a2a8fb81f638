"""x and y: what a user did just before a request, and what they do just after it.

Beam runs this code on a shard of users and the serving graph runs it on a request, so training and
serving cannot disagree. The columns are those of `schemas.features.x_names` and `y_names`, each as
log(1 + value).
"""

import tensorflow as tf

from intentrec.models.ops.indexing import pack
from intentrec.schemas.config import BehaviourConfig
from intentrec.schemas.events import DAY_MS, MINUTE_MS, TIME_SPAN

NEW_AFTER_MS = DAY_MS  # An item is new to a user who has not touched it for this long.


def _shifted(values: tf.Tensor, first: int) -> tf.Tensor:
    return tf.concat([tf.constant([first], values.dtype), values], 0)[:-1]


def _totals(values: tf.Tensor) -> tf.Tensor:
    """Row i is the sum of the first i rows."""
    padding = [[1, 0]] + [[0, 0]] * (len(values.shape) - 1)
    return tf.pad(tf.cumsum(tf.cast(values, tf.int32)), padding)


class Activity:
    """Counts events in windows of time.

    Args:
      user: int64 [E], each event's user index. Events are sorted by user and then by time.
      time: int64 [E], in milliseconds.
      item: int32 [E], equal for equal items, and -1 for an event with no item.
      kind: int32 [E], the event type's index from 1 to `types`, or 0 for any other type.
      types: the number of known event types.
      settings: gives the length of a window, and of the pause that ends a session.
    """

    def __init__(
        self,
        user: tf.Tensor,
        time: tf.Tensor,
        item: tf.Tensor,
        kind: tf.Tensor,
        types: int,
        settings: BehaviourConfig,
    ) -> None:
        self.window = round(settings.window_minutes * MINUTE_MS)
        self._gap = round(settings.session_gap_minutes * MINUTE_MS)
        self._clock = user * TIME_SPAN + time
        self._types = types
        self._clock_before = tf.concat([tf.constant([-TIME_SPAN], tf.int64), self._clock], 0)
        pause = self._clock - _shifted(self._clock, -TIME_SPAN)
        self._starts_session = (pause > self._gap) | (user != _shifted(user, -1))

        # Distinct items are counted with two running totals. A user's events on one item form a run
        # while each is less than a window after the last. The runs that began before a window's
        # end, less those that ended before its start, are the distinct items in it.
        pair = pack(user, item + 1)
        order = tf.argsort(tf.unique(pair).idx, stable=True)
        back = tf.math.invert_permutation(order)
        pair, clock = tf.gather(pair, order), tf.gather(self._clock, order)
        has_item = tf.gather(item, order) >= 0
        is_repeat = has_item & (pair == _shifted(pair, -1))
        since = clock - _shifted(clock, 0)
        closes = is_repeat & (since < self.window)
        opens = tf.concat([closes, [False]], 0)[1:]
        is_new = has_item & ~(is_repeat & (since <= NEW_AFTER_MS))
        entering, leaving, is_new = (
            tf.gather(flags, back) for flags in (has_item & ~closes, has_item & ~opens, is_new)
        )
        self._at_stop = _totals(tf.stack([entering, is_new, pause > 0], 1))
        self._at_start = _totals(tf.stack([leaving, is_new, pause > 0], 1))
        # With the events sorted by type and then by position, a binary search counts each type. A
        # running total per type would take memory in proportion to events × types.
        size = tf.size(kind, tf.int64)
        self._by_kind = tf.sort(tf.cast(kind, tf.int64) * (size + 1) + tf.range(size))
        self._kind_offsets = tf.range(types + 1, dtype=tf.int64) * (size + 1)

    def past(self, user: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
        """Computes x: the counts in [time − window, time), followed by the state of the session.

        Args:
          user: int64 [N], each request's user index.
          time: int64 [N], each request's time in milliseconds.

        Returns:
          float [N, X].
        """
        now = user * TIME_SPAN + time
        stop = tf.searchsorted(self._clock, now)
        session = tf.gather(_totals(self._starts_session), stop)
        first_of_session = tf.cast(tf.where(self._starts_session)[:, 0], tf.int32)
        start = tf.gather(tf.pad(first_of_session, [[1, 0]]), session)
        clock = self._clock_before
        idle = now - tf.gather(clock, stop)
        is_open = (idle <= self._gap) & (idle < time)
        began = tf.gather(clock, tf.minimum(start + 1, stop))
        measures = [
            tf.cast(tf.where(is_open, stop - start, 0), tf.float32),
            tf.cast(tf.where(is_open, now - began, 0), tf.float32) / 1000,
            tf.cast(tf.where(is_open, idle, self._gap), tf.float32) / 1000,
        ]
        counts = self._counts(user * TIME_SPAN + tf.maximum(time - self.window, 0), now)
        return tf.math.log1p(tf.concat([counts, tf.stack(measures, 1)], 1))

    def future(self, user: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
        """Returns y, float [N, Y]: the counts in [time, time + window). Arguments as in `past`."""
        now = user * TIME_SPAN + time
        return tf.math.log1p(self._counts(now, now + self.window))

    def _counts(self, since: tf.Tensor, until: tf.Tensor) -> tf.Tensor:
        start, stop = tf.searchsorted(self._clock, since), tf.searchsorted(self._clock, until)

        def of_each_type(position: tf.Tensor) -> tf.Tensor:
            keys = self._kind_offsets[:, None] + tf.cast(position, tf.int64)
            found = tf.searchsorted(self._by_kind, tf.reshape(keys, [-1]))
            return tf.transpose(tf.reshape(found, [self._types + 1, -1]))

        by_type = tf.cast(of_each_type(stop) - of_each_type(start), tf.float32)
        others = tf.gather(self._at_stop, stop) - tf.gather(self._at_start, start)
        others, clock = tf.cast(others, tf.float32), self._clock_before
        # Counts say how much a user does. Their intent shows more in the mix and in the pace.
        moments = others[:, -1:]
        span = tf.gather(clock, stop) - tf.gather(clock, tf.minimum(start + 1, stop))
        pause = tf.cast(span[:, None], tf.float32) / 1000 / tf.maximum(moments - 1, 1)
        return tf.concat([by_type, others, by_type / tf.maximum(moments, 1), pause], 1)
