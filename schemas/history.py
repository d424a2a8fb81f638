"""What a history holds: the type that each event has in it, and which events it keeps.

The data steps and the client both follow these rules. Nothing here needs TensorFlow.
"""

import numpy as np
from numpy.typing import ArrayLike

from intentrec.schemas.events import CLICK, DISLIKE, IMPRESSION

RESERVED_TYPES = (DISLIKE, CLICK, IMPRESSION)


def sign_of(event_type: str) -> int:
    """What an event of this type says of its item: 1 liked, 0 only shown, or -1 disliked."""
    return {IMPRESSION: 0, DISLIKE: -1}.get(event_type.casefold(), 1)


def reserved_type(
    is_impression: np.ndarray | bool,
    is_untyped: np.ndarray | bool,
    reward: ArrayLike,
    propensity: ArrayLike,
) -> np.ndarray:
    """A history carries no rewards, so an event's type must say how it went.

    Args:
      is_impression: whether the log calls each event an impression.
      is_untyped: whether the log gives it no type.
      reward: its own reward, or NaN.
      propensity: its logged propensity, or NaN.

    Returns:
      For each event, the place in RESERVED_TYPES of the type that it takes, or -1 to keep its own.
    """
    reward = np.asarray(reward)
    was_shown = (np.asarray(propensity) > 0) | is_untyped
    cases = [reward < 0, (reward > 0) & is_impression, (reward == 0) & was_shown]
    return np.select(cases, range(len(cases)), -1)


def protected(width: int) -> int:
    """How many of a user's own newest events no number of impressions can push out of a history."""
    return width // 2


class Window:
    """Chooses the events of histories: the newest, but with the `protected` ones among them.

    Args:
      is_own: bool [E], false for impressions. Each user's events are together, oldest first.
      width: the most events in a history.
    """

    def __init__(self, is_own: np.ndarray, width: int) -> None:
        self._width, self._own_before = width, np.append(0, np.cumsum(is_own))
        self._shown_before = np.arange(len(is_own) + 1) - self._own_before
        # A history is a run of the user's own events and then a run of all events.
        self._pool = np.append(np.arange(len(is_own)), np.flatnonzero(is_own))

    def rows(
        self, first: np.ndarray, stop: np.ndarray, end: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the events of all the histories end to end, and the offsets [H + 1] between them.

        Args:
          first: int [H], the first event of each history's user.
          stop: int [H], the first event that comes after each history.
          end: int [H]. If given, all events from `stop` up to here follow each history.
        """
        oldest = np.maximum(
            self._own_before[stop] - protected(self._width), self._own_before[first]
        )
        cut = np.searchsorted(self._shown_before, stop - self._width - oldest)
        cut = np.maximum.reduce([cut, stop - self._width, first])
        own = np.array([oldest, np.maximum(self._own_before[cut], oldest)])
        own += len(self._own_before) - 1
        bounds = np.stack([own, [cut, stop if end is None else end]], 2)
        places, offsets = ranges(*bounds.reshape(2, -1))
        return self._pool[places], offsets[::2]


def ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Concatenates the ranges from each start up to, but not including, its stop.

    Args:
      starts: [ranges], each range's first index.
      stops: [ranges], the index after each range's last.

    Returns:
      All the indices, and [ranges + 1] offsets at which each range begins and the last one ends.
    """
    offsets = np.append(0, np.cumsum(stops - starts))
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], stops - starts), offsets
