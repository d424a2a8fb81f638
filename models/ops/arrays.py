"""Large arrays and lookup tables that have no gradient, in a form that an export can hold."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from scipy.sparse import csr_matrix

from intentrec.schemas.catalog import UNKNOWN


def stored(values: np.ndarray | tf.Tensor | Sequence[str]) -> tf.Variable:
    """Wraps a large array in a variable, to keep it out of the exported graph.

    A constant would be stored in the graph, which is limited to 2 GB. Read the variable with
    `tf.convert_to_tensor` before gathering from it: once a variable has been gathered from
    directly, TensorFlow copies all of it at every later read.
    """
    return tf.Variable(values, trainable=False)


class Lists:
    """Looks up the column indices of a sparse matrix's rows, as tensors.

    Args:
      matrix: the matrix. Only the positions of its entries are kept, not their values.
    """

    def __init__(self, matrix: csr_matrix) -> None:
        self._starts = stored(matrix.indptr.astype(np.int32))
        self._values = stored(matrix.indices.astype(np.int32))

    def __call__(self, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the lists of `rows` [R] concatenated, and the offsets [R + 1] that bound them."""
        starts = tf.convert_to_tensor(self._starts)
        offsets, places = tf.raw_ops.RaggedRange(
            starts=tf.gather(starts, rows), limits=tf.gather(starts, rows + 1), deltas=1
        )
        return tf.gather(tf.convert_to_tensor(self._values), places), offsets

    def pairs(self, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns two flat tensors: each listed value's position in `rows` [R], and the value."""
        values, offsets = self(rows)
        return tf.cast(tf.ragged.row_splits_to_segment_ids(offsets), tf.int32), values


def vocabulary(
    names: Sequence[str] | np.ndarray, kind: tf.DType = tf.string
) -> tf.lookup.StaticHashTable:
    """Returns a table that maps `names[i]` to i + 1, and any other key to UNKNOWN.

    Args:
      names: the distinct keys. There must be at least one.
      kind: the dtype of the keys.
    """
    indices = np.arange(1, len(names) + 1, dtype=np.int32)
    entries = tf.lookup.KeyValueTensorInitializer(tf.constant(names, kind), indices)
    return tf.lookup.StaticHashTable(entries, UNKNOWN)
