"""v_a: an item's vector, shared between the history and the softmax."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
import tf_keras as keras
from scipy import sparse

from intentrec.models.layers.tables import Table
from intentrec.schemas.catalog import Catalog

# An id's embedding learns its few events by heart. So training hides a rare item's id half of the
# time, and the other parts must do without it. The chance is halved again at this many events.
_HIDDEN_IDS, _MANY_EVENTS = 0.5, 100
_SERVED_LOSS = 0.6  # Outside training, an id is weakened by this times its chance of being hidden.
# Words need a wider sketch than categories do, since so many more of them must be told apart.
_ATTRIBUTE_SKETCH, _CATEGORY_SKETCH = 160, 48


class _Bags:
    """Each item's categories, or each item's attributes.

    Args:
      weights: float [item indices, names], their weights in the sum of embeddings.
      rarities: the same layout, with TF-IDF weights of length 1 for each item, for the sketch.
      sketch_width: how many dimensions the sketch has.
    """

    def __init__(
        self, weights: sparse.csr_matrix, rarities: sparse.csr_matrix, sketch_width: int
    ) -> None:
        self._starts, self._indices = tf.constant(weights.indptr), tf.constant(weights.indices)
        self._weights, self._rarities = (
            tf.constant(m.data, tf.float32) for m in (weights, rarities)
        )
        names = weights.shape[1]
        signs = np.random.default_rng(names).choice([-1, 1], (names, sketch_width))
        self._signs = tf.constant(signs / np.sqrt(max(sketch_width, 1)), tf.float32)

    def __call__(self, items: tf.Tensor, embeddings: Table) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the sums of `embeddings` [U, D] for `items` [U], and their sketches."""
        places = tf.ragged.range(tf.gather(self._starts, items), tf.gather(self._starts, items + 1))
        distinct, position = tf.unique(tf.gather(self._indices, places.values))
        cells = tf.stack([places.value_rowids(), tf.cast(position, tf.int64)], 1)
        shape = tf.cast([tf.size(items), tf.size(distinct)], tf.int64)

        def total(weights: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
            matrix = tf.SparseTensor(cells, tf.gather(weights, places.values), shape)
            return tf.sparse.sparse_dense_matmul(matrix, rows)

        sketches = total(self._rarities, tf.gather(self._signs, distinct))
        return total(self._weights, embeddings(distinct)), sketches


def _with_unit_rows(matrix: sparse.csr_matrix, values: np.ndarray) -> sparse.csr_matrix:
    """Puts `values` at the entries of `matrix`, scaled so that each row has a length of 1."""
    row = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    values = values / np.sqrt(np.bincount(row, np.square(values)))[row]
    return sparse.csr_matrix((values, matrix.indices, matrix.indptr), matrix.shape)


class ItemVectors(keras.layers.Layer):
    """Sums the embeddings of an item's id, categories and attributes, and a map of its vector.

    Args:
      catalog: the items, their categories, and any vectors from the items table.
      width: D, the width of the result.
      use_categories: whether to read the categories.
      name: the layer's name.
      is_sketched: whether, if the items have categories or attributes, `sketch_width` fixed
        dimensions follow. Their products approximate the TF-IDF similarity, which needs no
        learning and so holds for rare categories and words too.
      hides_ids: whether training hides ids at random, if categories can stand in for them. With an
        items table it always does.
    """

    def __init__(
        self,
        catalog: Catalog,
        width: int,
        use_categories: bool,
        name: str | None = None,
        is_sketched: bool = False,
        hides_ids: bool = False,
    ) -> None:
        super().__init__(name=name)

        def embedding(names: Sequence[str], name: str) -> Table:
            return Table.embedding(names, width, sparse=True, name=name)

        self.ids = embedding(catalog.items, "ids")
        self.categories = self.attributes = self._map = None
        events = catalog.totals(catalog.count_events)
        use_categories &= bool(catalog.categories)
        self.hides_ids = bool((hides_ids and use_categories) or catalog.is_listed.any())
        hidden = self.hides_ids * _HIDDEN_IDS / (1 + events / _MANY_EVENTS)
        # Nothing teaches an id that has no events, but for how seldom it is chosen.
        is_new = catalog.is_listed & (events == 0)
        self._hidden = tf.constant(np.where(is_new, 1, hidden), tf.float32)
        self._served = tf.constant(np.where(is_new, 0, 1 - _SERVED_LOSS * hidden), tf.float32)
        sketch = _ATTRIBUTE_SKETCH if catalog.attributes else _CATEGORY_SKETCH * use_categories
        self.sketch_width = sketch * is_sketched
        if catalog.attributes:
            self.attributes = embedding(catalog.attributes, "attributes")
            matrix = catalog.attribute_matrix()
            self._of_attributes = _Bags(matrix, matrix, self.sketch_width)
        if catalog.vectors.size:
            columns = catalog.vectors.shape[1]
            self._given = tf.constant(catalog.vectors)
            self._map = Table(
                [f"{n} of {columns}" for n in range(columns)], width, 0.03, name="map"
            )
        if use_categories:
            self.categories = embedding(catalog.categories, "categories")
            matrix = catalog.category_matrix()
            sizes = np.bincount(matrix.indices)[matrix.indices]
            weights = _with_unit_rows(matrix, np.ones(matrix.nnz))
            rarities = _with_unit_rows(matrix, np.log(matrix.shape[0] / sizes))
            self._of_categories = _Bags(weights, rarities, self.sketch_width)

    def call(self, items: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Returns the vectors, float [U, D], of the item indices `items`, int32 [U]."""
        share = tf.gather(self._served, items)
        if training:
            is_shown = tf.random.uniform(tf.shape(items)) >= tf.gather(self._hidden, items)
            share = tf.cast(is_shown, tf.float32)
        vectors = self.ids(items) * share[:, None]
        if self._map is not None:
            vectors += tf.gather(self._given, items) @ self._map.rows
        parts = [self._of_categories(items, self.categories)] if self.categories else []
        parts += [self._of_attributes(items, self.attributes)] if self.attributes else []
        vectors = tf.add_n([vectors, *(learned for learned, _ in parts)])
        if not self.sketch_width:
            return vectors
        return tf.concat([vectors, tf.add_n([own for _, own in parts]) / len(parts) ** 0.5], 1)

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
