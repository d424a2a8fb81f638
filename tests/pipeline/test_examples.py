import json
import runpy
from pathlib import Path

from intentrec.pipeline.experiments.simulator import simulate
from intentrec.pipeline.rounds import run_round

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, monkeypatch, *arguments):
    monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
    return runpy.run_path(str(EXAMPLES / name))


def test_from_a_dataframe_to_recommendations(tmp_path, monkeypatch, capsys):
    found = run_example("from_dataframe.py", monkeypatch, tmp_path)
    assert found["metrics"].data.rows_used == len(found["events"])
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[-5:]]
    assert [row[:2] for row in rows] == [["user-1", str(rank)] for rank in range(1, 6)]
    assert {row[2] for row in rows} <= set(found["events"].item_id)
    assert run_round(found["events"], tmp_path).verdict == "unchanged"


def test_our_components_behind_a_stock_example_gen(tmp_path, monkeypatch):
    log = simulate(users=60)
    (tmp_path / "logs").mkdir()
    log.to_csv(tmp_path / "logs/events.csv", index=False)
    run_example("own_pipeline.py", monkeypatch, tmp_path / "logs", tmp_path)
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert (metrics["verdict"], metrics["serving"]["version"]) == ("published", 1)
    assert (metrics["data"]["files"], metrics["data"]["rows_used"]) == (2, len(log))  # Two splits.
