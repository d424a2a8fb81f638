"""The bodies of requests and replies. docs/server.md states their limits."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Self

import pyarrow.compute as pc
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StrictFloat,
    StrictInt,
    StrictStr,
    model_validator,
)

from intentrec.schemas.events import MAX_CATEGORIES
from intentrec.schemas.ids import NO_ID_PATTERNS
from intentrec.schemas.signatures import MAX_K

MAX_BODY_BYTES = 1 << 20
MAX_LIST = 1_000
_EARLIEST, _AHEAD = datetime(1974, 1, 1, tzinfo=UTC), timedelta(days=1)


def _check_id(value: object) -> object:
    # Arrow's regular expressions take linear time, whatever a caller sends.
    if (
        re.search(r"[+{[]", str(value))
        and pc.match_substring_regex(str(value), "|".join(NO_ID_PATTERNS)).as_py()
    ):
        raise ValueError("a round would not read this as an id")
    return value


def _check_time(time: datetime) -> datetime:
    time = time.replace(tzinfo=time.tzinfo or UTC)
    if not _EARLIEST <= time <= datetime.now(UTC) + _AHEAD:
        raise ValueError("it must be from 1974 until a day from now")
    return time


# A character takes four bytes at most, so this many stay within the log's limit on an id.
type Text = Annotated[StrictStr, Field(max_length=1_000)]
type Id = Annotated[
    Text | Annotated[StrictInt | StrictFloat, Field(gt=-(10**38), lt=10**38)],
    AfterValidator(_check_id),
]
type Ids = Annotated[list[Id], Field(max_length=MAX_LIST)]
type Share = Annotated[float, Field(ge=0, le=1)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class ForUser(Body):
    """Names a user, or else a guest."""

    user_id: Id | None = None
    anonymous_id: Id | None = None
    context: dict[Text, Text | StrictFloat | None] = {}

    @model_validator(mode="after")
    def _check_user(self) -> Self:
        if self.user_id in (None, "") and self.anonymous_id in (None, ""):
            raise ValueError("user_id or anonymous_id is needed")
        return self


class Event(ForUser):
    """A row of the log. A context column may also be given under its own name."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Text | StrictFloat | None] = Field(init=False)

    item_id: Id | None = None
    timestamp: Annotated[datetime, AfterValidator(_check_time)] | None = None
    event_type: Text | None = None
    category: (
        Annotated[
            Text, Field(pattern=rf"""^[^|,'"]*([|,'"][^|,'"]*){{0,{MAX_CATEGORIES // 2}}}$""")
        ]
        | None
    ) = None
    reward: Annotated[float, Field(ge=-1e11, le=1e11)] | None = None
    propensity: Share | None = None
    position: Annotated[float, Field(ge=0, le=1e9)] | None = None
    event_id: Id | None = None


class Events(Body):
    events: Annotated[list[Event], Field(max_length=MAX_LIST)]


class Filters(Body):
    k: Annotated[int, Field(ge=1, le=MAX_K)] = 10
    exclude_ids: Ids = []
    categories: Annotated[list[Text], Field(max_length=100)] = []


class Recommend(ForUser, Filters):
    """The controls are those of the `slate` signature."""

    exclude_seen: bool = False
    explore: Annotated[int, Field(ge=0, le=MAX_K)] = 1
    seed: Annotated[int, Field(ge=-(2**63), lt=2**63)] | None = None
    diversity: Share = 0
    boost_ids: Ids = []
    boost_factors: Annotated[
        list[Annotated[float, Field(ge=0, le=1e30)]], Field(max_length=MAX_LIST)
    ] = []
    log: bool = True

    @model_validator(mode="after")
    def _check_boosts(self) -> Self:
        if len(self.boost_ids) != len(self.boost_factors):
            raise ValueError("boost_factors must be as long as boost_ids")
        return self


class Rank(ForUser):
    candidate_ids: Ids


class Similar(Filters):
    item_id: Id


class Preview(Body):
    """What the page asks: a user's list, as if they had also clicked these items."""

    user_id: Text
    clicked: Ids = []
    diversity: Share = 0


class Item(BaseModel):
    item_id: str
    score: float
    propensity: float
    reason: str


class Items(BaseModel):
    model_id: str
    items: list[Item]


class Refusal(Exception):
    """A request that cannot be answered, with the `field` at fault and the HTTP `status`."""

    def __init__(self, field: str, why: str, status: int = 422) -> None:
        super().__init__(f"{field}: {why}")
        self.status = status
