"""Computes the features that `schemas.numeric` lists. Each is float [N], and of about unit size."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from intentrec.models.features.history import History, log_count, log_seconds
from intentrec.models.ops.indexing import pick
from intentrec.schemas.numeric import Source


class Requests(NamedTuple):
    """Everything that a feature may read. Training and serving fill it in the same way."""

    history: History
    counted_at: tf.Tensor  # int64 [N]: the time of the newest counts that a request may use.
    context: dict[str, tf.Tensor]  # string [N], by column.


def _idle_time(requests: Requests) -> tf.Tensor:
    history = requests.history
    newest = pick(history.events.time, history.row, tf.maximum(history.seen - 1, 0))
    return tf.where(history.seen > 0, log_seconds(history.time - newest), 0.0)


FROM_HISTORY: dict[str, Callable[[Requests], tf.Tensor]] = {
    "has_history": lambda requests: tf.cast(requests.history.seen > 0, tf.float32),
    "idle_time": _idle_time,
    "events": lambda requests: log_count(requests.history.seen),
    "moments": lambda requests: log_count(requests.history.moments_seen),
    "age_of_counts": lambda requests: log_seconds(requests.history.time - requests.counted_at),
}


def _from_column(requests: Requests, name: str) -> tf.Tensor:
    """Reads a context column on a signed log scale, giving 0 if it is missing or not a number."""
    text = requests.context.get(name, tf.fill(tf.shape(requests.counted_at), ""))
    is_number = tf.strings.regex_full_match(text, r"-?\d{1,20}(\.\d{1,20})?([eE][+-]?0?\d)?")
    value = tf.strings.to_number(tf.where(is_number, text, "0"))
    return tf.sign(value) * tf.math.log1p(tf.abs(value)) / 2


def numeric_features(requests: Requests, spec: dict[str, Source]) -> tf.Tensor:
    """Returns float [N, F], with a column for each feature of `spec`."""
    columns = [
        FROM_HISTORY[name](requests) if source == "history" else _from_column(requests, name)
        for name, source in spec.items()
    ]
    return tf.stack(columns, 1)
