"""Cuts a catalogue into k-means partitions, and measures how much of it a request must scan."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import tensorflow as tf
import tensorflow_recommenders as tfrs

from intentrec.models.ops.clusters import k_means
from intentrec.schemas.metrics import IndexSummary

_RECALL_AT = 100
_SPREAD = 3.5  # A partition's best item may score this many deviations above its centre.
_FITTED_PER_PARTITION = 25
_SCORED_CELLS = 30_000_000


@dataclass
class Partitions:
    """The live items, grouped so that a request can skip the groups that will score low."""

    item: np.ndarray  # The live items.
    of_item: np.ndarray
    centres: np.ndarray
    bonus: np.ndarray  # How far a partition's best item may lie above its centre.
    scanned: int = 0
    recall: float = 0

    @classmethod
    def fit(
        cls, vectors: np.ndarray, is_live: np.ndarray, queries: np.ndarray, recall: float
    ) -> Self:
        """Clusters the live items, and measures how many a request must scan.

        Args:
          vectors: float [I, D], the vector of each item index.
          is_live: bool [I], which items to include.
          queries: float [Q, D], typical queries. Half shape the partitions and half measure recall.
          recall: the share of a query's exact top 100 that a scan should find.
        """
        item = np.flatnonzero(is_live)
        vectors, shaping, held_out = vectors[item], queries[::2], queries[1::2]
        # In this space, the distance between two items is the typical gap between their scores.
        variances, axes = np.linalg.eigh(shaping.T @ shaping / len(shaping))
        points = vectors @ (axes * np.sqrt(variances.clip(0))).astype(np.float32)
        count = math.ceil(4 * math.sqrt(len(item)))
        of_item = k_means(points, count, points[_worth_fitting(vectors, shaping, count)])

        def means(values: np.ndarray) -> np.ndarray:
            return tf.math.unsorted_segment_mean(values, of_item, of_item.max() + 1).numpy()

        spread = np.sqrt(means(np.square(points - means(points)[of_item]).sum(1)))
        partitions = cls(item, of_item, means(vectors), _SPREAD * spread)
        partitions._probe_until(recall, vectors, held_out)
        return partitions

    def rank(self, query: tf.Tensor, items: tf.Tensor | int) -> tuple[tf.Tensor, tf.Tensor]:
        """Ranks only as many partitions as needed, since sorting all would cost as much as a scan.

        Args:
          query: float [B, D].
          items: how many items the returned partitions must hold between them.

        Returns:
          Two int32 [B, P] tensors: the best partitions in order, and how many items precede each.
        """
        sizes = np.bincount(self.of_item).astype(np.int32)
        enough = tf.searchsorted(np.cumsum(np.sort(sizes), dtype=np.int32)[:-1], [items])[0] + 1
        scores = tf.matmul(query, self.centres, transpose_b=True) + self.bonus
        order = tf.math.top_k(scores, enough).indices
        return order, tf.cumsum(tf.gather(sizes, order), 1, exclusive=True)

    def _probe_until(self, recall: float, vectors: np.ndarray, queries: np.ndarray) -> None:
        order, scanned_before = (values.numpy() for values in self.rank(queries, len(vectors)))
        by_partition = np.take_along_axis(scanned_before, np.argsort(order), 1)
        needed = np.take_along_axis(by_partition, self.of_item[_best(vectors, queries)], 1)
        # This aims for half of the allowed misses, since live requests will differ from these.
        self.scanned = int(np.quantile(needed, recall + (1 - recall) / 2, method="higher")) + 1
        self.recall = float((needed < self.scanned).mean())

    def summary(self) -> IndexSummary:
        return IndexSummary(
            items=len(self.item),
            partitions=len(self.bonus),
            scanned=self.scanned,
            recall=self.recall,
        )


def _best(vectors: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Each query's exact top items."""
    exact = tfrs.layers.factorized_top_k.BruteForce(k=min(_RECALL_AT, len(vectors)))
    exact.index(tf.constant(vectors))
    parts = np.array_split(queries, math.ceil(len(queries) * len(vectors) / _SCORED_CELLS))
    return np.concatenate([exact(tf.constant(part))[1] for part in parts])


def _worth_fitting(vectors: np.ndarray, queries: np.ndarray, partitions: int) -> np.ndarray:
    """Picks the items that k-means is fitted on: the queries' top items and an even sample.

    A few items fill most replies, so they deserve finer partitions than the rest.
    """
    stride = max(len(vectors) // (_FITTED_PER_PARTITION * partitions), 1)
    return np.union1d(_best(vectors, queries), np.arange(0, len(vectors), stride))
