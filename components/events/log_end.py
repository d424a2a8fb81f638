"""Finds where a log really starts and ends."""

from collections.abc import Callable, Iterable

import numpy as np

from intentrec.components.events.event_table import Shard, run_starts
from intentrec.schemas.events import MINUTE_MS

_TRICKLE = 1 / 50
# A thin stretch is traffic if it has this many users, whose sessions come at an even pace.
_LEAST_USERS, _UNEVENNESS = 50, 0.12
_SESSION_GAP = 30 * MINUTE_MS


def log_end(times: np.ndarray, shards: Callable[[], Iterable[Shard]]) -> int:
    """The time of the log's last event, not counting a trickle of events that are dated ahead.

    Args:
      times: the sorted times of the log's events, or of an even sample of them.
      shards: reads the event table, which is needed only if many events come after it thins out.
    """
    end = find_end(times)
    if (times > end).sum() < _LEAST_USERS:
        return end
    later, events, sessions = [], 0, 0
    for shard in shards():
        starts = run_starts(shard.user) | (np.diff(shard.time, prepend=0) > _SESSION_GAP)
        is_later = shard.is_counted & (shard.time > end)
        later.append(np.stack([shard.time, shard.user_hash, starts])[:, is_later])
        is_earlier = shard.is_counted & ~is_later
        events, sessions = events + is_earlier.sum(), sessions + starts[is_earlier].sum()
    rest = np.concatenate(later, 1)
    if rest.shape[1] < _LEAST_USERS:
        return end
    rest = rest[:, np.argsort(rest[0])]
    # The busy period may take a while to fade, so the later half alone can show that it is steady.
    for part in (rest, rest[:, rest.shape[1] // 2 :]):
        part = part[:, part[0] <= find_end(part[0])]
        pause = np.diff(rest[0, rest[0] <= part[0, -1]], prepend=end).max()
        if _is_traffic(part, pause, events / sessions):
            return int(part[0, -1])
    return end


def _is_traffic(part: np.ndarray, pause: int, usual: float) -> bool:
    """Whether a thin stretch goes on steadily, with many users in sessions of the `usual` length.

    Events that are dated ahead thin out further and further, or come one by one, or follow a long
    `pause`. The rows of `part` are each event's time, its user, and whether it starts a session.
    """
    time, user, starts = part
    sessions = time[starts > 0]
    if len(np.unique(user)) < _LEAST_USERS or len(sessions) < _LEAST_USERS:
        return False
    first, *middle, last = np.quantile(sessions, np.linspace(0.1, 0.9, 5))
    unevenness = np.abs(np.subtract(middle, np.linspace(first, last, 5)[1:-1])).max()
    is_ordinary = len(time) / len(sessions) > usual**0.5 * 0.9
    is_near = pause < time[-1] - time[0]
    return bool(is_ordinary and is_near and unevenness < _UNEVENNESS * (last - first))


def find_end(times: np.ndarray) -> int:
    """The time at which sorted `times` thin out to a trickle of events that are dated ahead.

    A running total starts nine tenths of the way through the events. It gains one for each event,
    and loses a fiftieth of the events that the usual rate would bring in the time that has passed.
    The end is where that total peaks.
    """
    first, last = len(times) // 10, len(times) * 9 // 10
    if times[first] == times[last]:
        return int(times[-1])
    usual_rate = (last - first) / (times[last] - times[first])
    later = times[last:]
    return int(later[np.argmax(np.arange(len(later)) - _TRICKLE * usual_rate * (later - later[0]))])


def find_start(times: np.ndarray) -> int:
    """The time at which sorted `times` really start, after a trickle of events dated long ago."""
    return -find_end(-times[::-1])
