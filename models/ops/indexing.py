"""Moves values between the layouts of a batch: by history, by request, and flat."""

import tensorflow as tf


def earlier(values: tf.Tensor, places: int = 1, filler: int = 0) -> tf.Tensor:
    """Each column's value `places` to its left."""
    return tf.pad(values, [[0, 0], [places, 0]], constant_values=filler)[:, :-places]


def pack(high: tf.Tensor, low: tf.Tensor) -> tf.Tensor:
    """Two indices as one int64, so that pairs can be told apart in one pass. They broadcast."""
    return tf.cast(high, tf.int64) * 2**32 + tf.cast(low, tf.int64)


def unpack(pairs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.cast(pairs // 2**32, tf.int32), tf.cast(pairs % 2**32, tf.int32)


def pick(values: tf.Tensor, row: tf.Tensor, column: tf.Tensor) -> tf.Tensor:
    """values[row, column] for values [B, T, ...]. `row` and `column` broadcast."""
    shape = tf.shape(values)
    flat = tf.reshape(values, [shape[0] * shape[1], *values.shape[2:]])
    return tf.gather(flat, row * shape[1] + column)


def spread(values: tf.Tensor, asked: tf.Tensor) -> tf.Tensor:
    """Lays requests' values [N, ...] out by history, as [B, Q, ...], with zeros between."""
    places = tf.where(asked)
    shape = tf.concat([tf.shape(asked, tf.int64), tf.shape(values, tf.int64)[1:]], 0)
    return tf.ensure_shape(tf.scatter_nd(places, values, shape), [None, None, *values.shape[1:]])


def collect(values: tf.Tensor, asked: tf.Tensor) -> tf.Tensor:
    """The inverse of `spread`."""
    return tf.gather_nd(values, tf.where(asked))
