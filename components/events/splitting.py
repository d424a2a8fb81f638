"""Chooses the log's end, the cutoff before it, and the users to hold out."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from intentrec.components.events.event_table import Shard, run_starts
from intentrec.components.events.log_end import find_start, log_end
from intentrec.components.runtime import files
from intentrec.models.losses.objectives import objective_of
from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import (
    MINUTE_MS,
    EventStatus,
    LogSummary,
    to_millis,
)
from intentrec.schemas.split import TICKS, Period, SplitPlan, UserSample, in_tail

MIN_EVENTS = 20
GATE_USERS = 2_000
TEST_USERS = 3_000
_VALIDATION_USERS = 60_000  # The validation slice holds at most this many users.
# A tenth of an hour's events is often too little to judge by. So a warm round tests on up to half
# of them, to reach WARM_TAIL_EVENTS, and withholds up to half of the tail's users, to reach
# WARM_GATE_USERS.
WARM_TAIL_EVENTS, WARM_GATE_USERS = 3_000, 200
# A trial needs far more evidence than a tie does. Its tail is a larger share, up to so many events,
# and half of the tail's users are withheld.
_TRIAL_SHARE, _TRIAL_TAIL_EVENTS = 0.4, 50_000
_LEAST_TIMELY = 100
_SAMPLED_TIMES = 2_000_000


@dataclass(frozen=True)
class _Table:
    folder: str
    summary: LogSummary

    def shards(self) -> Iterator[Shard]:
        return (Shard.read(self.folder, shard) for shard in range(self.summary.shards))

    def times(self, stride: int, keep: Callable[[Shard], np.ndarray]) -> np.ndarray:
        """The sorted times of every `stride`-th counted event that `keep` selects, and the last."""
        kept = (np.sort(s.time[keep(s) & s.is_counted])[::-stride] for s in self.shards())
        return np.sort(np.concatenate(list(kept)))


def split(
    events: str,
    config: Config,
    warm: bool = False,
    is_unjudged: bool = False,
    is_trial: bool = False,
) -> SplitPlan:
    """Plans a round's split in time and among users, as docs/pipeline.md describes.

    Args:
      events: the event table's folder.
      config: the settings.
      warm: whether the round continues from the incumbent, and so splits only its new events.
      is_unjudged: whether the incumbent's Gate had too few users to judge it.
      is_trial: whether the round tries a corrected policy, which must win outright.

    Raises:
      InputError: if the log is too small, `split.cutoff` lies outside it, or no event before the
        cutoff earns a reward.
    """
    table = _Table(events, files.read_record(events, LogSummary))
    settings, stride = config.split, _stride(table.summary.rows_kept)
    times = table.times(stride, lambda shard: shard.time > 0)
    if len(times) < MIN_EVENTS or times[0] == times[-1]:
        raise InputError(
            f"the log is too small to split in time: it has {table.summary.rows_kept:,} events at "
            f"{len(np.unique(times)):,} times. It needs {MIN_EVENTS} events and 2 times at least."
        )
    times = times[times <= log_end(times, table.shards)]
    learned, end = math.ceil(settings.newest_events / stride), int(times[-1])
    tested = EventStatus.NEW if warm else None
    if settings.cutoff is not None:
        cutoff = _check_cutoff(to_millis(settings.cutoff), times)
    elif warm:
        cutoff, tested = _warm_tail(table, end, settings.test_share)
    else:
        newest = times[times >= find_start(times)][-learned:]
        share = is_trial * min(_TRIAL_SHARE, _TRIAL_TAIL_EVENTS / stride / len(newest))
        share = max(share, settings.test_share)
        cutoff = _share_start(newest if newest[0] < newest[-1] else times, share)

    def is_tail(shard: Shard) -> np.ndarray:
        return in_tail(shard.time, shard.status, cutoff, end + 1, tested)

    earlier = table.times(stride, lambda shard: (shard.time <= end) & ~is_tail(shard))[-learned:]
    tail, reward = _LowestHashes(TEST_USERS), 0.0
    waiting = new = rewardable = new_rewarded = old = old_rewarded = 0
    for shard in table.shards():
        is_due, is_rewarded = shard.time <= end, shard.reward > 0
        is_new = np.isin(shard.status, (EventStatus.NEW, EventStatus.REVISED)) & is_due
        tail.add(shard.user_hash[is_tail(shard)])
        reward += shard.reward[is_due & ~is_tail(shard)].sum()
        waiting += int((~is_due).sum())
        new += int(is_new.sum())
        # The clicks on the very newest impressions may be yet to come.
        is_answered = table.summary.has_logging_policy & (shard.time < end - MINUTE_MS)
        rewardable += int((is_new & (~shard.is_impression | is_answered)).sum())
        new_rewarded += int((is_new & is_rewarded).sum())
        is_old = is_due & ~is_new
        old += int(is_old.sum())
        old_rewarded += int((is_old & is_rewarded).sum())
    if not reward:
        raise InputError("no event before the cutoff earns a reward, so there is nothing to learn")

    bounds = objective_of(config.model, table.summary.has_logging_policy).validation_events
    withheld = max(tail.count // 5, min(tail.count // 2, WARM_GATE_USERS) if warm else 0)
    if is_trial:
        withheld = tail.count // 2
    elif tested == EventStatus.WITHHELD:
        withheld = tail.count
    return SplitPlan(
        cutoff=cutoff,
        tested=tested,
        before_cutoff=_period(earlier, stride, max(cutoff, earlier[-1] + 1), has_tail=False),
        before_end=_period(times[-learned:], stride, end + 1, has_tail=True),
        # A warm round makes a set number of passes, so it needs no slice to stop on.
        validation=tail.sample(0, cutoff)
        if warm
        else _validation(table, earlier, stride, cutoff, bounds),
        test=tail.sample(tail.count, cutoff),
        gate=tail.sample(min(withheld, GATE_USERS), cutoff),
        pools_withheld=warm and is_unjudged,
        rows_waiting=waiting,
        new_events=new,
        new_rewardable=rewardable,
        new_rewarded=new_rewarded,
        old_rewarded_share=old_rewarded / max(old, 1),
    )


def _stride(events: int) -> int:
    return max(math.ceil(events / _SAMPLED_TIMES), 1)


def _share_start(times: np.ndarray, share: float) -> int:
    """The time at which the newest `share` of the events starts.

    It is later than the first time if possible, so that some events come before it.
    """
    second = min(np.searchsorted(times, times[0], "right"), len(times) - 1)
    return int(times[max(min(int(len(times) * (1 - share)), len(times) - 1), second)])


def _check_cutoff(cutoff: int, times: np.ndarray) -> int:
    if not times[0] < cutoff <= times[-1]:
        start, end = times[[0, -1]].astype("datetime64[ms]")
        raise InputError(f"split.cutoff must lie inside the log, which runs from {start} to {end}")
    return cutoff


def _warm_tail(table: _Table, end: int, share: float) -> tuple[int, EventStatus]:
    """Returns a warm round's cutoff, and the status of the events after it to test on.

    An export ranks for the present, so events that arrive long after they happened are no test of
    it. A round that has few other new events is tested on the sample that the last Gate withheld.
    """

    def times(stride: int, *statuses: EventStatus) -> np.ndarray:
        return table.times(stride, lambda b: np.isin(b.status, statuses) & (b.time <= end))

    stride, old_stride = _stride(table.summary.rows_new), _stride(table.summary.rows_kept)
    new, old = (
        times(stride, EventStatus.NEW),
        times(old_stride, EventStatus.LEARNED, EventStatus.REVISED),
    )
    size = max(share * len(new) * stride, WARM_TAIL_EVENTS)
    present = int(old[-math.ceil(size / old_stride) :][0]) if len(old) else 0
    timely = int((new >= present).sum())
    if timely * stride < _LEAST_TIMELY and 2 * timely <= len(new):
        withheld = times(1, EventStatus.WITHHELD)
        return int(withheld[0]) if len(withheld) else end + 1, EventStatus.WITHHELD
    cutoff = _share_start(new, max(share, min(size / stride / len(new), 0.5)))
    return max(cutoff, present), EventStatus.NEW


def _validation(
    table: _Table, earlier: np.ndarray, stride: int, cutoff: int, bounds: tuple[int, ...]
) -> UserSample:
    least, most = np.divide(bounds, stride)
    wanted = min(max(len(earlier) / 50, least), most, len(earlier) / 10)
    since, recent = (
        _share_start(earlier, wanted / len(earlier)),
        _LowestHashes(_VALIDATION_USERS),
    )
    for shard in table.shards():
        # Negating the hashes picks the highest ones, whereas the Gate picks the lowest. This keeps
        # the users who decide when training stops apart from the Gate's.
        recent.add(-shard.user_hash[(shard.time >= since) & (shard.time < cutoff)])
    # Where too many events share the slice's first time, only some of their users are held out.
    negated = recent.sample(
        int(recent.count * min(1.25 * wanted / (earlier >= since).sum(), 1)), since
    )
    return negated.model_copy(update={"low": -negated.high, "high": -negated.low})


def _period(times: np.ndarray, stride: int, stop: int, has_tail: bool) -> Period:
    ticks = times[(np.arange(1, TICKS + 1) * len(times) - 1) // TICKS]
    if stride > 1:  # The sample may have missed the very last events.
        ticks[-1] = stop - 1
    events = len(times) * stride
    return Period(start=times[0], stop=stop, ticks=ticks.tolist(), events=events, has_tail=has_tail)


class _LowestHashes:
    """Counts users across shards, and remembers the lowest of their hashes."""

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


def is_withheld(shard: Shard, plan: SplitPlan) -> np.ndarray:
    """Whether each event of `shard` is in the Gate's sample, which neither Trainer learns."""
    is_own = plan.is_tail(shard.time, shard.status) & plan.gate.holds(shard.user_hash, shard.time)
    return is_own | ((shard.status == EventStatus.WITHHELD) & plan.pools_withheld)


def learnable(shard: Shard, plan: SplitPlan, period: Period) -> Shard:
    """The events that a model may know at the end of `period`.

    Args:
      shard: all of one shard's events.
      plan: says which events are held out.
      period: `plan.before_cutoff`, which hides the tail, or `plan.before_end`, which hides only the
        Gate's sample.
    """
    hidden = is_withheld(shard, plan)
    if not period.has_tail:
        hidden |= plan.is_tail(shard.time, shard.status)
    return shard.where((shard.time < period.stop) & ~hidden)
