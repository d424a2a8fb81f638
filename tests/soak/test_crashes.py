"""One folder meets every disaster in turn, with no repair between them."""

import json
import multiprocessing
import re
import signal

import numpy as np
import pytest
import tensorflow as tf

from intentrec.pipeline.cli.main import main
from intentrec.pipeline.experiments.simulator import START_MS, simulate
from intentrec.pipeline.graph import build_steps
from intentrec.schemas.config import Config
from tests.site import Site, contents, days
from tests.soak import doomed
from tests.support import request

LOG = simulate(users=100, items_per_topic=10)
STEPS = [step.id for step in build_steps(Config(logs="log"), "out")]

# Forked from a process that has imported TFX, which saves ten seconds each time.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["intentrec.pipeline.graph", "intentrec.pipeline.runners.local", "intentrec.components.trainer"]
)


class Served(Site):
    def __init__(self, folder):
        super().__init__(folder)
        self.arguments = [
            "run",
            str(self.logs),
            "--out",
            str(self.path),
            "--set=training.max_seconds=1",
            "--set=gate.enabled=false",  # So short a training could be refused by chance.
            "--set=model.kind=ka_memnn",
            "--set=report.examples=2",
        ]
        self.write("old", days(LOG, 0, 12))
        assert main(self.arguments) == 0
        self.before = self.observe()
        self.write("new", days(LOG, 12, 14))

    def observe(self):
        serve = tf.saved_model.load(self.out.version_path(self.out.versions()[-1])).signatures[
            "serving_default"
        ]
        reply = serve(**request([[("toys-1", "click", START_MS)]], START_MS + 1000))
        answer = {name: values.numpy().tolist() for name, values in reply.items()}
        return answer, contents(self.path / "serving"), (self.path / "metrics.json").read_text()

    def run_with_items(self, *rows):
        table = self.path.with_name("items.csv")
        table.write_text("\n".join(["item_id,category,available", *rows]))
        assert main([*self.arguments, f"--set=items={table}"]) == 0
        return json.loads((self.path / "metrics.json").read_text())["verdict"]

    def launch(self, fate, *details):
        process = PROCESSES.Process(target=fate, args=(self.arguments, *details))
        process.start()
        return process

    def suffer(self, fate, step):
        process = self.launch(fate, step)
        process.join()
        return process.exitcode


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return Served(tmp_path_factory.mktemp("crashes"))


@pytest.mark.parametrize("step", STEPS[::-1])
def test_a_round_is_killed(site, step):
    assert site.suffer(doomed.killed, step) == -signal.SIGKILL
    assert list(site.path.glob(f"_intentrec/rounds/2/{step}"))
    assert site.observe() == site.before


def test_the_disk_fills_up(site):
    assert site.suffer(doomed.out_of_space, "Trainer") == 1
    assert re.search(r"saved_model.*File too large", (site.path / "intentrec.log").read_text())
    assert site.observe() == site.before


def test_a_second_round_leaves_a_running_one_alone(site, capfd):
    has_stalled = PROCESSES.Event()
    running = site.launch(doomed.stalled, "Split", has_stalled)
    assert has_stalled.wait(120)
    before = contents(site.path)
    assert main(site.arguments) == 1
    assert "another round is running" in capfd.readouterr().err
    assert contents(site.path) == before
    running.kill()
    running.join()


def test_the_next_round_succeeds_and_clears_the_wreckage(site):
    assert site.run_with_items("toys-1,toys,0", "fresh,toys,1") == "published"
    assert site.out.versions() == [1, 2, 3]  # The second only takes an item down.
    assert len(list(site.path.glob("_intentrec/models/*"))) == 2
    assert not (site.path / "_intentrec/staged").exists()


def test_ka_memnn_starts_warm_and_its_report_shows_the_attention(site):
    assert json.loads((site.path / "metrics.json").read_text())["start"] == "warm"
    maps = re.findall(
        r'(?s)<table class="heat">.*?</table>', (site.path / "report.html").read_text()
    )
    assert len(maps) == 2
    for row in "".join(maps).split("<tr>")[1:]:
        category = re.match(r"<td>(\w+)</td>", row)[1]
        cells = re.findall(rf">{category}-\d+<br><b>(\d+)%</b> (\d+) / (\d+)", row)
        shares, long, short = np.array(cells, int).T
        assert 75 < shares.sum() < 105  # The lightest items may be left out.
        assert (long + short > 0).all()


def test_a_new_item_is_recommended_and_a_takedown_needs_no_new_events(site):
    def returned():
        return {b"toys-1", b"fresh"} & set(site.observe()[0]["item_ids"][0])

    assert returned() == {b"fresh"}
    assert site.run_with_items("toys-1,toys,1", "fresh,toys,0") == "unchanged"
    assert returned() == {b"toys-1"}
