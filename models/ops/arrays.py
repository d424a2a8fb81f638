"""Large arrays and lookup tables that have no gradient, in a form that an export can hold."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from scipy.sparse import csr_matrix

from intentrec.schemas.catalog import UNKNOWN


def stored(values: np.ndarray | tf.Tensor | Sequence[str]) -> tf.Variable:
    """A large array of an export. As a constant it would go into the graph, which holds 2 GB.

    Read it with `tf.convert_to_tensor` before gathering. A variable that has been gathered from
    directly is copied whole at every later read.
    """
    return tf.Variable(values, trainable=False)


class Lists:
    """A list of indices for each row of a sparse matrix."""

    def __init__(self, matrix: csr_matrix) -> None:
        self._starts = stored(matrix.indptr.astype(np.int32))
        self._values = stored(matrix.indices.astype(np.int32))

    def __call__(self, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The lists of `rows` [R] end to end, and the offsets [R + 1] between them."""
        starts = tf.convert_to_tensor(self._starts)
        offsets, places = tf.raw_ops.RaggedRange(
            starts=tf.gather(starts, rows), limits=tf.gather(starts, rows + 1), deltas=1
        )
        return tf.gather(tf.convert_to_tensor(self._values), places), offsets

    def pairs(self, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """For each value in the lists of `rows` [R]: its row's place in `rows`, and the value."""
        values, offsets = self(rows)
        return tf.cast(tf.ragged.row_splits_to_segment_ids(offsets), tf.int32), values


def vocabulary(
    names: Sequence[str] | np.ndarray, kind: tf.DType = tf.string
) -> tf.lookup.StaticHashTable:
    indices = np.arange(1, len(names) + 1, dtype=np.int32)
    entries = tf.lookup.KeyValueTensorInitializer(tf.constant(names, kind), indices)
    return tf.lookup.StaticHashTable(entries, UNKNOWN)
