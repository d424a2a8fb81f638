"""The kinds of artifact that our components add to TFX's own."""

from tfx.types import Artifact


class Events(Artifact):
    """The event table, its `LogSummary`, and the rejected rows."""

    TYPE_NAME = "intentrec.Events"


class Plan(Artifact):
    """A `SplitPlan`."""

    TYPE_NAME = "intentrec.Plan"


class ItemCatalog(Artifact):
    """A `schemas.catalog.Catalog`."""

    TYPE_NAME = "intentrec.ItemCatalog"


class TopicClusters(Artifact):
    """The topic of each item that has one."""

    TYPE_NAME = "intentrec.TopicClusters"


class Page(Artifact):
    """An HTML report, and the `Metrics` that it shows."""

    TYPE_NAME = "intentrec.Page"


class Cases(Artifact):
    """Held-out requests, each with the items that its user went on to choose."""

    TYPE_NAME = "intentrec.Cases"
