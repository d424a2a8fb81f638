"""Moves values between the layouts of a batch: by history, by request, and flat."""

import tensorflow as tf


def earlier(values: tf.Tensor, places: int = 1, filler: int = 0) -> tf.Tensor:
    """Shifts `values` [B, T] right by `places` columns, filling the left with `filler`."""
    return tf.pad(values, [[0, 0], [places, 0]], constant_values=filler)[:, :-places]


def pack(high: tf.Tensor, low: tf.Tensor) -> tf.Tensor:
    """Packs two indices, which broadcast, into one int64, so that one op can compare pairs."""
    return tf.cast(high, tf.int64) * 2**32 + tf.cast(low, tf.int64)


def unpack(pairs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the int32 `high` and `low` indices that `pack` combined."""
    return tf.cast(pairs // 2**32, tf.int32), tf.cast(pairs % 2**32, tf.int32)


def pick(values: tf.Tensor, row: tf.Tensor, column: tf.Tensor) -> tf.Tensor:
    """values[row, column] for values [B, T, ...]. `row` and `column` broadcast."""
    shape = tf.shape(values)
    flat = tf.reshape(values, [shape[0] * shape[1], *values.shape[2:]])
    return tf.gather(flat, row * shape[1] + column)


def spread(values: tf.Tensor, asked: tf.Tensor) -> tf.Tensor:
    """Lays out per-request values by history.

    Args:
      values: [N, ...], one row for each request.
      asked: bool [B, Q], true at the N places that hold a request.

    Returns:
      [B, Q, ...], with zeros where there is no request.
    """
    places = tf.where(asked)
    shape = tf.concat([tf.shape(asked, tf.int64), tf.shape(values, tf.int64)[1:]], 0)
    return tf.ensure_shape(tf.scatter_nd(places, values, shape), [None, None, *values.shape[1:]])


def collect(values: tf.Tensor, asked: tf.Tensor) -> tf.Tensor:
    """Returns [N, ...]: `values` [B, Q, ...] where `asked` [B, Q] is true. It inverts `spread`."""
    return tf.gather_nd(values, tf.where(asked))
