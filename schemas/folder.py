"""What an output folder records about itself, its versions and their models."""

from datetime import datetime
from typing import Self

from pydantic import BaseModel

from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import LogSummary
from intentrec.schemas.signatures import intent_outputs

FORMAT = 1


class FolderRecord(BaseModel):
    """Its format, and what fixes its signatures, on which callers rely."""

    format: int = FORMAT
    context: list[str]
    k: int
    intent_outputs: dict[str, int] | None = None  # With their widths.
    # Whether its first log recorded what a recommender showed, which settles the correction.
    has_logging_policy: bool = False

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
        if self.intent_outputs is not None:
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


class VersionRecord(BaseModel):
    """Lies inside a version, so that it appears with it."""

    version: int  # A copy that someone made under another number is not ours to prune.
    model_id: str
    files: list[str]
    replaces: int | None = None  # The same model, with another list of unavailable items.


class ModelRecord(BaseModel):
    """What a later round needs to know of a published model."""

    model_id: str
    follows: str | None  # The model that served before it.
    settings: Config
    newest_event: datetime
    events: int
    items: str = ""  # As in `LogSummary`.
    rewards: dict[str, float]  # For every event type in its log.
    passes: float  # How many were worth making when it, or its ancestor, started cold.
    batch_size: int
    recent_ndcg: list[float]  # At the Gate: its ancestors', then its own.


class Hold(BaseModel):
    """While this exists, nothing is published."""

    since: datetime
    version: int  # The one that was restored.


class Start(BaseModel):
    """What a round starts from. The paths and the record are the incumbent's, if there is one."""

    warm: bool = False
    is_forced_cold: bool = False
    reason: str = ""  # Why it is cold, although a version serves.
    version: int | None = None
    export: str | None = None
    state: str | None = None
    incumbent: ModelRecord | None = None
    recent_ndcg: list[float] = []  # The incumbent's, unless other settings make them meaningless.
