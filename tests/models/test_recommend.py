"""`recommend` and `intent`, on saved and reloaded exports with each index."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from intentrec.models.serving.partitions import Partitions
from intentrec.models.training.loop import Training
from intentrec.pipeline.client import Client, grpc_request
from intentrec.pipeline.experiments.simulator import START_MS, TOPICS
from intentrec.schemas.events import DAY_MS
from intentrec.schemas.split import TICKS
from tests.support import export_card, recommender_of, request, signatures_of

NOW = START_MS + 13 * DAY_MS
KNOWN = [f"{topic}-{number}" for topic in TOPICS for number in range(1, 16)]
ITEMS = st.sampled_from([*KNOWN, "brand-new"])
ROWS = st.fixed_dictionaries(
    {
        "history": st.lists(ITEMS, max_size=6),
        "k": st.sampled_from([0, 1, 2, 10, 300]),
        "exclude_ids": st.lists(ITEMS, max_size=3) | st.permutations(KNOWN).map(lambda i: i[:110]),
        "exclude_seen": st.booleans(),
        "categories": st.lists(st.sampled_from([*TOPICS[:3], "no-such"]), max_size=3),
    }
)
PLAIN = {"k": 300, "exclude_ids": [], "exclude_seen": False, "categories": []}


def inputs_of(rows):
    histories = [
        [(item, "click", NOW - 60_000 * (9 - n)) for n, item in enumerate(row["history"])]
        for row in rows
    ]
    inputs = request(histories, NOW)
    for name, dtype in (("k", tf.int32), ("explore", tf.int32), ("seed", tf.int64)):
        inputs[name] = tf.constant([row.get(name, 0) for row in rows], dtype)
    for name in ("exclude_ids", "categories"):
        inputs[name] = tf.ragged.constant([row[name] for row in rows], tf.string, 1).to_tensor("")
    return inputs | {"exclude_seen": tf.constant([row["exclude_seen"] for row in rows])}


@pytest.fixture(scope="module")
def approximate(shop, trained, tmp_path_factory):
    recommender = recommender_of(trained, shop, index="approximate", recall=0.01)
    assert recommender.index_summary.scanned < len(KNOWN) / 2
    return signatures_of(recommender, tmp_path_factory.mktemp("approximate"))


@pytest.mark.parametrize("index", ["serve", "approximate"])
def test_filters_against_a_naive_ranking(index, serve, request):
    call = request.getfixturevalue(index)

    @given(st.lists(ROWS, min_size=1, max_size=3))
    def check(rows):
        reply = call(inputs_of(rows), "recommend")
        assert reply["item_ids"].shape == (len(rows), max(row["k"] for row in rows))
        assert np.isfinite(reply["scores"]).all()
        assert (np.diff(reply["scores"]) <= 0).all()
        assert not reply["propensities"].any()
        for row, items, scores in zip(rows, reply["item_ids"], reply["scores"], strict=True):
            everything = serve(inputs_of([row | PLAIN]), "recommend")
            ranking = dict(
                zip(everything["item_ids"][0].astype(str), everything["scores"][0], strict=True)
            )
            assert set(ranking) == {"", *KNOWN, *row["history"]}
            banned = {"", *row["exclude_ids"], *(row["history"] if row["exclude_seen"] else [])}
            eligible = {
                item: score
                for item, score in ranking.items()
                if item not in banned
                and (not row["categories"] or item.partition("-")[0] in row["categories"])
            }
            count = min(row["k"], len(eligible))
            found = items[:count].astype(str)
            assert (items[count:] == b"").all()
            assert len(set(found) & set(eligible)) == count
            np.testing.assert_allclose(scores[:count], [eligible[i] for i in found], atol=1e-4)
            if index == "serve" or row["categories"] or row["k"] > 10:
                np.testing.assert_allclose(
                    scores[:count], list(eligible.values())[:count], atol=1e-4
                )
            alone = call(inputs_of([row]), "recommend")
            np.testing.assert_allclose(alone["scores"][0], scores[: row["k"]], atol=1e-4)

    check()


def test_with_no_filter_it_ranks_as_serving_default_does(serve):
    inputs = inputs_of([PLAIN | {"history": ["toys-1", "brand-new"], "k": 100}])
    np.testing.assert_equal(serve(inputs, "recommend")["item_ids"], serve(inputs)["item_ids"])


def test_place_by_place_items_turn_up_as_often_as_their_propensities_say(serve):
    row = PLAIN | {"history": ["toys-1"], "categories": ["toys"], "exclude_ids": KNOWN[-9:]}
    rows = [row | {"k": 4, "explore": 3, "seed": seed} for seed in range(6000)]
    reply, greedy = serve(inputs_of(rows), "recommend"), serve(inputs_of([row]), "recommend")
    items, stated = reply["item_ids"], reply["propensities"]
    assert (items[:, 0] == greedy["item_ids"][0, 0]).all()
    assert not stated[:, 0].any()
    assert (np.diff(reply["scores"]) <= 0).all()
    weight = dict(zip(greedy["item_ids"][0, :6], np.exp(greedy["scores"][0, :6]), strict=True))
    for place in (1, 2, 3):
        for above in {tuple(slate) for slate in items[:, :place]}:
            is_after = (items[:, :place] == above).all(1)
            left = {item: value for item, value in weight.items() if item not in above}
            for item, value in left.items():
                chance, is_drawn = value / sum(left.values()), items[is_after, place] == item
                np.testing.assert_allclose(stated[is_after, place][is_drawn], chance, rtol=1e-3)
                spread = np.sqrt(chance * (1 - chance) * len(is_drawn))
                assert abs(is_drawn.sum() - chance * len(is_drawn)) < 4 * spread + 1
    alone = serve(inputs_of(rows[17:18]), "recommend")
    np.testing.assert_equal(alone["item_ids"][0], items[17])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"k": [-1]}, "k must be from 0 to 10000"),
        ({"k": [10_001]}, "k must be from 0 to 10000"),
        ({"explore": [-1]}, "explore must be 0 or more"),
        ({"event_types": [["click", "click"]]}, "event_types must be as wide as item_ids"),
        ({"user_id": ["a", "b"]}, "user_id must have as many rows as item_ids"),
        ({"categories": [["toys"] * 1001]}, "categories must be at most 1000 wide"),
    ],
)
def test_a_malformed_request_is_told_why(serve, changes, cause):
    changed = {name: tf.constant(values) for name, values in changes.items()}
    with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
        serve(inputs_of([PLAIN | {"history": []}]) | changed, "recommend")


def test_intent_is_the_prior_and_follows_behaviour(shop, serve):
    searching = [("", "search", NOW - n * 20_000) for n in (3, 2, 1)]
    lingering = [("toys-1", "click", NOW - n * 200_000) for n in (3, 2, 1)]
    one, other = (serve(request([lingering, searching], NOW, user=user), "intent") for user in "ab")
    np.testing.assert_equal(one, other)
    assert one["mean"].shape == one["stddev"].shape == (2, 4)
    assert (one["stddev"] > 0).all()

    # The shared model has had fewer steps than a round's, and too few for its prior to settle.
    training = Training(shop.catalog(), shop.config, shop.paths(), np.ones(TICKS))
    training.policy.intent.head_start([batch.moments for batch in training.sample()], 0.005)
    mean = recommender_of(training, shop).intent(request([lingering, searching], NOW))["mean"]
    assert np.abs(mean[0] - mean[1]).max() > 0.5


def test_the_clients_grpc_request_is_answered(serve):
    card = export_card(history_events=5)
    client, events = (
        Client(card),
        [{"item_id": "toys-1", "event_type": "click", "timestamp": NOW - 540_000}],
    )
    row = client.instance("someone", events, {"device": "phone"}, NOW) | client.controls(k=7)
    sent = {name: tf.constant(tf.make_ndarray(t)) for name, t in grpc_request([row]).inputs.items()}
    expected = serve(inputs_of([PLAIN | {"history": ["toys-1"], "k": 7}]), "recommend")
    np.testing.assert_equal(serve(sent, "recommend")["item_ids"], expected["item_ids"])


def test_the_index_probes_until_it_meets_its_target_on_other_queries():
    random = np.random.default_rng(0)
    centres = random.normal(size=(50, 16))
    vectors, queries = (
        np.float32(centres[random.integers(50, size=n)] + random.normal(size=(n, 16)) / 2)
        for n in (20_000, 900)
    )
    best, scanned = np.argsort(queries[600:] @ -vectors.T)[:, :100], []
    for target in (0.6, 0.95):
        found = Partitions.fit(vectors, np.ones(len(vectors), bool), queries[:600], target)
        order, before = found.rank(queries[600:], found.scanned)
        hits = [
            np.isin(found.of_item[wanted], ranked[is_probed])
            for wanted, ranked, is_probed in zip(
                best, order.numpy(), (before < found.scanned).numpy(), strict=True
            )
        ]
        assert np.mean(hits) > target
        scanned.append(found.scanned)
    assert scanned[0] < scanned[1] < len(vectors) / 10
