import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from intentrec.models.features.history import NEVER, Events, window
from intentrec.pipeline.client import Client
from intentrec.schemas.history import Window
from tests.support import START, export_card


def kept_naively(is_own, width):
    own = [place for place, flag in enumerate(is_own) if flag][::-1][: width // 2]
    others = [place for place in reversed(range(len(is_own))) if place not in own]
    return sorted((own + others)[:width])


@given(st.lists(st.booleans()), st.lists(st.booleans(), min_size=1), st.integers(1, 9))
def test_training_and_serving_keep_the_same_events(other_user, is_own, width):
    expected, first = kept_naively(is_own, width), len(other_user)
    stop = first + len(is_own)
    rows, offsets = Window(np.array(other_user + is_own), width).rows(
        np.array([0, first]), np.array([first, stop])
    )
    assert rows[: offsets[1]].tolist() == kept_naively(other_user, width)
    assert (rows[offsets[1] :] - first).tolist() == expected

    time = tf.constant([[*range(len(is_own)), NEVER, NEVER]], tf.int64)
    places = window(Events(None, None, None, time, tf.constant([[*map(int, is_own), 1, 1]])), width)
    assert [place for place in places[0].numpy() if place < len(is_own)] == expected


def test_the_client_keeps_a_click_behind_many_impressions():
    shown = [{"item_id": n, "event_type": "impression", "timestamp": START + n} for n in range(900)]
    shown[3]["reward"] = 1
    row = Client(export_card(history_events=500)).instance("u", shown)
    assert row["item_ids"] == ["3", *map(str, range(401, 900))]
    assert row["event_types"] == ["click"] + ["impression"] * 499


def test_the_client_names_an_events_outcome():
    events = [
        {"event_type": "buy", "reward": -1},
        {"reward": 0},
        {"reward": 2},
        {"event_type": "view", "reward": 0},
        {"event_type": "view", "reward": 0, "propensity": 0.1},
    ]
    events = [event | {"timestamp": START + n} for n, event in enumerate(events)]
    row = Client(export_card(history_events=5)).instance("u", events)
    assert row["event_types"] == ["dislike", "impression", "", "view", "impression"]
