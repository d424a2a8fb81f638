"""What an output folder records about itself, its versions and their models."""

from datetime import datetime
from typing import Self

from pydantic import BaseModel

from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import LogSummary
from intentrec.schemas.metrics import Lead
from intentrec.schemas.records import Record
from intentrec.schemas.signatures import intent_outputs
from intentrec.schemas.split import SplitPlan

FORMAT = 2  # docs/pipeline.md says how format 1 differs.
_FORMAT_1_FEATURES = ["has_history", "idle_time", "events", "moments", "age_of_counts"]


class FolderRecord(BaseModel):
    """An output folder's format, and the facts that fix the signatures that callers rely on."""

    format: int = FORMAT
    context: list[str]
    k: int
    intent_outputs: dict[str, int]  # The width of each output of the `intent` signature.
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
        """Returns `config`, adjusted so that the round keeps this folder's signatures.

        Raises:
          InputError: if `config` asks for different signatures.
        """
        wanted: dict[str, tuple[object, object]] = {"serving.k": (config.serving.k, self.k)}
        if config.data.context is not None:
            wanted["data.context"] = (sorted(config.context), sorted(self.context))
        elif added := set(config.data.numeric_context) - set(self.context):
            wanted["data.numeric_context"] = (sorted(added), sorted(self.context))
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
    """Describes a published version. It is stored inside it, so that both appear at once."""

    FILE = "VersionRecord.json"

    # Pruning skips a folder whose number differs from this, since someone else copied it there.
    version: int
    model_id: str
    files: list[str]
    # The earlier version with the same model but another list of unavailable items.
    replaces: int | None = None
    published_at: datetime | None = None


class ModelRecord(Record):
    """What a later round needs to know of a published model."""

    FILE = "ModelRecord.json"

    format: int = 1
    model_id: str
    follows: str | None  # The model that served before it.
    settings: Config
    newest_event: datetime
    events: int
    items: str  # As in `LogSummary`.
    rewards: dict[str, float]  # For every event type in its log.
    passes: float  # How many passes were worth making when it, or its ancestor, started cold.
    batch_size: int
    recent_ndcg: list[float]  # The NDCG at the Gate of its ancestors, and then its own.
    recent_leads: list[Lead] = []  # Likewise, over the best baseline.
    # If its Gate had too few users to judge it: the latest of its ancestors that was judged.
    last_judged: str | None = None
    is_turned: bool = False  # Whether it is corrected, in a folder that began with no impressions.
    shown: int = 0  # As in `LogSummary`.
    features: list[str] = _FORMAT_1_FEATURES  # The numeric features that it reads, in order.


class Hold(Record):
    """The mark that a rollback leaves. While it exists, nothing is published."""

    FILE = "Hold.json"

    since: datetime
    version: int  # The version that was restored.


class Trial(Record):
    """A corrected policy was last tried when the log had this many `shown` events."""

    FILE = "trial.json"
    shown: int


class Start(Record):
    """What a round starts from. The paths and the record are the serving model's, if any."""

    FILE = "start.json"

    warm: bool = False
    is_forced_cold: bool = False
    is_trial: bool = False  # Whether it tries a corrected policy, which ships only if it wins.
    reason: str = ""  # Why the round starts cold although a version is serving.
    version: int | None = None
    export: str | None = None
    state: str | None = None
    incumbent: ModelRecord | None = None
    # The incumbent's scores, or none if changed settings make them meaningless.
    recent_ndcg: list[float] = []
    recent_leads: list[Lead] = []

    @property
    def is_turned(self) -> bool:
        return self.is_trial or bool(self.incumbent and self.incumbent.is_turned)

    @property
    def is_unjudged(self) -> bool:
        return bool(self.incumbent and self.incumbent.last_judged)


class CatalogLink(Record):
    """Points to the catalogue from beside the examples, as TFX's Trainer has no input for one."""

    FILE = "catalog.json"

    folder: str


class Candidate(Record):
    """The model that the Gate judged, and what it was made from. Each path is an artifact's."""

    FILE = "candidate.json"

    model: str
    events: str
    cases: str
    statistics: str  # The file with the statistics of its newest events.
    start: Start
    plan: SplitPlan
