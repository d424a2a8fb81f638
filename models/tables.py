"""Weights whose rows have names, so that they can follow those names into a later vocabulary."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import tensorflow as tf
import tf_keras as keras
from scipy.sparse import csr_matrix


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


class Table(keras.layers.Layer):
    """A matrix with one row per name. A step updates only the rows it read, if `sparse`."""

    def __init__(
        self, names: Sequence[str], width: int, limit: float, sparse: bool = False
    ) -> None:
        super().__init__()
        self.sparse = sparse
        self._names = lambda: names  # Keras would walk a list of a million names on every step.
        initializer = keras.initializers.RandomUniform(-limit, limit)
        self.rows = self.add_weight("rows", (len(names), width), initializer=initializer)

    @classmethod
    def embedding(cls, vocabulary: Sequence[str], width: int, sparse: bool = False) -> Self:
        """Has a first row for the unknown."""
        return cls(["unknown", *(f"={name}" for name in vocabulary)], width, 0.03, sparse)

    @property
    def names(self) -> Sequence[str]:
        return self._names()

    def call(self, indices: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.rows, indices)
