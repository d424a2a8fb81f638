"""Where a round cuts the log in time, and which users it holds out."""

import numpy as np
from pydantic import BaseModel

TICKS = 2048


class UserSample(BaseModel):
    """The users whose hash lies in [low, high], from the time `since` on."""

    low: int
    high: int
    since: int
    users: int

    def holds(self, user_hash: np.ndarray, time: np.ndarray) -> np.ndarray:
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


class SplitPlan(BaseModel):
    """Times are ms since the epoch."""

    before_cutoff: Period
    before_end: Period
    validation: UserSample
    test: UserSample
    gate: UserSample
    rows_waiting: int  # Dated after the log's end.
