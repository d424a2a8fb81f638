import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from intentrec.models.features.behaviour import Activity
from intentrec.schemas.config import BehaviourConfig
from intentrec.schemas.events import MINUTE_MS
from intentrec.schemas.features import x_names, y_names

WINDOW, GAP, DAY = 5, 3, 24 * 60
MINUTES = st.one_of(st.integers(1, 25), st.integers(DAY + 1, DAY + 25))
# user, minute, item (-1 for none), type
EVENTS = st.lists(
    st.tuples(st.integers(0, 2), MINUTES, st.integers(-1, 2), st.integers(0, 2)), max_size=40
).map(sorted)


def naive_counts(timeline, start, stop):
    inside = [(n, event) for n, event in enumerate(timeline) if start <= event[1] < stop]
    new = [
        event
        for n, event in inside
        if event[2] >= 0
        and not any(old[2] == event[2] and event[1] - old[1] <= DAY for old in timeline[:n])
    ]
    by_type = [sum(event[3] == kind for _, event in inside) for kind in range(3)]
    moments = sorted({event[1] for _, event in inside})
    return [
        *by_type,
        len({event[2] for _, event in inside} - {-1}),
        len(new),
        len(moments),
        *(count / max(len(moments), 1) for count in by_type),
        60 * np.diff(moments).mean() if len(moments) > 1 else 0,
    ]


def naive_session(timeline, now):
    session = [now]
    for _, minute, _, _ in reversed(timeline):
        if minute < now and session[-1] - minute <= GAP:
            session.append(minute)
    idle = now - session[1] if len(session) > 1 else GAP
    return [len(session) - 1, (now - session[-1]) * 60, idle * 60]


@given(EVENTS, st.lists(st.tuples(st.integers(0, 3), MINUTES), min_size=1, max_size=8))
def test_windows_and_sessions_match_a_naive_count(events, requests):
    user, minute, item, kind = np.array(events, np.int64).reshape(-1, 4).T
    settings = BehaviourConfig(window_minutes=WINDOW, session_gap_minutes=GAP)
    columns = (user, minute * MINUTE_MS, item.astype(np.int32), kind.astype(np.int32))
    activity = Activity(*map(tf.constant, columns), 2, settings)
    asker, now = tf.unstack(tf.constant(requests, tf.int64), axis=1)
    x, y = activity.past(asker, now * MINUTE_MS), activity.future(asker, now * MINUTE_MS)
    assert (x.shape[1], y.shape[1]) == (len(x_names("ab")), len(y_names("ab")))
    for row, (who, at) in enumerate(requests):
        timeline = [event for event in events if event[0] == who]
        past = naive_counts(timeline, at - WINDOW, at) + naive_session(timeline, at)
        np.testing.assert_allclose(x[row], np.log1p(past), rtol=1e-6)
        np.testing.assert_allclose(
            y[row], np.log1p(naive_counts(timeline, at, at + WINDOW)), rtol=1e-6
        )
