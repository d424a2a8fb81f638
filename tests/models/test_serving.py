"""Each promise of `serving_default`, on a saved and reloaded export."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from intentrec.models.training.loop import Training
from intentrec.pipeline.experiments.simulator import START_MS
from intentrec.schemas.events import DAY_MS
from intentrec.schemas.split import TICKS
from tests.support import START, prepare, recommender_of, request, signatures_of

NOW = START_MS + 13 * DAY_MS
ITEMS = st.sampled_from(["toys-1", "toys-2", "books-3", "music-9", "brand-new", "other-new", ""])
TIMES = st.sampled_from([1, NOW - 3 * DAY_MS, NOW - 600_000, NOW - 9000, NOW - 1, NOW + 5000])
HISTORIES = st.lists(
    st.tuples(ITEMS, st.sampled_from(["click", "search", "teleport"]), TIMES), max_size=12
).map(lambda events: sorted(events, key=lambda event: event[2]))


def assert_same(reply, row, alone):
    np.testing.assert_allclose(reply["scores"][row], alone["scores"][0], atol=1e-4)
    # Rounding may swap two items whose scores all but tie.
    gaps = -np.diff(alone["scores"][0], prepend=np.inf, append=alone["scores"][0, -1])
    is_clear = np.minimum(gaps[1:], gaps[:-1]) > 2e-4
    assert (reply["item_ids"][row] == alone["item_ids"][0])[is_clear].all()


@given(st.lists(HISTORIES, min_size=1, max_size=4), st.sampled_from(["phone", "fridge", ""]))
def test_any_request_gets_a_full_ranked_list(serve, histories, device):
    reply = serve(request(histories, NOW, device=device))
    assert reply["item_ids"].shape == reply["scores"].shape == (len(histories), 100)
    assert all(len(set(row) - {b""}) == 100 for row in reply["item_ids"])
    assert np.isfinite(reply["scores"]).all()
    assert (np.diff(reply["scores"]) <= 0).all()
    assert reply["model_id"].tolist() == [b"round-1"] * len(histories)


@given(st.lists(HISTORIES, min_size=2, max_size=4), st.sampled_from([12, 50, 700]))
def test_an_answer_depends_neither_on_its_batch_nor_on_its_padding(serve, histories, width):
    reply = serve(request(histories, NOW, width))
    for row, history in enumerate(histories):
        assert_same(reply, row, serve(request([history], NOW)))


@given(HISTORIES)
def test_simultaneous_events_have_no_order(serve, history):
    reordered = sorted(history, key=lambda event: -event[2])[::-1]
    np.testing.assert_equal(serve(request([history], NOW)), serve(request([reordered], NOW)))


def test_the_same_request_gets_the_same_answer_and_another_user_another_z(serve):
    history = [[("toys-1", "click", NOW - 5000)]]
    first, second, other = (serve(request(history, NOW, user=user)) for user in "aab")
    np.testing.assert_equal(first, second)
    assert not np.array_equal(first["scores"], other["scores"])


def test_only_the_time_marks_padding(serve):
    empty = serve(request([[]], NOW))
    np.testing.assert_equal(serve(request([[("toys-1", "click", 0)]], NOW)), empty)
    assert not np.allclose(
        serve(request([[("", "search", NOW - 5000)]], NOW))["scores"], empty["scores"]
    )


def test_an_item_that_training_never_saw_can_be_returned(serve):
    history = [("brand-new", "click", NOW - n * 200_000) for n in (3, 2, 1)]
    assert b"brand-new" in serve(request([history], NOW))["item_ids"][0, :10]


def test_a_long_history_beside_a_short_one(serve):
    long = [(f"toys-{n % 15 + 1}", "click", NOW - (3000 - n) * 3_600_000) for n in range(3000)]
    reply = serve(request([long, long[-3:]], NOW))
    assert_same(reply, 0, serve(request([long[-500:]], NOW)))
    assert_same(reply, 1, serve(request([long[-3:]], NOW)))


@pytest.mark.parametrize("time", [-5, 0, 2**63 - 1])
def test_absurd_times_are_answered(serve, time):
    reply = serve(request([[("toys-1", "click", time)], []], time))
    assert np.isfinite(reply["scores"]).all()


def test_the_history_cannot_crowd_out_everything_new(shop, trained):
    history = [(f"old-{n % 30}", "click", NOW - (300 - n) * 100_000) for n in range(300)]
    unseen = []
    for share in (0, 0.5):
        recommender = recommender_of(trained, shop, k=10, unseen_share=share)
        found = recommender.serve(request([history], NOW))["item_ids"].numpy()[0]
        unseen.append(sum(not item.startswith(b"old") for item in found))
    assert unseen[0] < unseen[1] == 5


def test_an_item_that_has_aged_out_comes_only_from_the_history(shop, trained):
    catalog = shop.catalog()
    gone = catalog.items.index("toys-1") + 1
    idle = dataclasses.replace(
        catalog, count_tick=catalog.count_tick * (catalog.count_item != gone)
    )
    asked = request([[("toys-2", "click", NOW - 1000)], [("toys-1", "click", NOW - 1000)]], NOW)
    found = []
    for days in (90, 1):
        reply = recommender_of(trained, shop, idle, max_idle_days=days).serve(asked)
        found.append([b"toys-1" in row for row in reply["item_ids"].numpy().tolist()])
    assert found == [[True, True], [False, True]]


@pytest.mark.parametrize("index", ["exact", "approximate"])
def test_an_unavailable_item_is_never_returned(shop, trained, index):
    catalog = shop.catalog()
    history = [(item, "click", NOW - 1000) for item in ("toys-1", "not\nknown", "toys-2")]
    gone = ["not\nknown", *(item for item in catalog.items if not item.endswith("-2"))]
    listed = dataclasses.replace(catalog, unavailable=gone)
    reply = recommender_of(trained, shop, listed, index=index, k=20).serve(request([history], NOW))
    found = {item.decode() for item in reply["item_ids"][0].numpy()}
    assert found == {"", *catalog.items} - set(gone)


def test_a_tiny_log_of_three_columns(tmp_path):
    when = np.arange(30)
    prepared = prepare(
        pd.DataFrame(
            {"user_id": when % 4, "item_id": when % 3, "timestamp": START + when * DAY_MS}
        ),
        tmp_path,
    )
    training = Training(prepared.catalog(), prepared.config, prepared.paths(), np.ones(TICKS))
    training.run(3, 600, str(tmp_path / "logs"))
    serve = signatures_of(recommender_of(training, prepared), tmp_path / "export")
    one, other = (
        serve(request([[("1", kind, START)]], START + DAY_MS)) for kind in ("", "purchase")
    )
    np.testing.assert_equal(one, other)
    assert sorted(one["item_ids"][0, :3]) == [b"0", b"1", b"2"]
    assert (one["item_ids"][0, 3:] == b"").all()
    assert np.isfinite(one["scores"]).all()
    assert (np.diff(one["scores"]) < 0).all()


def test_a_model_that_knows_no_impressions_does_not_cling_to_what_it_showed(serve):
    clicks = [("toys-1", "click", NOW - 9000), ("toys-2", "click", NOW - 8000)]
    last = serve(request([clicks], NOW))["item_ids"][0, 60:65].astype(str)
    shown = [(item, "impression", NOW - 5000) for item in last]
    assert not set(last) & set(
        serve(request([clicks + shown], NOW))["item_ids"][0, :20].astype(str)
    )
