"""The columns of a log, and the typed event table that Ingest makes of it."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from enum import IntEnum

import pyarrow as pa
from pydantic import BaseModel

from intentrec.schemas.records import Record

REQUIRED_COLUMNS = ("user_id", "item_id", "timestamp")
OPTIONAL_COLUMNS = (
    *("anonymous_id", "event_type", "category"),
    *("reward", "propensity", "position", "event_id"),
)
ID_COLUMNS = ("user_id", "anonymous_id", "item_id", "event_id")
ITEM_COLUMNS = ("item_id", "category", "title", "price", "available", "vector")
DEFAULT_CONTEXT = "device"
IMPRESSION, CLICK, DISLIKE, SEARCH = "impression", "click", "dislike", "search"
CATEGORY_SEPARATOR = "|"

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
LATEST_MS = 7_258_118_400_000  # The start of 2200.
# This exceeds any time plus any window, so user * TIME_SPAN + time sorts by user and then time.
TIME_SPAN = 2**43

TIME_FORMAT = "%Y-%m-%d %H:%M UTC"  # For people to read.

MAX_ROW_BYTES = 16 << 20
MAX_ID_BYTES = 4_096  # Also of an event type and of a context value.
MAX_CATEGORY_BYTES = 65_536
MAX_CATEGORIES = 256  # The most that one item may have.
MAX_VECTOR_WIDTH = 4_096
MAX_CONTEXT_VALUES = 100_000
MAX_EVENT_TYPES = 200
MAX_EVENTS_PER_USER = 200_000
MAX_NAMED_FILES = 20  # In a verdict.


class EventStatus(IntEnum):
    """What the serving model knows of an event. With no such model, every event is new."""

    NEW = 0
    WITHHELD = 1  # It was in the Gate's sample.
    REVISED = 2  # It was learned, with another category, context, reward or propensity.
    LEARNED = 3


def context_field(name: str) -> str:
    """A context column's name in the event table, the examples and the signatures."""
    return f"context_{name}"


def to_datetime(millis: int) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=millis)


def to_millis(time: datetime) -> int:
    return round(time.timestamp() * 1000)


def is_impression(event_type: str) -> bool:
    return event_type.casefold() == IMPRESSION


def event_schema(context: Sequence[str]) -> pa.Schema:
    """Returns the event table's schema, with a column for each name in `context`.

    Missing text is "" and a missing number is NaN. Times are ms since the epoch.
    """
    return pa.schema(
        [
            ("user_id", pa.string()),
            ("timestamp", pa.int64()),
            ("item_id", pa.string()),
            ("event_type", pa.string()),
            ("category", pa.string()),
            ("reward", pa.float32()),
            ("propensity", pa.float32()),
            *((context_field(name), pa.string()) for name in context),
            ("position", pa.float32()),
            ("event_id", pa.string()),
        ]
    )


class RefusedEvents(Record):
    """The new events of a refused round, which later rounds leave out."""

    FILE = "RefusedEvents.json"

    id: str  # The id of the model that was refused.
    incumbent: str  # The model that served.
    settings: str  # The digest of the round's settings.
    events: int
    first: datetime
    last: datetime


class Surge(BaseModel):
    """A window of time, in ms since the epoch, in which `ids` new ids swarmed on one item."""

    item: str
    start: int
    stop: int
    ids: int
    spared: int  # The user hash of the one id that stands for them all.


class LogNotes(BaseModel):
    """What Ingest met that a verdict mentions. `metrics.json` has these too."""

    files_skipped: list[str] = []  # They lie among the log's files, but are not named like tables.
    files_faulty: list[str] = []  # Few of their rows, or none, could be used.
    rows_without_id: int = 0
    rows_in_surge: int = 0
    surge_ids: int = 0
    surge_items: list[str] = []  # Those of the latest surges.
    null_ids: int = 0  # How many ids were one of `data.null_ids`.
    reward_bounds: dict[str, float] = {}  # For each event type that has a reward past its bound.
    rewards_bounded: int = 0


class LogSummary(LogNotes, Record):
    """What Ingest found. The event table is `shards` files, each holding whole users."""

    FILE = "summary.json"

    shards: int
    context: list[str]
    rewards: dict[str, float]  # For every event type, for rows with no reward of their own.
    has_logging_policy: bool  # As in `FolderRecord`.
    shown: int = 0  # Impressions and events with a propensity, if the log records what was shown.
    contents: str  # A digest of the files' contents, and of the settings that read them.
    items: str  # A digest of the items table, ignoring availability. Empty if there is no table.
    files: int
    files_parsed: int
    rows_read: int
    rows_kept: int
    rows_new: int  # How many of the kept rows are new.
    rows_excluded: int
    rows_refused: int
    refused: list[RefusedEvents]
    rows_duplicate: int
    rows_over_user_limit: int
    rejected: dict[str, int]  # By reason.
    rejected_in: str | None
