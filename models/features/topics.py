"""Topics: clusters of items that users visit one after another, as Chang et al. make them."""

import math

import numpy as np
from scipy import sparse

from intentrec.models.ops.clusters import k_means
from intentrec.schemas.catalog import NEIGHBOUR_OFFSETS, UNKNOWN, Catalog
from intentrec.schemas.config import TopicsConfig

_FACTORS = 32
# Only this many of the most visited items are factorised. The others get their embeddings from
# their links to these.
_FACTORED_ITEMS = 20_000


def topics_of(catalog: Catalog, settings: TopicsConfig) -> tuple[np.ndarray, np.ndarray]:
    """Clusters the co-visited items of `catalog`, and returns what `cluster_pairs` does."""
    following = catalog.neighbour_item[:, NEIGHBOUR_OFFSETS.index(1)]
    return cluster_pairs(catalog.visit_item, following, len(catalog.items) + 1, settings)


def cluster_pairs(
    item: np.ndarray, following: np.ndarray, size: int, settings: TopicsConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Clusters items by which ones are visited one after another.

    Args:
      item: int [visits], the item index of each visit.
      following: int [visits], the item that the same user visited next, or UNKNOWN.
      size: the number of item indices, including UNKNOWN.
      settings: gives the number of topics. By default it is √(items clustered) / 2.

    Returns:
      The indices of the items that have enough links to be clustered, and each one's topic, from 0.
    """
    is_pair = (item != UNKNOWN) & (following != UNKNOWN)
    pairs = item[is_pair], following[is_pair]
    counts = sparse.csr_matrix((np.ones(is_pair.sum(), np.float32), pairs), (size, size))
    embeddings = _factorise(counts + counts.T)
    lengths = np.linalg.norm(embeddings, axis=1)
    placed = np.flatnonzero(lengths > 1e-9)
    if not len(placed):
        return placed, np.zeros(0, int)
    clusters = settings.clusters or math.ceil(math.sqrt(len(placed)) / 2)
    return placed, k_means(embeddings[placed] / lengths[placed, None], clusters)


def _factorise(counts: sparse.csr_matrix) -> np.ndarray:
    from sklearn.utils.extmath import randomized_svd  # Imported late: it takes half a second.

    degree = np.asarray(counts.sum(1)).ravel()
    # Without scaling by degree, the factors would describe only the most popular items. Without the
    # mean added to the degree, they would describe only tiny isolated groups of items.
    scale = sparse.diags((degree + degree.mean() + 1) ** -0.5)
    core = np.argsort(-degree, kind="stable")[:_FACTORED_ITEMS]
    links = (scale @ counts @ scale).tocsr()[:, core]
    _, strengths, factors = randomized_svd(links[core], _FACTORS, n_iter=4, random_state=0)
    return links @ (factors.T * strengths).astype(np.float32)
