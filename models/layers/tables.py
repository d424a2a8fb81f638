"""Weights whose rows have names, so that they can follow those names into a later vocabulary."""

from collections.abc import Sequence
from typing import Self

import tensorflow as tf
import tf_keras as keras

from intentrec.schemas.catalog import Catalog


class Table(keras.layers.Layer):
    """A matrix with one row per name. A step updates only the rows it read, if `sparse`."""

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
        self._names = lambda: names  # Keras would walk a list of a million names on every step.
        initializer = keras.initializers.RandomUniform(-limit, limit)
        self.rows = self.add_weight("rows", (len(names), width), initializer=initializer)

    @classmethod
    def embedding(
        cls, vocabulary: Sequence[str], width: int, sparse: bool = False, name: str | None = None
    ) -> Self:
        """Has a first row for the unknown."""
        return cls(["unknown", *(f"={word}" for word in vocabulary)], width, 0.03, sparse, name)

    @property
    def names(self) -> Sequence[str]:
        return self._names()

    def call(self, indices: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.rows, indices)


def context_tables(catalog: Catalog, width: int) -> list[Table]:
    """An embedding of `width` for each of the catalogue's context columns."""
    columns = enumerate(catalog.contexts.values())
    return [Table.embedding(values, width, name=f"contexts_{n}") for n, values in columns]
