from collections import Counter

import numpy as np
import pandas as pd
import pytest

from intentrec.components.events import shuffle
from intentrec.components.examples.cases import read_cases
from intentrec.pipeline.experiments.simulator import simulate
from intentrec.schemas.catalog import NEIGHBOUR_OFFSETS
from intentrec.schemas.events import DAY_MS
from tests.support import START, prepare


@pytest.fixture(scope="module")
def spread_out(tmp_path_factory):
    """Over several buckets, whose parts must be merged."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shuffle, "ROWS_PER_SHARD", 700)
        return prepare(simulate(users=80), tmp_path_factory.mktemp("spread_out"))


def test_counts_and_neighbours_match_the_log(spread_out):
    catalog, log = spread_out.catalog(), spread_out.log
    log = log[(log.timestamp < spread_out.plan.before_cutoff.stop) & (log.item_id != "")]
    log = log.assign(tick=np.searchsorted(catalog.ticks, log.timestamp))
    names = np.array(["", *catalog.items])
    counted = zip(names[catalog.count_item], catalog.count_tick, catalog.count_events, strict=True)
    assert {(item, tick): n for item, tick, n in counted} == log.groupby(
        ["item_id", "tick"]
    ).size().to_dict()

    visits = log[(log.item_id != log.groupby("user_id").item_id.shift()) & (log.tick > 0)]
    for column, offset in enumerate(NEIGHBOUR_OFFSETS):
        neighbour = visits.groupby("user_id").item_id.shift(-offset).fillna("")
        found = zip(
            names[catalog.visit_item],
            catalog.visit_tick,
            names[catalog.neighbour_item[:, column]],
            strict=True,
        )
        assert Counter(found) == Counter(zip(visits.item_id, visits.tick, neighbour, strict=True))


def test_the_end_counts_everything_but_the_gates_sample(spread_out):
    log, cutoff = spread_out.log, spread_out.plan.before_cutoff.stop
    gate_users = read_cases(str(spread_out.folder / "gate")).rewarded["user_id"].to_pylist()
    withheld = log.user_id.isin(gate_users) & (log.timestamp >= cutoff)
    assert withheld.any()
    assert spread_out.catalog("at_end").count_events.sum() == (log[~withheld].item_id != "").sum()


def test_an_item_has_the_newest_categories_that_it_was_given(tmp_path):
    given = [("a", "old"), ("a", "red | big|red"), ("a", ""), ("b", "")] + [("c", "big")] * 30
    log = pd.DataFrame(given, columns=["item_id", "category"]).assign(
        user_id="u", timestamp=START + np.arange(34)
    )
    catalog = prepare(log, tmp_path).catalog()
    names = np.array(["", *catalog.categories])[catalog.category_indices]
    by_item = np.split(names, catalog.category_starts[1:-1])[1:]
    assert dict(zip(catalog.items, map(list, by_item), strict=True)) == {
        "a": ["big", "red"],
        "b": [],
        "c": ["big"],
    }


def test_items_age_out(tmp_path):
    day = np.arange(3000) // 10
    item = np.select([day < 20, day < 150, day < 230], ["ancient", "old", "resting"], "current")
    log = pd.DataFrame({"user_id": day % 7, "item_id": item, "timestamp": START + day * DAY_MS})
    catalog = prepare(log, tmp_path, split={"newest_events": 2500}).catalog("at_end")
    assert catalog.items == ["current", "old", "resting"]
    assert catalog.live_items(90 * DAY_MS).tolist() == [False, True, False, True]
    assert catalog.live_items(200 * DAY_MS).tolist() == [False, True, True, True]
    assert catalog.live_items(1).tolist() == [
        False,
        True,
        False,
        True,
    ]  # It is in the newest third.


def test_folding_many_shards_gives_the_catalogue_of_one(shop, tmp_path, monkeypatch):
    monkeypatch.setattr("intentrec.components.events.shuffle.ROWS_PER_SHARD", 1_000)
    monkeypatch.setattr("intentrec.components.events.catalogs._FOLDED_ROWS", 1)
    one, many = shop.catalog(), prepare(shop.log, tmp_path).catalog()
    for name in ("items", "category_indices", "count_item", "count_tick", "count_events"):
        np.testing.assert_array_equal(getattr(many, name), getattr(one, name))
