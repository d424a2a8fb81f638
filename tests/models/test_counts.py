"""What the policy reads from the catalogue and the history, against plain loops."""

from collections import Counter

import numpy as np
import pandas as pd
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from intentrec.models.data.recency import recency_weights
from intentrec.models.features import covisitation
from intentrec.models.features.history import NEVER, Events, History
from intentrec.models.features.inputs import Reader
from intentrec.models.features.repeats import describe_repeats
from intentrec.models.features.trends import Trends
from intentrec.schemas.catalog import COMPANIONS
from intentrec.schemas.split import TICKS
from tests.support import START, prepare

TIMELINES = st.lists(
    st.lists(st.tuples(st.integers(1, 8), st.integers(-1, 3)), max_size=12).map(sorted),
    min_size=1,
    max_size=3,
)


@given(TIMELINES, st.integers(1, 9))
def test_a_request_sees_strictly_earlier_events(timelines, now):
    padded = np.array([timeline + [(NEVER, -1)] * (13 - len(timeline)) for timeline in timelines])
    key = tf.constant(padded[..., 1], tf.int32)
    asked_at = tf.constant([[now, 9]] * len(timelines), tf.int64)
    history = History(
        Events(key, key, key, tf.constant(padded[..., 0]), tf.ones_like(key)), asked_at
    )
    repeats = describe_repeats(history, tf.ones_like(history.events.key, tf.float32))
    for row, timeline in enumerate(timelines):
        newest = {
            item: place for place, (time, item) in enumerate(timeline) if time < now and item >= 0
        }
        assert history.last_seen(2 * row, tf.range(5)).numpy().tolist() == [
            newest.get(n, -1) for n in range(5)
        ]
        assert np.flatnonzero(repeats.is_latest[row, 0]).tolist() == sorted(newest.values())
        for item, place in newest.items():
            times = [time for time, other in timeline if other == item and time < now]
            counted = np.expm1(2 * repeats.habit[row, place, :2].numpy())
            np.testing.assert_allclose(counted, [len(times) - 1, len(set(times))], atol=1e-4)


def test_trends_count_strictly_earlier_ticks(shop):
    catalog = shop.catalog()
    trends = Trends(catalog)
    for item in (0, 1, 17, len(catalog.items)):
        for tick in (0, *catalog.count_tick[catalog.count_item == item][:2], 900, TICKS):
            rows = (catalog.count_item == item) & (catalog.count_tick < tick)
            decay = 0.5 ** (
                (tick - 1 - catalog.count_tick[rows])
                / np.array([[2], [8], [32], [128], [512], [np.inf]])
            )
            found = np.exp(4 * trends.at(tf.constant([item]), int(tick)).numpy()[0, :6]) - 0.2
            np.testing.assert_allclose(
                found, decay @ catalog.count_events[rows], rtol=1e-3, atol=1e-5
            )


def test_covisits_are_the_unseen_neighbours_of_the_newest_earlier_visits(shop):
    catalog = shop.catalog()
    seen = ["books-1", "toys-9", "no-such-item", "toys-1"]
    index = {item: number for number, item in enumerate(catalog.items, 1)}
    for tick, serving in ((700, False), (TICKS, False), (TICKS, True)):
        reader = Reader(catalog, shop.config, serving)
        events = reader.events(
            tf.constant([seen]), tf.constant([["click"] * 4]), tf.constant([[1, 2, 3, 4]], tf.int64)
        )
        history = History(events, tf.constant([[9]], tf.int64))
        covisits = reader.inputs(
            history,
            tf.constant([0], tf.int64),
            tf.constant([tick]),
            {"device": tf.constant([""])},
            tf.zeros([1, 1]),
        ).covisits
        expected = Counter()
        for source in seen[-covisitation.SOURCES :]:
            rows = np.flatnonzero(
                (catalog.visit_item == index.get(source)) & (catalog.visit_tick < tick)
            )[-covisitation.VISITS :]
            expected.update(
                catalog.neighbour_item[rows][catalog.neighbour_tick[rows] < tick].tolist()
            )
        expected = {
            item: n for item, n in expected.items() if item and catalog.items[item - 1] not in seen
        }
        by_source = covisits.item.numpy().reshape(covisitation.SOURCES, -1)
        assert Counter(filter(None, by_source[:, :-COMPANIONS].ravel())) == expected != {}


def test_old_events_count_less_only_where_the_items_turn_over(tmp_path):
    random, when = np.random.default_rng(0), np.arange(120_000)
    log = {"user_id": random.integers(0, 9000, len(when)), "timestamp": START + when * 1000}
    weights = {
        name: recency_weights(
            prepare(pd.DataFrame({**log, "item_id": items}), tmp_path / name).catalog()
        )
        for name, items in (
            ("steady", random.integers(0, 50, len(when))),
            ("news", when // 300 + random.integers(0, 50, len(when))),
        )
    }
    assert weights["steady"].min() > 0.8
    assert weights["news"][TICKS // 2] < 0.3 < weights["news"][-1] == 1


def test_a_covisit_is_like_its_source_if_they_share_their_category(shop, trained):
    covisits = next(trained.sample()).inputs.covisits
    topic = np.array(["", *(item.partition("-")[0] for item in shop.catalog().items)])
    item = covisits.item.numpy().reshape(covisits.likeness.shape)
    is_alike = topic[item] == topic[covisits.source_item.numpy()[..., None]]
    assert (covisits.likeness.numpy() == is_alike)[item > 0].all()
    assert 0 < is_alike[item > 0].mean() < 1
