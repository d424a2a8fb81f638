"""Finds where a log really starts and ends."""

import numpy as np

_TRICKLE = 1 / 50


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


def find_start(times: np.ndarray) -> int:
    """Likewise, after a trickle of events that are dated long ago."""
    return -find_end(-times[::-1])
