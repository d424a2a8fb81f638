"""Weights with named rows, so that a later round can match them to its own vocabulary by name."""

from collections.abc import Sequence
from typing import Self

import tensorflow as tf
import tf_keras as keras

from intentrec.schemas.catalog import Catalog


class Table(keras.layers.Layer):
    """A trainable matrix with one row per name. Calling it gathers rows by index.

    Args:
      names: the name of each row.
      width: the number of columns.
      limit: the weights start in U(−limit, limit).
      sparse: whether a training step updates only the rows that it read.
      name: the layer's name.
    """

    def __init__(
        self,
        names: Sequence[str],
        width: int,
        limit: float,
        sparse: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.sparse = sparse
        # The names are hidden in a function, because Keras would otherwise walk the whole list,
        # perhaps a million names, on every step.
        self._names = lambda: names
        initializer = keras.initializers.RandomUniform(-limit, limit)
        self.rows = self.add_weight("rows", (len(names), width), initializer=initializer)

    @classmethod
    def embedding(
        cls,
        vocabulary: Sequence[str],
        width: int,
        sparse: bool = False,
        name: str | None = None,
        limit: float = 0.03,
    ) -> Self:
        """Returns a table with row 0 for UNKNOWN, then a row for each word of `vocabulary`."""
        return cls(["unknown", *(f"={word}" for word in vocabulary)], width, limit, sparse, name)

    @property
    def names(self) -> Sequence[str]:
        return self._names()

    def call(self, indices: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.rows, indices)


def context_tables(catalog: Catalog, width: int) -> list[Table]:
    """An embedding of `width` for each of the catalogue's context columns."""
    columns = enumerate(catalog.contexts.values())
    return [Table.embedding(values, width, name=f"contexts_{n}") for n, values in columns]
