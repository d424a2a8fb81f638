"""Split: chooses the log's end, the cutoff before it, and the users to hold out."""

import math
from collections.abc import Iterator
from datetime import timezone

import numpy as np
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component

from intentrec.components import files
from intentrec.components.artifacts import Events, Plan
from intentrec.components.event_table import Bucket, run_starts
from intentrec.schemas.config import Config, SplitConfig
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import LogSummary
from intentrec.schemas.split import TICKS, Period, SplitPlan, UserSample

MIN_EVENTS = 20
GATE_USERS = 2_000
TEST_USERS = 3_000
VALIDATION_EVENTS = (4_000, 30_000)  # A fiftieth of the log, within these bounds.
_SAMPLED_TIMES = 2_000_000
_TRICKLE = 1 / 50


@component
def Split(
    config: Parameter[str], events: InputArtifact[Events], plan: OutputArtifact[Plan]
) -> None:
    files.write_record(plan.uri, split(events.uri, Config.model_validate_json(config).split))


def split(events: str, settings: SplitConfig) -> SplitPlan:
    summary = files.read_record(events, LogSummary)

    def buckets() -> Iterator[Bucket]:
        return (Bucket.read(events, bucket) for bucket in range(summary.buckets))

    stride = math.ceil(summary.rows_kept / _SAMPLED_TIMES)
    times = np.concatenate([np.sort(bucket.time)[::-stride] for bucket in buckets()])
    times.sort()
    if len(times) < MIN_EVENTS or times[0] == times[-1]:
        raise InputError(
            f"the log is too small to split in time: it has {summary.rows_kept:,} events at "
            f"{len(np.unique(times)):,} times. It needs {MIN_EVENTS} events and 2 times at least."
        )
    times = times[times <= find_end(times)]
    learned = math.ceil(settings.newest_events / stride)
    end, cutoff = int(times[-1]), _choose_cutoff(times, learned, settings)
    earlier = times[times < cutoff][-learned:]
    least, most = np.divide(VALIDATION_EVENTS, stride)
    wanted = min(max(len(earlier) / 50, least), most, len(earlier) / 10)
    validation_since = _share_start(earlier, wanted / len(earlier))

    tail, recent = _LowestHashes(TEST_USERS), _LowestHashes(2 * VALIDATION_EVENTS[1])
    waiting, reward = 0, 0.0
    for bucket in buckets():
        time, user_hash = bucket.time, bucket.user_hash
        tail.add(user_hash[(time >= cutoff) & (time <= end)])
        # Negated, so that the users who stop training early are not the Gate's.
        recent.add(-user_hash[(time >= validation_since) & (time < cutoff)])
        waiting += int((time > end).sum())
        reward += bucket.reward[time < cutoff].sum()
    if not reward:
        raise InputError("no event before the cutoff earns a reward, so there is nothing to learn")

    # Where too many events share the slice's first time, only some of their users are held out.
    validators = int(recent.count * min(1.25 * wanted / (earlier >= validation_since).sum(), 1))
    validation = recent.sample(validators, validation_since)
    return SplitPlan(
        before_cutoff=_period(earlier, stride, cutoff),
        before_end=_period(times[-learned:], stride, end + 1),
        validation=validation.model_copy(update={"low": -validation.high, "high": -validation.low}),
        test=tail.sample(tail.count, cutoff),
        gate=tail.sample(min(tail.count // 5, GATE_USERS), cutoff),
        rows_waiting=waiting,
    )


def find_end(times: np.ndarray) -> int:
    """The time at which sorted `times` thin out to a trickle of events that are dated ahead.

    Each event counts one for going on, and each unit of time counts against it by a fiftieth of
    the log's usual rate. The end is where that sum peaks.
    """
    first, last = len(times) // 10, len(times) * 9 // 10
    if times[first] == times[last]:
        return int(times[-1])
    usual_rate = (last - first) / (times[last] - times[first])
    later = times[last:]
    return int(later[np.argmax(np.arange(len(later)) - _TRICKLE * usual_rate * (later - later[0]))])


def _share_start(times: np.ndarray, share: float) -> int:
    """Where the newest `share` of the events starts: after the first time, if there is another."""
    second = min(np.searchsorted(times, times[0], "right"), len(times) - 1)
    return int(times[max(min(int(len(times) * (1 - share)), len(times) - 1), second)])


def _choose_cutoff(times: np.ndarray, learned: int, settings: SplitConfig) -> int:
    if settings.cutoff is None:
        newest = times[-learned:]
        return _share_start(newest if newest[0] < newest[-1] else times, settings.test_share)
    chosen = settings.cutoff.replace(tzinfo=settings.cutoff.tzinfo or timezone.utc)
    cutoff = round(chosen.timestamp() * 1000)
    if not times[0] < cutoff <= times[-1]:
        start, end = times[[0, -1]].astype("datetime64[ms]")
        raise InputError(f"split.cutoff must lie inside the log, which runs from {start} to {end}")
    return cutoff


def _period(times: np.ndarray, stride: int, stop: int) -> Period:
    ticks = times[(np.arange(1, TICKS + 1) * len(times) - 1) // TICKS]
    if stride > 1:  # The sample may have missed the very last events.
        ticks[-1] = stop - 1
    return Period(start=times[0], stop=stop, ticks=ticks.tolist(), events=len(times) * stride)


class _LowestHashes:
    """Counts users across buckets, and remembers the lowest of their hashes."""

    def __init__(self, most: int) -> None:
        self.count = 0
        self._most = most
        self._lowest = np.empty(0, np.int64)

    def add(self, user_hash: np.ndarray) -> None:
        users = user_hash[run_starts(user_hash)]
        self.count += len(users)
        self._lowest = np.sort(np.concatenate([self._lowest, users]))[: self._most]

    def sample(self, users: int, since: int) -> UserSample:
        users = min(users, self._most)
        low, high = self._lowest[[0, users - 1]].tolist() if users else (1, 0)
        return UserSample(low=low, high=high, since=since, users=users)
