"""The settings of a round, and how they are read from YAML and from the command line."""

import difflib
import hashlib
import json
import math
import os
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal, NamedTuple, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StrictBool,
    ValidationError,
    model_validator,
)

from intentrec.schemas.errors import InputError
from intentrec.schemas.events import (
    CATEGORY_SEPARATOR,
    DEFAULT_CONTEXT,
    ITEM_COLUMNS,
    OPTIONAL_COLUMNS,
    REQUIRED_COLUMNS,
    SEARCH,
)
from intentrec.schemas.numeric import NUMERIC_FEATURES, Source
from intentrec.schemas.registry import ENCODERS, MEMORY_ENCODER, MODELS, ModelKind

LOCAL_RUNNER = "FnApiRunner"  # Beam's default would download a binary.
_DISCOUNT, _CORRECTED_DISCOUNT = 0.1, 0.9
_SINCE_FORMAT_2 = (
    "query",
    "null_ids",
    "numeric_context",
    "item_text",
    "item_numbers",
    "item_labels",
)
_UNJUDGED = {"logs", "items", "report", "output", "beam", "cluster"}

type Share = Annotated[float, Field(ge=0, lt=1)]
type Minutes = Annotated[float, Field(ge=0.001, le=1_000_000)]
type ContextName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]
type TimeUnit = Literal["s", "ms", "us", "ns"]
type Time = Annotated[
    datetime, AfterValidator(lambda time: time.replace(tzinfo=time.tzinfo or UTC))
]


def _check_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"data.time_zone takes a name like Europe/Paris, not {name!r}") from None


class TimeRange(NamedTuple):
    start: Time
    end: Time  # The first time that is not in it.


class Section(BaseModel):
    """The base of every group of settings. It is frozen, and rejects unknown keys."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


class DataConfig(Section):
    """How the log is read, and which rows are left out."""

    context: list[ContextName] | None = None
    numeric_context: list[ContextName] = []
    item_text: list[str] = []
    item_numbers: list[str] = []
    item_labels: list[str] = []
    header: list[str] | None = None
    query: Annotated[str, Field(min_length=1, max_length=100_000)] | None = None
    null_ids: list[str] = ["NA", "N/A", "NULL", "null", "None", "NaN", "nan"]
    time_format: str | None = None
    time_unit: TimeUnit | None = None
    time_zone: Annotated[str, AfterValidator(_check_zone)] = "UTC"
    category_separator: Annotated[str, Field(min_length=1)] = CATEGORY_SEPARATOR
    rename_types: dict[str, str] = {}
    itemless: list[str] = []
    keep_point_zero: bool = False
    max_rejected_share: Annotated[float, Field(ge=0, le=1)] = 0.2
    exclude: list[TimeRange] = []
    searches: list[str] | None = None


# The keys of `DataConfig` that decide how a file is parsed.
READING = (
    *("header", "query", "null_ids", "time_format", "time_unit", "time_zone"),
    *("category_separator", "rename_types", "itemless", "keep_point_zero"),
)


class SplitConfig(Section):
    """How the log is split into training and test events."""

    test_share: Annotated[float, Field(gt=0, le=0.4)] = 0.1
    cutoff: Time | None = None
    newest_events: Annotated[int, Field(ge=1_000)] = 10_000_000


class BehaviourConfig(Section):
    """How windows, sessions, returns and histories are measured."""

    window_minutes: Minutes = 15
    session_gap_minutes: Minutes = 30
    outcome_minutes: Minutes = 30
    horizon_minutes: Minutes = 240
    discount: Share | None = None
    history: Annotated[int, Field(ge=1, le=10_000)] = 500

    @property
    def gamma(self) -> float:
        """The discount γ. `Config.settled` gives a corrected policy a default of its own."""
        return _DISCOUNT if self.discount is None else self.discount


class ModelConfig(Section):
    """The model's architecture and loss."""

    kind: str = "intent"
    intent: Literal["gaussian", "paper", "discrete", "raw", "none"] = "gaussian"
    intents: Annotated[int, Field(ge=2, le=64)] = 4
    encoder: str = "attention"
    width: Annotated[int, Field(ge=8, le=1024, multiple_of=8)] = 64
    dropout: Share = 0.3
    elbo_weight: PositiveFloat = 0.1
    without: list[Literal["categories", "trends", "repeats", "neighbours"]] = []
    correction: Literal["auto", "none", "standard", "top_k"] = "auto"
    slate_size: Annotated[int, Field(ge=1, le=1_000)] = 16
    weight_cap: Annotated[float, Field(ge=1)] = math.exp(3)
    pooling: Literal["weighted", "average", "max"] = "weighted"
    ablation: Literal["none", "gc", "nc", "l", "s", "ls"] = "none"
    loss: Literal["softmax", "pairwise"] = "softmax"
    readout: Literal["blend", "last_hop"] = "blend"
    embedding_l2: NonNegativeFloat = 0.001
    weight_l2: NonNegativeFloat = 0  # Under Adam, even a small penalty flattens the attention.

    def settled(self, has_logging_policy: bool) -> Self:
        """Resolves `auto`, and turns off the parts that this kind of model lacks.

        Args:
          has_logging_policy: whether the log records what a recommender showed.
        """
        if not self.traits.is_policy:
            without = sorted({*self.without, "neighbours"})
            return self.model_copy(
                update={"intent": "none", "correction": "none", "without": without}
            )
        if self.correction != "auto":
            return self
        return self.model_copy(update={"correction": "top_k" if has_logging_policy else "none"})

    @property
    def corrects(self) -> bool:
        """Whether an off-policy correction applies. Call `settled` first to resolve `auto`."""
        return self.correction in ("standard", "top_k")

    @property
    def has_memory(self) -> bool:
        return self.traits.has_memory or self.encoder == MEMORY_ENCODER

    @property
    def keeps_seen(self) -> bool:
        """Whether an item in the history keeps its catalogue logit as well as its repeat logit."""
        return self.corrects or not self.traits.is_policy

    @property
    def traits(self) -> ModelKind:
        return MODELS[self.kind]

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if self.kind not in MODELS:
            raise ValueError(f"model.kind takes one of {', '.join(MODELS)}, not {self.kind!r}")
        encoders = (*ENCODERS, MEMORY_ENCODER)
        if self.encoder not in encoders and not re.fullmatch(r"\w+(\.\w+)*:\w+", self.encoder):
            raise ValueError(
                f"model.encoder takes {', '.join(encoders)} or MODULE:CLASS, not {self.encoder!r}"
            )
        if not self.traits.is_policy and self.corrects:
            raise ValueError("model.correction needs model.kind=intent")
        if self.traits.is_policy and self.loss == "pairwise":
            raise ValueError("model.loss=pairwise needs model.kind=ka_memnn")
        return self


class TopicsConfig(Section):
    """How items are clustered into topics."""

    clusters: Annotated[int, Field(ge=1, le=10_000)] | None = None


class TrainingConfig(Section):
    """The limits, learning rates and workers of training."""

    max_seconds: PositiveFloat | None = None
    max_passes: PositiveInt = 30
    batch_size: PositiveInt = 1024
    learning_rate: PositiveFloat = 0.005
    embedding_learning_rate: PositiveFloat = 0.05
    workers: list[Annotated[str, Field(pattern=r"^\S+:\d+$")]] = []


class ServingConfig(Section):
    """What the exported model returns, and which index it uses."""

    k: Annotated[int, Field(ge=1, le=10_000)] = 100
    unseen_share: Share = 0.1
    max_idle_days: PositiveFloat = 90
    index: Literal["auto", "exact", "approximate"] = "auto"
    recall: Annotated[float, Field(gt=0, lt=1)] = 0.95


class GateConfig(Section):
    """Whether a model must pass the Gate to be published."""

    enabled: bool = True


class ReportConfig(Section):
    """What the report shows."""

    examples: Annotated[int, Field(ge=0, le=100)] = 0


class OutputConfig(Section):
    """What the output folder keeps."""

    keep_versions: PositiveInt = 5


class BeamConfig(Section):
    """Where the Beam steps run."""

    runner: str = LOCAL_RUNNER
    options: dict[str, StrictBool | str | list[str]] = {}

    @property
    def is_local(self) -> bool:
        return self.runner == LOCAL_RUNNER


class Resources(Section):
    """What one step requests from the cluster."""

    cpu: PositiveFloat | None = None
    memory_gb: PositiveFloat | None = None
    gpus: NonNegativeInt = 0
    gpu_type: str = "nvidia.com/gpu"


class ClusterConfig(Section):
    """How a round runs on a cluster."""

    resources: dict[str, Resources] = {}
    volume: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.-]*$")] | None = None
    mount: Annotated[str, Field(pattern=r"^(/[\w.-]+)+$")] = "/data"
    work: str | None = None
    lease_minutes: Minutes = 60

    def resources_of(self, step: str) -> Resources:
        default, own = (self.resources.get(name, Resources()) for name in ("default", step))
        return default.model_copy(update=own.model_dump(exclude_unset=True))


class Config(Section):
    """Every setting. docs/settings.md explains them.

    `logs` and `items` each take a path, as text or a `Path`, or a pandas DataFrame.
    """

    logs: str
    items: str | None = None
    columns: dict[str, str] = {}
    rewards: dict[str, Annotated[float, Field(ge=-1e12, le=1e12)]] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    data: DataConfig = DataConfig()
    split: SplitConfig = SplitConfig()
    behaviour: BehaviourConfig = BehaviourConfig()
    topics: TopicsConfig = TopicsConfig()
    model: ModelConfig = ModelConfig()
    training: TrainingConfig = TrainingConfig()
    serving: ServingConfig = ServingConfig()
    gate: GateConfig = GateConfig()
    report: ReportConfig = ReportConfig()
    output: OutputConfig = OutputConfig()
    beam: BeamConfig = BeamConfig()
    cluster: ClusterConfig = ClusterConfig()
    # These folders hold saved DataFrames, and last as long as any copy of this config.
    _frames: list[TemporaryDirectory[str]] = []

    @model_validator(mode="wrap")
    @classmethod
    def _take_tables(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        """Every step reads files, so a DataFrame becomes a private Parquet file."""
        folders = []
        for key in ("logs", "items") if isinstance(given, dict) else ():
            table = given.get(key)
            if hasattr(table, "to_parquet"):
                folders.append(TemporaryDirectory(prefix="intentrec-"))
                table = _save_frame(table, Path(folders[-1].name, f"{key}.parquet"))
            if isinstance(table, os.PathLike):
                given = given | {key: os.fspath(table)}
        config = validate(given)
        config._frames = config._frames + folders
        return config

    @property
    def context(self) -> list[str]:
        """The context columns to look for."""
        named = self.data.context
        named = [DEFAULT_CONTEXT, *self.numeric_columns] if named is None else named
        return list(dict.fromkeys([*named, *self.data.numeric_context]))

    @property
    def numeric_features(self) -> dict[str, Source]:
        """The feature spec, with the columns that the settings add to it."""
        return NUMERIC_FEATURES | dict.fromkeys(self.data.numeric_context, "column")

    @property
    def numeric_columns(self) -> list[str]:
        return [name for name, source in self.numeric_features.items() if source == "column"]

    @property
    def log_columns(self) -> dict[str, str]:
        """The log's name for each column that is read."""
        names = (*REQUIRED_COLUMNS, *OPTIONAL_COLUMNS, *self.context)
        return {name: self.columns.get(name, name) for name in names}

    def settled(self, has_logging_policy: bool) -> Self:
        """Resolves the settings that depend on whether the log records what was shown."""
        model, discount = self.model.settled(has_logging_policy), self.behaviour.discount
        if discount is None:
            discount = _CORRECTED_DISCOUNT if model.corrects else _DISCOUNT
        behaviour = self.behaviour.model_copy(update={"discount": discount})
        return self.model_copy(update={"model": model, "behaviour": behaviour})

    @property
    def searches(self) -> set[str]:
        """The event types that are searches, in lower case."""
        names = [SEARCH] if self.data.searches is None else self.data.searches
        return {name.casefold() for name in names}

    @property
    def digest(self) -> str:
        """A hash of the settings that could change the verdict on the same events."""
        # Defaults are left out, so that a release with a new setting changes no digest.
        return digest_of(self.model_dump(mode="json", exclude=_UNJUDGED, exclude_defaults=True))

    def has_digest(self, stored: str) -> bool:
        """Whether `stored` is the digest of these settings, in this format or in format 1."""
        in_format_1 = self.model_dump(mode="json", exclude=_UNJUDGED)
        for name in _SINCE_FORMAT_2:  # To lack one is like having its default.
            if in_format_1["data"][name] == getattr(DataConfig(), name):
                del in_format_1["data"][name]
        in_format_1["behaviour"]["discount"] = self.behaviour.gamma
        return stored in (self.digest, digest_of(in_format_1))

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        for start, end in self.data.exclude:
            if end <= start:
                raise ValueError(f"data.exclude: the range from {start} must end after it starts")
        return self

    @model_validator(mode="after")
    def _check_column_names(self) -> Self:
        for name in self.context:
            is_ours = name in REQUIRED_COLUMNS + OPTIONAL_COLUMNS and name != "position"
            if is_ours or NUMERIC_FEATURES.get(name) == "history":
                raise ValueError(f"data.context: {name} has a meaning of its own")
        for name in self.columns:
            if name not in (*self.log_columns, *ITEM_COLUMNS):
                raise ValueError(_unknown_setting(("columns", name), list(self.log_columns)))
        return self


def _save_frame(frame: Any, path: Path) -> Path:
    """A column that mixes numbers and text is saved as text, as it would be in a CSV file."""
    mixed = [
        name
        for name, column in frame.select_dtypes(object).items()
        if len(kinds := set(map(type, column.dropna()))) > 1 and kinds <= {str, int, float}
    ]
    frame.astype(dict.fromkeys(mixed, "string")).to_parquet(path)
    return path


def digest_of(value: object) -> str:
    """32 hex digits for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def load_config(source: str, overrides: Sequence[str] = (), is_here: bool = True) -> Config:
    """Reads and validates the settings.

    Args:
      source: the path of a YAML file, or of a log to run with the default settings.
      overrides: KEY=VALUE settings to apply on top.
      is_here: whether the log is on this machine. If so, relative paths in a YAML file are resolved
        against its folder. If not, they stay as written.

    Raises:
      InputError: if the settings cannot be read or are invalid.
    """
    is_yaml = source.lower().endswith((".yaml", ".yml"))
    settings = _read_yaml(Path(source), is_here) if is_yaml else {"logs": source}
    for override in overrides:
        _apply(override, settings)
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        raise InputError("\n".join(dict.fromkeys(map(_explain, error.errors())))) from None


def _read_yaml(path: Path, is_here: bool) -> dict[str, Any]:
    try:
        settings = yaml.safe_load(path.read_bytes())
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise InputError(f"cannot read the config {path}: {error}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold settings, such as `logs: events.csv`")
    for key in ("logs", "items"):
        source = settings.get(key)
        if is_here and isinstance(source, str) and not re.match(r"\w+://", source):
            # Paths are relative to the YAML file, since a scheduler may start in any folder.
            settings[key] = os.path.join(path.parent, os.path.expanduser(source))
    return settings


def _apply(override: str, settings: dict[str, Any]) -> None:
    key, equals, text = override.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, not {override!r}")
    try:
        value = yaml.safe_load(text)
    except (ValueError, yaml.YAMLError):
        raise InputError(f"--set {key}: {text!r} is not valid YAML. Put text in quotes.") from None
    # An event type may have dots in its name.
    *sections, name = key.strip().split(".", 1 if key.strip().startswith("rewards.") else -1)
    for section in sections:
        if not isinstance(settings.get(section), dict):
            settings[section] = {}
        settings = settings[section]
    settings[name] = value


def _explain(error: Any) -> str:
    place = tuple(map(str, error["loc"]))
    if place[:2] == ("data", "exclude"):
        return (
            "data.exclude takes a list of [start, end], such as "
            f"[[2025-01-31T09:00:00, 2025-01-31T12:00:00]], and cannot read {str(error['input'])!r}"
        )
    if error["type"] == "extra_forbidden":
        section: Any = Config.model_fields[place[0]].annotation if len(place) > 1 else Config
        section = Resources if len(place) > 2 else section
        return _unknown_setting(place, list(section.model_fields))
    if error["type"] == "missing" or error["input"] is None:
        return f"the setting {'.'.join(place)} is missing"
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    return f"{'.'.join(place)}: {error['msg']}, not {error['input']!r}"


def _unknown_setting(place: tuple[str, ...], known: list[str]) -> str:
    close = difflib.get_close_matches(place[-1], known, n=1)
    hint = (
        f"Did you mean {'.'.join((*place[:-1], close[0]))}?"
        if close
        else f"Known here: {', '.join(known)}."
    )
    return f"there is no setting {'.'.join(place)}. {hint}"
