"""Finds where a log really starts and ends."""

import numpy as np

_TRICKLE = 1 / 50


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
