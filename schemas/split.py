"""Where a round cuts the log in time, and which users it holds out."""

import numpy as np
from pydantic import BaseModel

from intentrec.schemas.events import EventStatus
from intentrec.schemas.records import Record

TICKS = 2048


class UserSample(BaseModel):
    """The users whose hash lies in [low, high], from the time `since` on."""

    low: int
    high: int
    since: int
    users: int

    def holds(self, user_hash: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Returns which events are in the sample, given each one's user hash and time in ms."""
        return (user_hash >= self.low) & (user_hash <= self.high) & (time >= self.since)


class Period(BaseModel):
    """The events that are learned: from `start`, and before `stop`. Older ones are only history.

    `ticks` are the times that cut them into TICKS slices with equally many events. They are the
    model's clock, so it needs no setting for whether items age in hours or in months.
    """

    start: int
    stop: int
    ticks: list[int]
    events: int
    has_tail: bool


class SplitPlan(Record):
    """A round's training periods and held-out users. Times are ms since the epoch."""

    FILE = "plan.json"

    cutoff: int
    # A warm round's tail holds only events with this status, since the model that it starts from
    # covers the others. It is None in a cold round.
    tested: EventStatus | None
    before_cutoff: Period
    before_end: Period
    validation: UserSample
    test: UserSample
    gate: UserSample
    # Whether the events that earlier rounds withheld stay so, and join the Gate's sample, because
    # they have been too few to judge by.
    pools_withheld: bool = False
    rows_waiting: int  # Dated after the log's end.
    new_events: int  # Events that are new or revised, up to the log's end.
    # The same, but without impressions in a folder that began with none.
    new_rewardable: int = 0
    new_rewarded: int  # How many of the new events earn a reward.
    old_rewarded_share: float

    @property
    def warm(self) -> bool:
        return self.tested is not None

    def is_tail(self, time: np.ndarray, status: np.ndarray) -> np.ndarray:
        return in_tail(time, status, self.cutoff, self.before_end.stop, self.tested)


def in_tail(
    time: np.ndarray, status: np.ndarray, cutoff: int, stop: int, tested: EventStatus | None
) -> np.ndarray:
    """Returns bool [E]: which events are in the tail, the newest part that tests the model.

    Args:
      time: int [E], each event's time in ms since the epoch.
      status: int [E], each event's `EventStatus`.
      cutoff: the tail's first time.
      stop: the first time after the tail.
      tested: if given, only events with this status are in the tail.
    """
    is_inside = (time >= cutoff) & (time < stop)
    return is_inside if tested is None else is_inside & (status == tested)
