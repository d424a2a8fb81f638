"""A shop's rounds from day to day, each a whole pipeline. The tests share one folder, in order."""

import json
import re

import numpy as np
import pytest
import tensorflow as tf

from intentrec.components.runtime import files
from intentrec.pipeline.cli.main import main
from intentrec.pipeline.experiments.simulator import simulate
from tests.site import Site, contents, days
from tests.support import request

LOG = simulate(users=500, items_per_topic=20, days=24)
FORGOTTEN = "forget-me"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("retraining"))
    site.write("old", days(LOG, 0, 12))
    own = days(LOG, 6, 7)[:30].assign(
        user_id=FORGOTTEN, item_id=f"{FORGOTTEN}-item", event_type="click"
    )
    site.write("private", own, own[:1].assign(timestamp="unreadable"))
    assert run(site)[0] == 0
    return site


def run(site, *arguments):
    status = main(
        ["run", str(site.logs), "--out", str(site.path), "--set", "rewards.click=1", *arguments]
    )
    return status, json.loads((site.path / "metrics.json").read_text())


def signature(site, version):
    return tf.saved_model.load(str(site.path / "serving" / str(version))).signatures[
        "serving_default"
    ]


def test_a_period_of_random_items_is_refused_and_then_left_out(site):
    noise, before = days(LOG, 12, 15).copy(), contents(site.path / "serving")
    is_click = noise.item_id != ""
    items = LOG.item_id[LOG.item_id != ""].unique()
    noise.loc[is_click, "item_id"] = np.random.default_rng(0).choice(items, is_click.sum())
    site.write("noise", noise)
    status, metrics = run(site)
    assert (status, metrics["verdict"], metrics["start"]) == (3, "refused", "warm")
    assert "collapsed" in metrics["reason"]
    assert contents(site.path / "serving") == before

    status, metrics = run(site)
    assert (status, metrics["verdict"], metrics["seconds"]) == (0, "unchanged", {})


def test_a_real_change_of_taste_then_ships(site):
    """The favourites give way to items that nobody had seen, on a device that nobody had."""
    changed = days(LOG, 15, 18).assign(device="watch")
    changed["item_id"] = changed.item_id.str.replace(r"-([1-4])$", r"-new\1", regex=True)
    site.write("changed", changed)
    status, metrics = run(site)
    assert (status, metrics["start"], metrics["serving"]["version"]) == (0, "warm", 2)
    assert "beats the serving model" in metrics["reason"]
    assert re.search(r"column device, 'watch' went from 0% to 100%", metrics["reason"])
    assert metrics["data"]["rows_refused"] == len(days(LOG, 12, 15))
    accuracy = metrics["evaluation"]["accuracy"]
    assert accuracy["model"]["ndcg"] > accuracy["incumbent"]["ndcg"]

    old, new = signature(site, 1), signature(site, 2)
    assert old.structured_input_signature == new.structured_input_signature
    now = int(changed.timestamp.max())
    hunting = [("", "search", now - 40_000), ("coffee-7", "click", now - 20_000)]
    best = new(**request([hunting], now, device="watch"))["item_ids"][0, :5].numpy()
    assert sum(item.startswith(b"coffee-new") for item in best) >= 2


def test_a_second_copy_of_a_file_is_nothing_new(site):
    site.write("copy", days(LOG, 0, 12)[::-1])
    status, metrics = run(site)
    assert (status, metrics["verdict"], metrics["serving"]["version"]) == (0, "unchanged", 2)
    assert metrics["data"]["rows_duplicate"] == len(days(LOG, 0, 12))


def test_a_renamed_type_and_a_broken_column_are_named(site):
    site.write("renamed", days(LOG, 18, 20).replace({"click": "tap"}).assign(category=""))
    status, metrics = run(site)
    assert (status, metrics["serving"]["version"]) == (3, 2)
    for words in (
        "No new event earns",
        "'tap' is new, and earns 0",
        "column category, (empty) went",
    ):
        assert words in metrics["reason"]


def test_cold_and_pruning_leave_nothing_of_a_user(site):
    def traces():
        texts = contents(site.path)
        for path in [path for path in texts if path.suffix == ".arrow"]:  # They are compressed.
            texts[path] = str(files.read_table(str(site.path / path)).to_pydict()).encode()
        return [path for path, text in texts.items() if FORGOTTEN.encode() in text]

    assert {path.suffix for path in traces()} >= {".arrow", ".jsonl", ".npz", ".pb"}
    earlier = {path.name for path in site.path.glob("_intentrec/models/*")}
    for name in ("private", "noise", "renamed"):
        (site.logs / f"{name}.csv").unlink()
    quick = ["model.encoder=gru", "training.max_passes=1", "gate.enabled=false"]
    settings = (f"--set={setting}" for setting in ("output.keep_versions=1", *quick))
    status, metrics = run(site, "--cold", *settings)
    assert (status, metrics["start"], site.out.versions()) == (0, "cold", [3])
    assert traces() == []
    assert not earlier & {path.name for path in site.path.glob("_intentrec/models/*")}
    assert not list(site.path.glob("_intentrec/refused/*"))
