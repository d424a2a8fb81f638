"""Whole rounds, as users run them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from intentrec.components.output.folder import OutputFolder
from intentrec.components.output.takedowns import take_down
from intentrec.pipeline.cli.main import main
from intentrec.pipeline.experiments.simulator import START_MS, simulate
from intentrec.schemas.config import Config
from intentrec.schemas.events import DAY_MS

ROOT = Path(__file__).parents[2]
STEPS = [
    "Incumbent",
    "Ingest",
    "Split",
    "Catalog",
    "Topics",
    "Behaviour",
    "StatisticsGen",
    "ExampleValidator",
    "DistributionValidator",
    "Trainer",
    "Evaluator",
    "CatchUp",
    "Gate",
    "Report",
    "Pusher",
]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """`intentrec demo`, installed from a wheel, in a folder that has packages named like ours."""
    folder = tmp_path_factory.mktemp("demo")
    shutil.copytree(
        ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info")
    )
    install = [
        sys.executable,
        "-m",
        "uv",
        "pip",
        "install",
        "--python",
        sys.executable,
        "--no-deps",
    ]
    subprocess.run([*install, "--target", folder / "site", folder / "source"], check=True)
    for name in ("models", "pipeline", "components", "schemas"):
        (folder / f"{name}.py").write_text("raise ImportError('the team has its own')")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    environment["PYTHONPATH"] = os.pathsep.join([str(folder), str(folder / "site")])
    done = subprocess.run(
        [folder / "site/bin/intentrec", "demo"],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    out = folder / "intentrec-demo"
    return done, out, json.loads((out / "metrics.json").read_text())


def test_the_wheel_holds_every_module_under_one_name(demo):
    site = demo[1].parent / "site"
    assert {path.name.partition("-")[0] for path in site.glob("[!.]*")} == {"bin", "intentrec"}
    ours = {
        path.relative_to(ROOT)
        for name in ("pipeline", "components", "models", "schemas")
        for path in (ROOT / name).rglob("*.py")
    }
    assert {path.relative_to(site / "intentrec") for path in site.rglob("*.py")} == ours


def test_the_terminal_shows_only_progress_and_results(demo):
    done, out, _ = demo
    assert sorted(line.split()[0] for line in done.stderr.splitlines()) == sorted(
        ["Starting", *STEPS]
    )
    assert done.stdout.count("recommended:") == 3
    assert "validation_loss" in (out / "intentrec.log").read_text()


def test_metrics_say_what_happened(demo):
    _, out, metrics = demo
    assert (metrics["verdict"], metrics["serving"]["version"]) == ("published", 1)
    assert "beats own_history, the best baseline" in metrics["reason"]
    assert sorted(metrics["seconds"]) == sorted(STEPS)
    rows = {name: count for name, count in metrics["data"].items() if name.startswith("rows_")}
    assert rows.pop("rows_read") == sum(rows.values()) == len(simulate())
    accuracy = {
        name: figures["ndcg"] for name, figures in metrics["evaluation"]["accuracy"].items()
    }
    assert accuracy.pop("model") > 1.3 * max(accuracy.values())
    assert metrics["training"]["CatchUp"]["kl"] > 0.1
    assert list(out.glob("_intentrec/rounds/1/Trainer/model_run/*/events.out.tfevents.*"))


def test_the_export_answers_in_a_process_without_our_code(demo, tmp_path):
    _, out, metrics = demo
    now = START_MS + 14 * DAY_MS
    hunting = {
        "user_id": ["stranger"],
        "request_time": [now],
        "item_ids": [["", "", "coffee-7", "", "coffee-2"]],
        "event_types": [["", "search", "click", "search", "click"]],
        "timestamps": [[0, now - 80_000, now - 60_000, now - 40_000, now - 20_000]],
        "context_device": ["phone"],
    }
    # It is a copy that a takedown made, so the server's loader must read the list too.
    out, items = shutil.copytree(out, tmp_path / "out"), tmp_path / "items.csv"
    items.write_text("item_id,available\ncoffee-1,no\ncoffee-2,no\n")
    take_down(OutputFolder(str(out)), Config(logs="", items=str(items)))
    client = [
        sys.executable,
        Path(__file__).with_name("session_client.py"),
        out / "serving/2",
        json.dumps(hunting),
    ]
    found = json.loads(subprocess.run(client, capture_output=True, check=True).stdout)
    assert found["tensors"] == {
        "in user_id": ["string", 1],
        "in request_time": ["int64", 1],
        "in item_ids": ["string", 2],
        "in event_types": ["string", 2],
        "in timestamps": ["int64", 2],
        "in context_device": ["string", 1],
        "out item_ids": ["string", 2],
        "out scores": ["float32", 2],
        "out model_id": ["string", 1],
    }
    assert all(item.startswith("coffee") for item in found["item_ids"][:5])
    assert not {"coffee-1", "coffee-2"} & set(found["item_ids"])
    assert found["model_id"] == metrics["model_id"]
    assert not found["our_modules"]
    assert not found["uses_xla"]
    assert found["warmed_up"] == [
        *("embed", "intent", "log_probabilities", "rank"),
        *("recommend", "serving_default", "similar", "slate"),
    ]
    assert found["threads_agree"]
    assert not found["foreign_ops"]


def test_the_report_leads_with_the_verdict_needs_no_network_and_names_no_user(demo):
    done, out, metrics = demo
    page = (out / "report.html").read_text()
    assert "intentrec-demo/report.html" in done.stdout
    assert page.index("<h1>Published</h1>") < page.index(metrics["reason"]) < page.index("<h2>")
    assert "with version 1 serving" in page
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * 3
    assert "user-" not in page
    assert "device: phone" in page
    assert "no propensities" in page
    assert len(metrics["training"]["CatchUp"]["surprise"]) == 6


def test_recommend_answers_for_one_user_and_for_all(demo, tmp_path, capfd):
    out, log = str(demo[1]), tmp_path / "log.csv"
    events = simulate(users=30).replace({"user-7": "=1+1"})
    events.drop(columns="device").to_csv(log)
    arguments = ["recommend", out, str(log), "-k", "3", "--exclude-seen"]
    assert main([*arguments, "-o", str(tmp_path / "all.parquet")]) == 0
    found = pd.read_parquet(tmp_path / "all.parquet")
    assert found.groupby("user_id")["rank"].agg(list).to_dict() == {
        user: [1, 2, 3] for user in events.user_id
    }
    assert found.merge(events, on=["user_id", "item_id"]).empty
    assert main([*arguments, "--user", "=1+1"]) == 0
    shown = [line.split()[-1] for line in capfd.readouterr().out.splitlines()[1:]]
    assert shown == found.item_id[found.user_id == "=1+1"].tolist()
    assert main([*arguments, "-o", str(tmp_path / "all.csv")]) == 0
    assert set(pd.read_csv(tmp_path / "all.csv").user_id) ^ set(found.user_id) == {"=1+1", "'=1+1"}
    for wrong, cause in (
        (["--user", "nobody"], "no user 'nobody'"),
        (["-o", str(log)], "overwrite"),
    ):
        assert main([*arguments, *wrong]) == 2
        assert cause in capfd.readouterr().err


def test_a_model_that_is_not_finite_is_refused(demo, tmp_path, capfd):
    out = shutil.copytree(demo[1], tmp_path / "out")
    simulate(users=100).to_csv(tmp_path / "log.csv")
    settings = ["--set", "training.learning_rate=1e30", "--set", "gate.enabled=false", "--cold"]
    settings += ["--set", "training.max_passes=1"]
    assert main(["run", str(tmp_path / "log.csv"), "--out", str(out), *settings]) == 3
    assert "not finite" in capfd.readouterr().out
    metrics = json.loads((out / "metrics.json").read_text())
    assert (metrics["verdict"], metrics["serving"]["version"]) == ("refused", 1)
    assert [path.name for path in (out / "serving").iterdir()] == ["1"]
    assert "<h1>Refused</h1>" in (out / "report.html").read_text()


def test_a_folders_signature_never_changes(demo, tmp_path, capfd):
    out = shutil.copytree(demo[1], tmp_path / "out")
    log = tmp_path / "log.csv"
    simulate(users=20).to_csv(log)
    for settings, cause in (
        (["--set", "serving.k=5"], "serving.k is 5, but this output folder serves 100"),
        (["--set", "model.intent=discrete"], "the intent signature is {'probabilities': 4}, but"),
        (["--set", "data.context=[device, intent]"], "data.context is"),
    ):
        assert main(["run", str(log), "--out", str(out), *settings]) == 2
        assert cause in capfd.readouterr().err
    record = OutputFolder(str(out)).read_record().model_copy(update={"context": ["country"]})
    omitted = record.constrain(Config(logs="log.csv"))
    assert omitted.context == ["country"]


def test_bad_input_found_inside_a_step_exits_2(tmp_path, capfd):
    (tmp_path / "log.csv").write_text(
        "user_id,item_id,timestamp,event_type\nu,a,1,buy\nu,a,2,refund\n"
    )
    assert main(["run", str(tmp_path / "log.csv"), "--out", str(tmp_path / "out")]) == 2
    printed = capfd.readouterr().err
    assert '"refund": 1' in printed
    assert "Traceback" not in printed


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["log.csv", "--set", "trainig.max_seconds=5"], "Did you mean training?"),
        (["log.csv"], "no column 'item_id'"),
        (["missing.csv"], "there is no log"),
    ],
)
def test_mistakes_are_named_before_tensorflow_is_loaded(tmp_path, arguments, cause):
    (tmp_path / "log.csv").write_text("user_id,sku,timestamp\nu,a,1\n")
    program = (
        "import sys; from intentrec.pipeline.cli.main import main; "
        "print(main(), 'tensorflow' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, "run", *arguments, "--out", "out"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == ["2", "False"]
    assert cause in done.stderr
    assert len(done.stderr.splitlines()) == 1
