"""Topics: clusters of items that users visit one after another, as Chang et al. make them."""

import math

import numpy as np
import pyarrow as pa
from scipy import sparse
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import TransformGraph

from intentrec.components import files
from intentrec.components.artifacts import TopicClusters
from intentrec.components.catalog import read_catalog
from intentrec.models.clusters import k_means
from intentrec.schemas.catalog import NEIGHBOUR_OFFSETS, UNKNOWN, Catalog
from intentrec.schemas.config import Config, TopicsConfig

_FILE = "topics.arrow"
_FACTORS = 32
_FACTORED_ITEMS = 20_000  # The most visited. The others are placed by their links to these.


@component
def Topics(
    config: Parameter[str],
    catalog: InputArtifact[TransformGraph],
    topics: OutputArtifact[TopicClusters],
) -> None:
    found = find_topics(read_catalog(catalog.uri), Config.model_validate_json(config).topics)
    files.write_table(files.join(topics.uri, _FILE), found)


def read_topics(folder: str) -> pa.Table:
    return files.read_table(files.join(folder, _FILE))


def find_topics(catalog: Catalog, settings: TopicsConfig) -> pa.Table:
    """Has the columns `item` and `topic`. An item with no neighbour has no row."""
    embeddings = _factorise(_co_occurrence(catalog))
    lengths = np.linalg.norm(embeddings, axis=1)
    placed = np.flatnonzero(lengths > 1e-9)
    topic = np.zeros(0, int)
    if len(placed):
        clusters = settings.clusters or math.ceil(math.sqrt(len(placed)) / 2)
        topic = k_means(embeddings[placed] / lengths[placed, None], clusters)
    return pa.table({"item": pa.array(catalog.items).take(placed - 1), "topic": topic})


def _co_occurrence(catalog: Catalog) -> sparse.csr_matrix:
    """How often one user visited items i and j consecutively, in either order."""
    following, size = catalog.neighbour_item[:, NEIGHBOUR_OFFSETS.index(1)], len(catalog.items) + 1
    is_pair = (catalog.visit_item != UNKNOWN) & (following != UNKNOWN)
    pairs = catalog.visit_item[is_pair], following[is_pair]
    counts = sparse.csr_matrix((np.ones(is_pair.sum(), np.float32), pairs), (size, size))
    return counts + counts.T


def _factorise(counts: sparse.csr_matrix) -> np.ndarray:
    from sklearn.utils.extmath import randomized_svd  # It takes half a second to import.

    degree = np.asarray(counts.sum(1)).ravel()
    # Or the factors would describe only the best sellers, or else only tiny islands of items.
    scale = sparse.diags((degree + degree.mean() + 1) ** -0.5)
    core = np.argsort(-degree, kind="stable")[:_FACTORED_ITEMS]
    links = (scale @ counts @ scale).tocsr()[:, core]
    _, strengths, factors = randomized_svd(links[core], _FACTORS, n_iter=4, random_state=0)
    return links @ (factors.T * strengths).astype(np.float32)
