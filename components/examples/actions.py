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


@dataclass(frozen=True)
class Actions:
    is_action: np.ndarray
    reward: np.ndarray  # With its outcomes'.
    returns: np.ndarray
    propensity: np.ndarray

    @classmethod
    def of(cls, shard: Shard, stop: int, settings: BehaviourConfig) -> Self:
        user, time, window = shard.user, shard.time, settings.outcome_minutes * MINUTE_MS
        is_action, reward = join_outcomes(
            user, time, shard.item, shard.is_impression, shard.reward, window
        )
        return cls(
            is_action,
            reward,
            discounted_returns(user, time, is_action, reward, stop, settings),
            logged_propensities(user, time, is_action, shard.propensity),
        )


def join_outcomes(
    user: np.ndarray,
    time: np.ndarray,
    item: np.ndarray,
    is_impression: np.ndarray,
    reward: np.ndarray,
    window_ms: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Moves each outcome's reward to the latest impression of its item.

    Returns which events are actions, and every event's reward after the move. An event with no
    item is no action, but keeps its reward for the returns of earlier actions.
    """
    is_action, reward = item >= 0, reward.astype(np.float64)
    if not is_impression.any():
        return is_action, reward
    # A coarse clock can give an impression and its click the same time.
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
    """β: the chance that one of a moment's places holds the action's item. 0 where it is unknown.

    The behaviour head estimates the same thing. In a slate with some places drawn, the others are
    fixed, and certain to hold their items.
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
    """
    returns = np.zeros(len(user))
    rows = np.flatnonzero(is_action | (reward > 0))
    if not len(rows):
        return returns
    starts = run_starts(user[rows], time[rows])
    step_of = np.cumsum(starts) - 1
    step_user, step_time = user[rows][starts], time[rows][starts]
    step_reward = np.bincount(step_of, reward[rows])
    step, discount = np.arange(len(step_user)), settings.discount
    horizon = round(settings.horizon_minutes * MINUTE_MS)
    gap = settings.session_gap_minutes * MINUTE_MS

    clock = step_user * TIME_SPAN + step_time
    beyond = np.searchsorted(clock, clock + horizon, "right")
    # Sum over all later rows, then take off what lies past the horizon or belongs to other users.
    onward = np.append(lfilter([1], [1, -discount], step_reward[::-1])[::-1], 0)
    future = discount * onward[step + 1] - discount ** (beyond - step) * onward[beyond]
    rewarded_before = np.append(0, np.cumsum(step_reward > 0))
    future = np.where(rewarded_before[beyond] > rewarded_before[step + 1], future.clip(0), 0)

    session = np.cumsum(np.diff(clock, prepend=clock[0]) > gap)
    session_mean = np.bincount(session, step_reward) / np.bincount(session)
    last = beyond - 1
    is_cut_short = (step_time + horizon >= stop) & (stop - step_time[last] <= gap)
    future += is_cut_short * discount ** (beyond - step) * session_mean[session[last]]

    returns[rows] = reward[rows] + future[step_of]
    return returns * is_action
