"""Topics: clusters of items that users visit one after another, as Chang et al. make them."""

import math

import numpy as np
from scipy import sparse

from intentrec.models.ops.clusters import k_means
from intentrec.schemas.catalog import NEIGHBOUR_OFFSETS, UNKNOWN, Catalog
from intentrec.schemas.config import TopicsConfig

_FACTORS = 32
_FACTORED_ITEMS = 20_000  # The most visited. The others are placed by their links to these.


def topics_of(catalog: Catalog, settings: TopicsConfig) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the items that have a neighbour, and the topic of each."""
    following = catalog.neighbour_item[:, NEIGHBOUR_OFFSETS.index(1)]
    return cluster_pairs(catalog.visit_item, following, len(catalog.items) + 1, settings)


def cluster_pairs(
    item: np.ndarray, following: np.ndarray, size: int, settings: TopicsConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Likewise, from each visit's `item` and the one `following` it, which may be UNKNOWN."""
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
    from sklearn.utils.extmath import randomized_svd  # It takes half a second to import.

    degree = np.asarray(counts.sum(1)).ravel()
    # Or the factors would describe only the best sellers, or else only tiny islands of items.
    scale = sparse.diags((degree + degree.mean() + 1) ** -0.5)
    core = np.argsort(-degree, kind="stable")[:_FACTORED_ITEMS]
    links = (scale @ counts @ scale).tocsr()[:, core]
    _, strengths, factors = randomized_svd(links[core], _FACTORS, n_iter=4, random_state=0)
    return links @ (factors.T * strengths).astype(np.float32)
