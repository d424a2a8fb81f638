"""The `similar` signature: what is chosen with or after an item."""

import numpy as np
import tensorflow as tf

from intentrec.models.features.baskets import basket_mates
from intentrec.models.features.inputs import Reader
from intentrec.models.layers.trends import TREND_WIDTH
from intentrec.models.ops.arrays import stored
from intentrec.models.ops.groups import Groups, is_among
from intentrec.models.serving import replies
from intentrec.models.serving.categories import Categories
from intentrec.models.serving.index import ExactIndex, PartitionedIndex
from intentrec.models.serving.requests import Request
from intentrec.models.serving.state import EXCLUDED
from intentrec.schemas.catalog import Catalog
from intentrec.schemas.split import TICKS

# A score is the log count of co-visits, plus these times the cosine, the log of recent demand and
# the log count of shared baskets.
_COSINE, _DEMAND, _BASKETS = 4.0, 1.2, 8.0
_HALF_LIFE = TICKS / 16
_RESCORED = 200  # So many more items than were asked for come from the index.


class SimilarItems:
    """Scores by co-visits and baskets, by demand, and by the vectors, which new items have too.

    Args:
      catalog: supplies the demand and the baskets.
      reader: looks up ids and co-visits.
      vectors: float [I, D + TREND_WIDTH], the vector of each item index.
      names: string [I], the id of each item index.
      is_live: bool [I], which items may be returned.
      index: finds candidates beside the co-visits.
      categories: applies the category filter.
    """

    def __init__(
        self,
        catalog: Catalog,
        reader: Reader,
        vectors: tf.Variable,
        names: tf.Variable,
        is_live: tf.Variable,
        index: ExactIndex | PartitionedIndex,
        categories: Categories,
    ) -> None:
        self._reader, self._index, self._categories = reader, index, categories
        chosen = (
            catalog.count_events if not catalog.has_logging_policy else catalog.count_rewards > 0
        )
        demand = catalog.totals(chosen * 0.5 ** ((TICKS - 1 - catalog.count_tick) / _HALF_LIFE))
        self._tables = vectors, names, is_live, stored(np.log(demand + 0.3).astype(np.float32))
        self._baskets = list(map(stored, basket_mates(catalog)))
        self._usual_length = float(
            np.sqrt(np.square(vectors.numpy()[:, :-TREND_WIDTH]).sum(1).mean())
        )

    def __call__(self, request: Request) -> Request:
        """Returns `item_ids` and `scores`, [B, the largest k]. An unknown item gets the popular."""
        vectors, names, is_live, demand = map(tf.convert_to_tensor, self._tables)
        item, k = self._reader.items.lookup(request["item_id"]), request["k"]
        excluded = tf.concat([request["exclude_ids"], request["item_id"][:, None]], 1)
        wanted = self._categories.wanted(request["categories"])

        def directions(items: tf.Tensor) -> tf.Tensor:
            return tf.math.l2_normalize(tf.gather(vectors, items)[..., :-TREND_WIDTH], -1)

        own = _COSINE * directions(item) * tf.cast(item > 0, tf.float32)[:, None]
        trend = _DEMAND * tf.one_hot(tf.zeros_like(item), TREND_WIDTH)
        count = k + _RESCORED + tf.math.count_nonzero(excluded != "", 1, dtype=tf.int32)
        found = self._index.search(tf.concat([own / self._usual_length, trend], 1), count, wanted)
        found = tf.where(tf.range(tf.shape(found)[1]) < count[:, None], found, 0)
        around, weights = self._reader.covisitation.around(item)
        mates, shared = (tf.gather(tf.convert_to_tensor(own), item) for own in self._baskets)
        items = tf.concat([around, mates, found], 1)
        groups, ids = Groups.of(items), tf.gather(names, items)

        def log_total(counts: tf.Tensor, start: tf.Tensor | int) -> tf.Tensor:
            number = groups.number[:, start : start + tf.shape(counts)[1]]
            totals = tf.math.unsorted_segment_sum(counts, number, groups.size)
            return tf.math.log1p(tf.gather(totals, groups.number))

        scores = log_total(weights, 0) + _BASKETS * log_total(8 * shared, tf.shape(around)[1])
        scores += tf.linalg.matvec(directions(items), own)
        scores += _DEMAND * tf.gather(demand, items)
        is_eligible = (groups.first_place() == tf.range(tf.shape(items)[1])) & ~is_among(
            ids, excluded
        )
        is_eligible &= tf.gather(is_live, items) & self._categories.allow(items, wanted)
        ids, scores = replies.best(ids, tf.where(is_eligible, scores, EXCLUDED), tf.reduce_max(k))
        is_shown = (scores > EXCLUDED) & (tf.range(tf.shape(ids)[1]) < k[:, None])
        return {
            "item_ids": tf.where(is_shown, ids, ""),
            "scores": replies.falling_scores(scores, is_shown),
        }
