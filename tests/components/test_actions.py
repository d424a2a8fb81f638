import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from intentrec.components.examples.actions import discounted_returns, join_outcomes
from intentrec.schemas.config import BehaviourConfig
from intentrec.schemas.events import MINUTE_MS

# user, minute, item (-1 for none), a flag, reward
EVENTS = st.lists(
    st.tuples(
        st.integers(0, 2),
        st.integers(1, 40),
        st.integers(-1, 2),
        st.booleans(),
        st.sampled_from([0, 0, 1, 2.5]),
    ),
    min_size=1,
    max_size=40,
).map(sorted)


def columns(events):
    user, minute, item, flag, reward = map(np.array, zip(*events, strict=True))
    return user, minute * MINUTE_MS, item, flag, reward


def test_a_click_is_its_impressions_reward():
    events = [
        (0, 1, 7, True, 0),
        (0, 2, 7, False, 1),
        (0, 3, 7, False, 4),
        (0, 9, 8, False, 1),
        (0, 40, 7, False, 1),
    ]
    is_action, reward = join_outcomes(*columns(events), 30 * MINUTE_MS)
    assert is_action.tolist() == [True, False, False, True, True]
    assert reward.tolist() == [5, 0, 0, 1, 1]


@given(EVENTS)
def test_outcomes_match_a_naive_join(events):
    actions, rewards = [event[2] >= 0 for event in events], [event[4] for event in events]
    for index, (user, minute, item, is_impression, reward) in enumerate(events):
        shown = [
            n
            for n, e in enumerate(events)
            if e[3] and (e[0], e[2]) == (user, item) and 0 <= minute - e[1] <= 5
        ]
        if shown and item >= 0 and not is_impression:
            actions[index], rewards[index] = False, 0
            rewards[shown[-1]] += reward
    is_action, reward = join_outcomes(*columns(events), 5 * MINUTE_MS)
    assert is_action.tolist() == actions
    assert reward.tolist() == rewards


def test_returns_worked_out_by_hand():
    events = [
        (0, 1, 0, True, 1),
        (0, 2, 0, True, 0),
        (0, 3, 0, True, 4),
        (0, 3, 1, True, 4),
        (0, 900, 0, True, 8),
    ]
    user, time, _, is_action, reward = columns(events)
    returns = discounted_returns(
        user, time, is_action, reward, 10**12, BehaviourConfig(discount=0.5)
    )
    np.testing.assert_allclose(returns, [1 + 0 / 2 + 8 / 4, 0 + 8 / 2, 4, 4, 8])


@given(EVENTS, st.sampled_from([0, 0.3, 0.99]), st.integers(41, 50))
def test_returns_match_a_naive_sum(events, discount, stop):
    horizon, gap = 12, 4
    expected = []
    for user, minute, _, is_action, reward in events:
        steps = {}
        for other in events:
            if other[0] == user and (other[3] or other[4]):
                steps[other[1]] = steps.get(other[1], 0) + other[4]
        later = [total for at, total in steps.items() if minute < at <= minute + horizon]
        if is_action and minute + horizon >= stop and stop - max(steps) <= gap:
            session = [max(steps)]
            for at in sorted(steps, reverse=True)[1:]:
                if session[-1] - at <= gap:
                    session.append(at)
            later.append(np.mean([steps[at] for at in session]))
        expected.append(is_action * (reward + sum(discount**k * r for k, r in enumerate(later, 1))))
    settings = BehaviourConfig(discount=discount, horizon_minutes=horizon, session_gap_minutes=gap)
    user, time, _, is_action, reward = columns(events)
    returns = discounted_returns(user, time, is_action, reward, stop * MINUTE_MS, settings)
    np.testing.assert_allclose(returns, expected, atol=1e-9)
    assert not returns[np.array(expected) == 0].any()
