"""v_a: an item's vector, shared between the history and the softmax."""

import numpy as np
import tensorflow as tf
import tf_keras as keras

from intentrec.models.layers.tables import Table
from intentrec.schemas.catalog import Catalog

# Where items come from a table, training hides this share of the ids, so that the rest must do.
_HIDDEN_IDS = 0.3
_SKETCH_WIDTH = 160


class ItemVectors(keras.layers.Layer):
    """Sums the embeddings of an item's id, categories and attributes, and a map of its vector.

    Args:
      catalog: the items, their categories, and any vectors from the items table.
      width: D, the width of the result.
      use_categories: whether to add the categories' embeddings.
      name: the layer's name.
      is_sketched: whether, if the items have attributes, `sketch_width` fixed dimensions follow.
        Their products approximate the TF-IDF similarity, which needs no learning and so holds for
        rare words too.
    """

    def __init__(
        self,
        catalog: Catalog,
        width: int,
        use_categories: bool,
        name: str | None = None,
        is_sketched: bool = False,
    ) -> None:
        super().__init__(name=name)
        self.ids = Table.embedding(catalog.items, width, sparse=True, name="ids")
        self.categories = self.attributes = self._map = None
        # Nothing teaches an id that has no events, but for how seldom it is chosen.
        is_new = catalog.is_listed & (catalog.totals(catalog.count_events) == 0)
        self._has_id = tf.constant(~is_new, tf.float32) if is_new.any() else None
        self._hidden_share = _HIDDEN_IDS if catalog.is_listed.any() else 0
        self.sketch_width = _SKETCH_WIDTH if is_sketched and catalog.attributes else 0
        if catalog.attributes:
            shape = len(catalog.attributes) + 1, self.sketch_width
            signs = np.random.default_rng(0).choice([-1, 1], shape) / np.sqrt(_SKETCH_WIDTH)
            self._sketches = tf.constant(signs, tf.float32)
            self.attributes = Table.embedding(
                catalog.attributes, width, sparse=True, name="attributes"
            )
            self._attribute_starts = tf.constant(catalog.attribute_starts)
            self._attribute_indices = tf.constant(catalog.attribute_indices)
            self._attribute_weights = tf.constant(catalog.attribute_weights)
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

    def call(self, items: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Returns the vectors, float [U, D], of the item indices `items`, int32 [U]."""
        vectors = self.ids(items)
        if self._has_id is not None:
            vectors *= tf.gather(self._has_id, items)[:, None]
        if training and self._hidden_share:
            vectors = tf.nn.dropout(vectors, self._hidden_share, [tf.size(items), 1])
        if self._map is not None:
            vectors += tf.gather(self._given, items) @ self._map.rows
        if self.categories is not None:
            places = tf.ragged.range(
                tf.gather(self._starts, items), tf.gather(self._starts, items + 1)
            )
            distinct, position = tf.unique(tf.gather(self._indices, places.values))
            vectors += tf.sparse.segment_sqrt_n(
                self.categories(distinct),
                position,
                places.value_rowids(),
                num_segments=tf.size(items),
            )
        if self.attributes is None:
            return vectors
        starts = self._attribute_starts
        places = tf.ragged.range(tf.gather(starts, items), tf.gather(starts, items + 1))
        distinct, position = tf.unique(tf.gather(self._attribute_indices, places.values))
        weights = tf.SparseTensor(
            tf.stack([places.value_rowids(), tf.cast(position, tf.int64)], 1),
            tf.gather(self._attribute_weights, places.values),
            tf.cast([tf.size(items), tf.size(distinct)], tf.int64),
        )
        vectors += tf.sparse.sparse_dense_matmul(weights, self.attributes(distinct))
        sketches = tf.sparse.sparse_dense_matmul(weights, tf.gather(self._sketches, distinct))
        return tf.concat([vectors, sketches], 1)

    def look_up(self, *groups: tf.Tensor, training: bool = False) -> list[tf.Tensor]:
        """Returns vectors [..., D] for each tensor of item indices, computing each item's once."""
        distinct, position = tf.unique(tf.concat([tf.reshape(group, [-1]) for group in groups], 0))
        vectors = self(distinct, training=training)
        positions = tf.split(
            position, tf.stack([tf.size(group) for group in groups]), num=len(groups)
        )
        return [
            tf.gather(vectors, tf.reshape(places, tf.shape(group)))
            for places, group in zip(positions, groups, strict=True)
        ]
