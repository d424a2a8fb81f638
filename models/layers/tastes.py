"""Infers a user's taste cluster from their history. `features.tastes` explains the clusters."""

from typing import override

import numpy as np
import tensorflow as tf

from intentrec.models.features.inputs import Inputs
from intentrec.models.features.tastes import CLUSTERS, FOLDS, LEVEL_PRIOR
from intentrec.models.layers.items import ItemVectors
from intentrec.models.ops.indexing import collect
from intentrec.schemas.catalog import UNKNOWN, Catalog


class TastedItems(ItemVectors):
    """Item vectors whose learned dimensions are followed by the catalogue's `taste_vectors`.

    The arguments are those of `ItemVectors`. The clusters do the work of a sketch of categories.
    """

    def __init__(self, catalog: Catalog, width: int, use_categories: bool, name: str) -> None:
        super().__init__(catalog, width, use_categories, name, is_sketched=bool(catalog.attributes))
        # Few rewards would never wear away a random start of the usual size.
        for table in filter(None, (self.ids, self.categories, self.attributes)):
            table.rows.assign(table.rows / 5)
        self._tastes = tf.constant(catalog.taste_vectors, tf.float32)

    @override
    def call(self, items: tf.Tensor, training: bool = False) -> tf.Tensor:
        return tf.concat([super().call(items, training), tf.gather(self._tastes, items)], 1)


def infer_taste(inputs: Inputs, tastes: tf.Tensor, shares: np.ndarray) -> tf.Tensor:
    """Returns each request's chance of being in each cluster, as a query for `taste_vectors`.

    Args:
      inputs: the requests.
      tastes: float [B, T, F], the taste vectors of the histories' items.
      shares: the catalogue's `taste_shares`.

    Returns:
      float [N, F]. Its product with an item's taste vector is the item's expected log lift.
    """
    lifts, rate = tf.split(tf.stop_gradient(tastes), [FOLDS * CLUSTERS, 1], 2)
    is_seen = tf.sequence_mask(inputs.seen, tf.shape(tastes)[1], tf.float32)
    rewarded = is_seen * tf.cast((inputs.sign > 0) & (inputs.item != UNKNOWN), tf.float32)[:, None]
    is_shown = (inputs.item != UNKNOWN) & ~inputs.repeats.is_outcome
    shown = is_seen * tf.cast(is_shown, tf.float32)[:, None]
    gains, count = rewarded @ lifts, tf.reduce_sum(rewarded, 2, keepdims=True)
    evidence = gains - (count + LEVEL_PRIOR) * tf.math.log(
        shown @ (rate * tf.exp(lifts)) + LEVEL_PRIOR
    )
    evidence = tf.reshape(collect(evidence, inputs.asked), [-1, FOLDS, CLUSTERS])
    chances = tf.nn.softmax(evidence + shares) * inputs.folds[:, :, None]
    return tf.pad(tf.reshape(chances, [-1, FOLDS * CLUSTERS]), [[0, 0], [0, 1]])
