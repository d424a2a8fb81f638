"""`slate` and `rank`, on a saved and reloaded export."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from intentrec.pipeline.client import Client
from tests.models.test_recommend import ITEMS, KNOWN, PLAIN, ROWS, inputs_of
from tests.support import export_card

CLIENT = Client(export_card(3), boost_width=3)
HUNTER = PLAIN | {"history": ["toys-2", "toys-5", "toys-1"], "k": 10}


def slate(serve, rows, diversity=0, boosts=None):
    controls = CLIENT.slate_controls(diversity, boosts)
    inputs = inputs_of(rows) | {
        name: tf.constant([own] * len(rows)) for name, own in controls.items()
    }
    return {
        name: v.astype(str) if v.dtype == object else v
        for name, v in serve(inputs, "slate").items()
    }


def test_with_its_controls_off_it_is_recommend(serve):
    @given(st.lists(ROWS, min_size=1, max_size=3), st.integers(0, 3))
    def check(rows, explore):
        rows = [row | {"explore": explore} for row in rows]
        plain, reply = serve(inputs_of(rows), "recommend"), slate(serve, rows)
        assert (reply["item_ids"] == plain["item_ids"].astype(str)).all()
        np.testing.assert_allclose(reply["propensities"], plain["propensities"], atol=1e-6)
        assert ((reply["reasons"] == "") == (reply["item_ids"] == "")).all()
        for row, reasons in zip(rows, reply["reasons"], strict=True):
            assert {reason.split()[-1] for reason in reasons if "-" in reason} <= set(
                row["history"]
            )

    check()


def test_diversity_spreads_the_list_over_categories(serve):
    loyal = HUNTER | {"history": [f"toys-{n}" for n in range(1, 9)]}
    lists = [slate(serve, [loyal], share)["item_ids"][0] for share in (0, 0.5, 1)]
    counts = [len({item.partition("-")[0] for item in items}) for items in lists]
    assert counts[0] < counts[1] <= counts[2] >= 7
    assert len({items[0] for items in lists}) == 1


def test_a_boost_multiplies_a_probability_and_is_named(serve):
    everything = slate(serve, [HUNTER | {"k": 300}])
    scores = dict(zip(everything["item_ids"][0], everything["scores"][0], strict=True))
    first, last = everything["item_ids"][0, [0, len(KNOWN) - 1]]
    reply = slate(serve, [HUNTER], boosts={last: 1e9, first: 0, "no-such": 1e9})
    assert (reply["item_ids"][0, 0], reply["reasons"][0, 0]) == (last, "promoted")
    assert reply["scores"][0, 0] == pytest.approx(scores[last] + np.log(1e9), abs=1e-3)
    assert reply["item_ids"][0, 1:].tolist() == everything["item_ids"][0, 1:10].tolist()
    assert (
        last not in slate(serve, [HUNTER | {"exclude_ids": [last]}], boosts={last: 1e9})["item_ids"]
    )


def test_a_boost_that_is_repeated_leaves_the_propensities_finite(serve):
    boosts = {"boost_ids": [["toys-9"] * 20], "boost_factors": [[1e30] * 20], "diversity": [0.0]}
    inputs = inputs_of([HUNTER | {"explore": 10}]) | {k: tf.constant(v) for k, v in boosts.items()}
    assert (serve(inputs, "slate")["propensities"] > 0).all()


def test_reasons_name_the_history_item_behind_a_place(serve):
    reply = slate(serve, [HUNTER | {"k": 300}, HUNTER | {"history": []}])
    reasons = dict(zip(reply["item_ids"][0], reply["reasons"][0], strict=True))
    assert reasons["toys-5"] == "chosen before"
    assert reasons["toys-3"].startswith(("goes with toys-", "similar to toys-"))
    assert set(reply["reasons"][1]) == {"popular now", ""}


def test_propensities_stay_exact_under_both_controls(serve):
    rows = [HUNTER | {"k": 3, "explore": 1, "seed": seed} for seed in range(3000)]
    reply = slate(serve, rows, 0.4, {"coffee-3": 3})
    items, first, counts = np.unique(reply["item_ids"][:, 2], return_index=True, return_counts=True)
    chance = reply["propensities"][first, 2]
    assert "coffee-3" in items and 0.9 < chance.sum() < 1.001
    assert (np.abs(counts - 3000 * chance) < 4.5 * np.sqrt(3000 * chance) + 2).all()


def test_rank_gives_the_scores_of_recommend_in_the_order_asked(serve):
    @given(
        st.lists(ITEMS, max_size=6),
        st.lists(ITEMS | st.sampled_from(["", "unheard-of"]), min_size=1),
    )
    def check(history, candidates):
        inputs = inputs_of([PLAIN | {"history": history}])
        plain = serve(inputs, "recommend")
        expected = dict(zip(plain["item_ids"][0].astype(str), plain["scores"][0], strict=True))
        expected[""] = np.finfo(np.float32).min
        scores = serve(inputs | {"candidate_ids": tf.constant([candidates])}, "rank")["scores"][0]
        for item, score in zip(candidates, scores, strict=True):
            assert (
                score == pytest.approx(expected[item], abs=1e-4)
                if item in expected
                else -50 < score < 50
            )

    check()


@pytest.mark.parametrize(("name", "value"), [("diversity", [2.0]), ("boost_factors", [[-1.0] * 3])])
def test_a_control_out_of_range_is_named(serve, name, value):
    controls = {k: tf.constant([v]) for k, v in CLIENT.slate_controls().items()}
    with pytest.raises(tf.errors.InvalidArgumentError, match=name):
        serve(inputs_of([HUNTER]) | controls | {name: tf.constant(value)}, "slate")


def test_similar_items_share_a_topic_and_pass_the_filters(serve):
    def similar(items, k=5, exclude="", category=""):
        inputs = {"item_id": items, "k": [k] * len(items), "exclude_ids": [[exclude]] * len(items)}
        inputs["categories"] = [[category]] * len(items)
        reply = serve({name: tf.constant(values) for name, values in inputs.items()}, "similar")
        assert np.isfinite(reply["scores"]).all() and (np.diff(reply["scores"]) <= 0).all()
        return reply["item_ids"].astype(str).tolist()

    toys, coffee, unknown = similar(["toys-4", "coffee-4", "no-such"])
    assert toys == similar(["toys-4"])[0] and len(set(unknown) - {""}) == 5
    assert (
        sum(i.startswith("toys") for i in toys) >= 4 <= sum(i.startswith("coffee") for i in coffee)
    )
    assert similar(["toys-4"], 4, exclude=toys[0]) == [toys[1:]]
    assert set(similar(["toys-4"], 300, category="toys")[0]) == {
        "",
        *(i for i in KNOWN if "toys" in i),
    } - {"toys-4"}
