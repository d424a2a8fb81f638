"""Which events are actions, and what each one earns in the long run.

Every function takes arrays with one value per event, sorted by user and then by time.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.signal import lfilter

from intentrec.components.events.event_table import Shard, run_starts
from intentrec.schemas.config import BehaviourConfig
from intentrec.schemas.events import MINUTE_MS, TIME_SPAN
from intentrec.schemas.features import MOST_PLACES


@dataclass(frozen=True)
class Actions:
    """What each event of a shard means for training. Every array is [events].

    Args:
      is_action: whether the event has an item, and is not the outcome of an impression.
      reward: the event's reward, after outcomes have passed theirs to their impressions.
      returns: the discounted return, or 0 where the event is no action.
      propensity: β, or 0 where it is unknown.
      place: the event's place in its slate, from 1, or 0 where that is unknown.
    """

    is_action: np.ndarray
    reward: np.ndarray
    returns: np.ndarray
    propensity: np.ndarray
    place: np.ndarray

    @classmethod
    def of(cls, shard: Shard, stop: int, settings: BehaviourConfig) -> Self:
        """Finds the actions of `shard`, whose events are known up to the time `stop`, in ms."""
        user, time, window = shard.user, shard.time, settings.outcome_minutes * MINUTE_MS
        is_action, reward = join_outcomes(
            user, time, shard.item, shard.is_impression, shard.reward, window
        )
        return cls(
            is_action,
            reward,
            discounted_returns(user, time, is_action, reward, stop, settings),
            logged_propensities(user, time, is_action, shard.propensity),
            _places(shard),
        )


def _places(shard: Shard) -> np.ndarray:
    """A position counts only in a slate: a moment that has an impression or a propensity."""
    moment = np.cumsum(run_starts(shard.user, shard.time))
    is_slate = np.bincount(moment, shard.is_impression | (shard.propensity > 0))[moment] > 0
    place = np.minimum(shard.column("position").to_numpy() + 1, MOST_PLACES)
    return np.nan_to_num(place).astype(np.int64) * is_slate


def join_outcomes(
    user: np.ndarray,
    time: np.ndarray,
    item: np.ndarray,
    is_impression: np.ndarray,
    reward: np.ndarray,
    window_ms: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Moves each outcome's reward to the latest impression of its item.

    An event with no item is no action, but keeps its reward for the returns of earlier actions.

    Args:
      user: each event's user code.
      time: each event's time, in ms.
      item: each event's item code, or -1 for none.
      is_impression: whether the event only showed its item.
      reward: each event's own reward.
      window_ms: how long after an impression an event still counts as its outcome.

    Returns:
      Which events are actions, and every event's reward after the move.
    """
    is_action, reward = item >= 0, reward.astype(np.float64)
    if not is_impression.any():
        return is_action, reward
    # Impressions sort first, since a coarse clock can give one the same time as its click.
    order = np.lexsort((~is_impression, time, item, user))
    latest = np.maximum.accumulate(np.where(is_impression[order], np.arange(len(order)), 0))
    shown = np.empty_like(order)
    shown[order] = order[latest]
    is_outcome = is_action & ~is_impression & is_impression[shown]
    is_outcome &= (user[shown] == user) & (item[shown] == item) & (time - time[shown] <= window_ms)
    owner = np.where(is_outcome, shown, np.arange(len(order)))
    return is_action & ~is_outcome, np.bincount(owner, reward, len(order))


def logged_propensities(
    user: np.ndarray, time: np.ndarray, is_action: np.ndarray, propensity: np.ndarray
) -> np.ndarray:
    """β: the chance that a random place in a slate holds the action's item, or 0 if unknown.

    The behaviour head estimates the same thing. Where only some places of a slate have a
    propensity, the others are taken to be fixed, and so certain to hold their items.

    Args:
      user: each event's user code.
      time: each event's time, in ms.
      is_action: as `join_outcomes` returns it.
      propensity: each event's logged propensity, or 0 for none.
    """
    moment, is_drawn = np.cumsum(run_starts(user, time)), is_action & (propensity > 0)
    places, drawn = (np.bincount(moment, flags)[moment] for flags in (is_action, is_drawn))
    return is_action * np.where(is_drawn, propensity * drawn, drawn > 0) / np.maximum(places, 1)


def discounted_returns(
    user: np.ndarray,
    time: np.ndarray,
    is_action: np.ndarray,
    reward: np.ndarray,
    stop: int,
    settings: BehaviourConfig,
) -> np.ndarray:
    """R = own reward + Σ γ^k · (reward of the k-th later step within the horizon); 0 for no action.

    A step is a moment with an action or a reward. Where a session is still open at `stop`, what
    would have followed is estimated as one more step at that session's mean reward.

    Args:
      user: each event's user code.
      time: each event's time, in ms.
      is_action: as `join_outcomes` returns it.
      reward: as `join_outcomes` returns it.
      stop: the time from which events are unknown, in ms.
      settings: gives the discount γ, the horizon and the session gap.
    """
    returns = np.zeros(len(user))
    rows = np.flatnonzero(is_action | (reward != 0))
    if not len(rows):
        return returns
    starts = run_starts(user[rows], time[rows])
    step_of = np.cumsum(starts) - 1
    step_user, step_time = user[rows][starts], time[rows][starts]
    step_reward = np.bincount(step_of, reward[rows])
    step, discount = np.arange(len(step_user)), settings.gamma
    horizon = round(settings.horizon_minutes * MINUTE_MS)
    gap = settings.session_gap_minutes * MINUTE_MS

    clock = step_user * TIME_SPAN + step_time
    beyond = np.searchsorted(clock, clock + horizon, "right")
    # Sum over all later rows, then take off what lies past the horizon or belongs to other users.
    onward = np.append(lfilter([1], [1, -discount], step_reward[::-1])[::-1], 0)
    future = discount * onward[step + 1] - discount ** (beyond - step) * onward[beyond]
    rewarded_before = np.append(0, np.cumsum(step_reward != 0))
    future = np.where(rewarded_before[beyond] > rewarded_before[step + 1], future, 0)
    if reward.min() >= 0:  # Rounding must not turn a small return negative.
        future = future.clip(0)

    session = np.cumsum(np.diff(clock, prepend=clock[0]) > gap)
    session_mean = np.bincount(session, step_reward) / np.bincount(session)
    last = beyond - 1
    is_cut_short = (step_time + horizon >= stop) & (stop - step_time[last] <= gap)
    future += is_cut_short * discount ** (beyond - step) * session_mean[session[last]]

    returns[rows] = reward[rows] + future[step_of]
    return returns * is_action
