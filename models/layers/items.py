"""v_a: an item's vector, shared between the history and the softmax."""

import tensorflow as tf
import tf_keras as keras

from intentrec.models.layers.tables import Table
from intentrec.schemas.catalog import Catalog


class ItemVectors(keras.layers.Layer):
    """Sums an item's id embedding, its categories' embeddings and a map of any supplied vector.

    Args:
      catalog: the items, their categories, and any vectors from the items table.
      width: D, the width of the result.
      use_categories: whether to add the categories' embeddings.
      name: the layer's name.
    """

    def __init__(
        self, catalog: Catalog, width: int, use_categories: bool, name: str | None = None
    ) -> None:
        super().__init__(name=name)
        self.ids = Table.embedding(catalog.items, width, sparse=True, name="ids")
        self.categories = self._map = None
        if catalog.vectors.size:
            columns = catalog.vectors.shape[1]
            self._given = tf.constant(catalog.vectors)
            self._map = Table(
                [f"{n} of {columns}" for n in range(columns)], width, 0.03, name="map"
            )
        if use_categories and catalog.categories:
            self.categories = Table.embedding(
                catalog.categories, width, sparse=True, name="categories"
            )
            self._starts = tf.constant(catalog.category_starts)
            self._indices = tf.constant(catalog.category_indices)

    def call(self, items: tf.Tensor) -> tf.Tensor:
        """Returns the vectors, float [U, D], of the item indices `items`, int32 [U]."""
        vectors = self.ids(items)
        if self._map is not None:
            vectors += tf.gather(self._given, items) @ self._map.rows
        if self.categories is None:
            return vectors
        places = tf.ragged.range(tf.gather(self._starts, items), tf.gather(self._starts, items + 1))
        distinct, position = tf.unique(tf.gather(self._indices, places.values))
        return vectors + tf.sparse.segment_sqrt_n(
            self.categories(distinct), position, places.value_rowids(), num_segments=tf.size(items)
        )

    def look_up(self, *groups: tf.Tensor) -> list[tf.Tensor]:
        """Returns vectors [..., D] for each tensor of item indices, computing each item's once."""
        distinct, position = tf.unique(tf.concat([tf.reshape(group, [-1]) for group in groups], 0))
        vectors = self(distinct)
        positions = tf.split(
            position, tf.stack([tf.size(group) for group in groups]), num=len(groups)
        )
        return [
            tf.gather(vectors, tf.reshape(places, tf.shape(group)))
            for places, group in zip(positions, groups, strict=True)
        ]
