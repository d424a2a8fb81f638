"""The paper's analysis of the latent space: which moments have a large KL term."""

from collections.abc import Collection, Sequence

import tensorflow as tf

from intentrec.schemas.features import y_names

COMPARISONS = {
    "items": ("new item", "old item"),
    "topics": ("new topic", "old topic"),
    "searches": ("search changed", "search unchanged"),
}
KINDS = [kind for pair in COMPARISONS.values() for kind in pair]


class MomentKinds:
    """Sorts moments into KINDS.

    Args:
      event_types: the catalogue's event types.
      searches: the event types that are searches, in lower case.
    """

    def __init__(self, event_types: Sequence[str], searches: Collection[str]) -> None:
        columns = y_names(event_types)  # x begins with the same columns as y.
        self._searches = [
            columns.index(f"events:{name}") for name in event_types if name.casefold() in searches
        ]

    def __call__(
        self, new_item: tf.Tensor, new_topic: tf.Tensor, x: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        """Returns float [N, KINDS], which is 1 where a moment is of that kind.

        Args:
          new_item: int64 [N], 1 for a new item, 0 for an old one and -1 for neither.
          new_topic: int64 [N], the same flag for topics.
          x: float [N, X], the behaviour before each moment.
          y: float [N, Y], the behaviour from each moment on.
        """
        changed = -tf.ones_like(new_item)
        if self._searches:
            before, after = (
                tf.reduce_max(tf.gather(counts, self._searches, axis=1), 1) > 0 for counts in (x, y)
            )
            changed = tf.cast(before != after, tf.int64)
        flags = tf.stack([new_item, new_topic, changed], 1)
        return tf.reshape(tf.one_hot(1 - flags, 2), [-1, len(KINDS)])
