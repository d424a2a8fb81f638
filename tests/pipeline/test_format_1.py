"""An output folder of format 1 goes on working. The tests share one copy of it, in order."""

import json
import shutil
from pathlib import Path

import pytest

from intentrec.pipeline.cli.main import main
from tests.site import contents

FIXTURE = Path(__file__).parents[1] / "fixtures/format-1.tar.xz"
REFUSED_EVENTS = 1_765


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("format-1")
    shutil.unpack_archive(FIXTURE, root, filter="data")
    return root


def run(root):
    status = main(["run", str(root / "intentrec.yaml"), "--out", str(root / "out")])
    return status, json.loads((root / "out/metrics.json").read_text())


def test_its_history_and_its_hold_are_read(root, capfd):
    assert main(["history", str(root / "out"), "--json"]) == 0
    history = json.loads(capfd.readouterr().out)
    assert [past["verdict"] for past in history["rounds"]] == ["published", "published", "refused"]
    assert (history["hold"]["version"], history["serving"]["version"]) == (2, 2)
    status, metrics = run(root)
    assert (status, metrics["verdict"]) == (3, "held")


def test_it_continues_warm_and_still_leaves_out_what_was_refused(root):
    assert main(["resume", str(root / "out")]) == 0
    shutil.move(root / "4-later.csv", root / "logs")
    status, metrics = run(root)
    assert (status, metrics["start"], metrics["serving"]["version"]) == (0, "warm", 3)
    assert metrics["data"]["rows_refused"] == REFUSED_EVENTS
    assert metrics["data"]["new_events"] == len((root / "logs/4-later.csv").read_text().split()) - 1
    accuracy = metrics["evaluation"]["accuracy"]
    assert accuracy["incumbent"]["ndcg"] > 1.5 * accuracy["popular"]["ndcg"]
    assert accuracy["model"]["ndcg"] > 0.95 * accuracy["incumbent"]["ndcg"]


def test_it_rolls_back_to_its_old_export(root, capfd):
    assert main(["rollback", str(root / "out")]) == 0
    old, restored = (contents(root / "out/serving" / version) for version in ("2", "4"))
    differing = [path.name for path in old | restored if old[path] != restored[path]]
    assert differing == ["VersionRecord.json"]
    capfd.readouterr()
    assert main(["recommend", str(root / "out"), str(root / "logs"), "--user", "user-1"]) == 0
    assert len(capfd.readouterr().out.splitlines()) == 11
