"""Rounds on logs of what was shown, the closed loop, and comparisons."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.learning.click_rates import ClickWorld, in_own_rows
from intentrec.components.report.heat_map import Cell
from intentrec.components.report.page import Example, render
from intentrec.components.serving.exported import Export
from intentrec.pipeline.cli.main import main
from intentrec.pipeline.experiments.closed_loop import measure, run_loop
from intentrec.pipeline.experiments.differences import paired_variants
from intentrec.pipeline.experiments.simulator import simulate
from intentrec.pipeline.experiments.world import SLATE, World
from intentrec.pipeline.rounds import run_round
from intentrec.schemas.comparison import PerUser
from intentrec.schemas.config import Config
from intentrec.schemas.metrics import Curves, Metrics


def test_a_round_escapes_a_logger_that_favours_poor_items_without_its_propensities(tmp_path):
    world = ClickWorld.draw(40, seed=0)
    log = in_own_rows(world.log(users=3000, shown_to_each=10, seed=0).drop(columns="propensity"))
    log.to_parquet(tmp_path / "log.parquet")
    # With no discount, the estimated returns can be held against the world's click rates.
    config = Config(logs=tmp_path / "log.parquet", behaviour={"discount": 0})
    metrics = run_round(config, tmp_path / "out")
    assert (metrics.verdict, metrics.training["CatchUp"].correction) == ("published", "top_k")
    assert world.share_of_best(Export(str(tmp_path / "out/serving/1")), log) > 0.9
    reward = metrics.evaluation.reward
    found = reward.rankers["model"]
    assert reward.propensities == "estimated"
    assert "click_rate" in metrics.gate.reward_against
    assert 0.85 < found.coverage < 1.15
    assert 0.9 < reward.rankers["model_sampled"].coverage < 1.1
    for interval in (found.ips, found.snips, found.doubly_robust):
        assert reward.logged.high < interval.low < np.sort(world.rates)[:, -10:].mean()


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    work = tmp_path_factory.mktemp("loop")
    config = Config(
        logs="",
        model={"intent": "discrete"},
        report={"examples": 2},
        serving={"index": "approximate"},
    )
    log = run_loop(config, str(work), days=1, users=500)
    return log, work / "out", Metrics.model_validate_json((work / "out/metrics.json").read_text())


def test_the_loop_serves_slates_from_the_export_and_users_like_them(loop):
    log, _, metrics = loop
    shown = log[log.event_type == "impression"]
    slates = shown.groupby(["day", "user_id", "timestamp"])
    assert set(slates.item_id.nunique()) == {SLATE}
    drawn = slates.propensity.agg(np.count_nonzero)
    assert (set(drawn[0]), set(drawn[1])) == ({SLATE}, {2})
    rate = (log.event_type == "click").groupby(log.day).sum() / shown.groupby("day").size()
    assert rate[1] > 1.2 * rate[0]
    clicks = ((log.event_type == "click") & (log.day == 1)).sum()
    assert measure(log, 500).figures["enjoyment, day 1"][0] == clicks / 500
    assert metrics.evaluation.reward.propensities == "logged"


def test_the_report_describes_discrete_intents_and_shows_only_the_users_asked_for(loop):
    _, out, metrics = loop
    page, trained = (out / "report.html").read_text(), metrics.training["CatchUp"]
    assert page.count("<h3>User user-") == 2
    assert page.count("<h3>Intent ") == len(trained.intents) == 4
    assert sum(intent.share for intent in trained.intents) == pytest.approx(1)
    searches = [i.future["events:search"] for i in trained.intents if i.share > 0.05]
    assert max(searches) > 3 * min(searches)
    assert trained.kl > 0.05


def test_a_logs_text_stays_text_in_the_report(loop):
    hostile = "<script>$x^$</script><!-- verdict -->"
    written = loop[2].model_dump_json().replace("phone", hostile).replace(":search", f":{hostile}")
    metrics = Metrics.model_validate_json(written).model_copy(update={"reason": hostile})
    heat = {hostile: [Cell(hostile, 1, 0, 1)]}
    example = Example(
        hostile, [(metrics.finished_at, hostile, hostile)], [hostile], [hostile], heat
    )
    page = render(metrics, [Curves(), Curves()], [example])
    assert "<script>" not in page
    assert page.count("&lt;script&gt;") > 9


def test_bait_gets_more_clicks_and_shortens_the_visit():
    world, found = World(users=1000, seed=0), []
    for items in (world.items[world.is_bait], world.items[~world.is_bait]):

        def show(requests, log, items=items):
            return np.tile(items[:SLATE], (len(requests), 1)), np.zeros((len(requests), SLATE))

        found.append(world.live(0, show, pd.DataFrame()).event_type.value_counts())
    bait, plain = found
    assert bait.click / bait.impression > 1.5 * plain.click / plain.impression
    assert bait.impression < 0.6 * plain.impression


def test_differences_are_paired_by_seed_and_widen_with_the_users_noise():
    def difference(influence):
        results = {
            "a": [PerUser(figures={"f": (value, [0] * 50)}) for value in (1, 2, 3)],
            "b": [PerUser(figures={"f": (value, influence)}) for value in (1.1, 2.3, 3.2)],
        }
        return paired_variants(results)[1].figures["f"].difference

    expected = stats.ttest_rel([1.1, 2.3, 3.2], [1, 2, 3]).confidence_interval()
    plain, noisy = difference([0] * 50), difference([0.05, -0.05] * 25)
    assert (plain.low, plain.high) == pytest.approx(tuple(expected))
    assert noisy.low < plain.low - 0.3


def test_compare_prepares_the_log_once_and_publishes_nothing(tmp_path, capfd):
    simulate(users=100, items_per_topic=10).to_csv(tmp_path / "log.csv")
    out = tmp_path / "out"
    arguments = ["compare", str(tmp_path / "log.csv"), "--out", str(out), "--seeds", "2"]
    settings = ["--set", "model.intent=none", "--set", "training.max_passes=1"]
    assert main([*arguments, *settings, "--vary", "model.without=[],[repeats,neighbours]"]) == 0
    printed = capfd.readouterr()
    steps = [line.split()[0].partition("-")[0] for line in printed.err.splitlines()]
    assert [steps.count(step) for step in ("Ingest", "Behaviour", "Trainer")] == [1, 1, 4]
    control, other = json.loads((out / "comparison.json").read_text())["variants"]
    assert other["name"] == "model.without=[repeats,neighbours]"
    assert other["name"] in printed.out
    found = other["figures"]["NDCG@10"]
    assert len(set(found["by_seed"])) == 2
    expected = found["mean"] - control["figures"]["NDCG@10"]["mean"]
    assert found["difference"]["mean"] == pytest.approx(expected)
    assert expected < 0
    assert {p.name for p in out.iterdir()} == {"_intentrec", "comparison.json", "intentrec.log"}

    for vary, cause in (
        ("split.test_share=0.1,0.2", "cannot vary split"),
        ("model.intent=none", "two or more different values"),
        ("model.intent=none,nothing", "model.intent: Input should be"),
    ):
        assert main([*arguments, "--vary", vary]) == 2
        assert cause in capfd.readouterr().err
