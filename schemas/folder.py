"""What an output folder records about itself, its versions and their models."""

from datetime import datetime
from typing import Self

from pydantic import BaseModel

from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import LogSummary
from intentrec.schemas.records import Record
from intentrec.schemas.signatures import intent_outputs
from intentrec.schemas.split import SplitPlan

FORMAT = 2  # Format 1 differs only in the names of a checkpoint's weights.
_FORMAT_1_FEATURES = ["has_history", "idle_time", "events", "moments", "age_of_counts"]


class FolderRecord(BaseModel):
    """Its format, and what fixes its signatures, on which callers rely."""

    format: int = FORMAT
    context: list[str]
    k: int
    intent_outputs: dict[str, int]  # With their widths.
    # Whether its first log recorded what a recommender showed, which settles the correction.
    has_logging_policy: bool

    @classmethod
    def of(cls, config: Config, summary: LogSummary) -> Self:
        return cls(
            context=summary.context,
            k=config.serving.k,
            intent_outputs=intent_outputs(config.model),
            has_logging_policy=summary.has_logging_policy,
        )

    def constrain(self, config: Config) -> Config:
        """The settings with which a round keeps the signatures as they are."""
        wanted: dict[str, tuple[object, object]] = {"serving.k": (config.serving.k, self.k)}
        if config.data.context is not None:
            wanted["data.context"] = (sorted(config.context), sorted(self.context))
        outputs = (intent_outputs(config.model), self.intent_outputs)
        wanted["with this model.kind and model.intent, the intent signature"] = outputs
        for name, (asked, fixed) in wanted.items():
            if asked != fixed:
                raise InputError(
                    f"{name} is {asked}, but this output folder serves {fixed}. A change would "
                    "break its callers, so give the new signature a new folder."
                )
        if set(self.context) <= set(config.context):
            return config
        data = config.data.model_copy(update={"context": self.context})
        return config.model_copy(update={"data": data})


class VersionRecord(Record):
    """Lies inside a version, so that it appears with it."""

    FILE = "VersionRecord.json"

    version: int  # A copy that someone made under another number is not ours to prune.
    model_id: str
    files: list[str]
    replaces: int | None = None  # The same model, with another list of unavailable items.


class ModelRecord(Record):
    """What a later round needs to know of a published model."""

    FILE = "ModelRecord.json"

    model_id: str
    follows: str | None  # The model that served before it.
    settings: Config
    newest_event: datetime
    events: int
    items: str  # As in `LogSummary`.
    rewards: dict[str, float]  # For every event type in its log.
    passes: float  # How many were worth making when it, or its ancestor, started cold.
    batch_size: int
    recent_ndcg: list[float]  # At the Gate: its ancestors', then its own.
    features: list[str] = _FORMAT_1_FEATURES  # The numeric ones that it reads, in order.


class Hold(Record):
    """While this exists, nothing is published."""

    FILE = "Hold.json"

    since: datetime
    version: int  # The one that was restored.


class Start(Record):
    """What a round starts from. The paths and the record are the incumbent's, if there is one."""

    FILE = "start.json"

    warm: bool = False
    is_forced_cold: bool = False
    reason: str = ""  # Why it is cold, although a version serves.
    version: int | None = None
    export: str | None = None
    state: str | None = None
    incumbent: ModelRecord | None = None
    recent_ndcg: list[float] = []  # The incumbent's, unless other settings make them meaningless.


class CatalogLink(Record):
    """Lies beside a Trainer's examples, since the stock Trainer has no input for a catalogue."""

    FILE = "catalog.json"

    folder: str


class Candidate(Record):
    """The model that the Gate judged, and what it was made from. Each path is an artifact's."""

    FILE = "candidate.json"

    model: str
    events: str
    cases: str
    statistics: str  # The file with those of its newest events.
    start: Start
    plan: SplitPlan
