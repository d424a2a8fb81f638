"""Topics: clusters the catalogue's items, for the surprise analysis."""

import pyarrow as pa
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component

from intentrec.components.events.catalogs import read_catalog
from intentrec.components.runtime import files
from intentrec.components.runtime.artifacts import ItemCatalog, TopicClusters
from intentrec.models.features.topics import topics_of
from intentrec.schemas.catalog import Catalog
from intentrec.schemas.config import Config, TopicsConfig

_FILE = "topics.arrow"


@component
def Topics(
    config: Parameter[str],
    catalog: InputArtifact[ItemCatalog],
    topics: OutputArtifact[TopicClusters],
) -> None:
    """Clusters the items into topics, by which items users visit one after another.

    Args:
      config: the `Config`, as JSON.
      catalog: input. The catalogue as of the cutoff.
      topics: output. A table with the columns `item` and `topic`, which `read_topics` reads.
    """
    found = find_topics(read_catalog(catalog.uri), Config.model_validate_json(config).topics)
    files.write_table(files.join(topics.uri, _FILE), found)


def read_topics(folder: str) -> pa.Table:
    return files.read_table(files.join(folder, _FILE))


def find_topics(catalog: Catalog, settings: TopicsConfig) -> pa.Table:
    """Returns a table of `item` and `topic`. An item with no co-visitation has no row.

    Args:
      catalog: supplies the items and their co-visitation.
      settings: how to cluster them.
    """
    placed, topic = topics_of(catalog, settings)
    return pa.table({"item": pa.array(catalog.items).take(placed - 1), "topic": topic})
