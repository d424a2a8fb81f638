import subprocess
import sys

import pandas as pd
import pytest

from intentrec.pipeline.cli.main import main
from intentrec.pipeline.experiments.simulator import simulate
from intentrec.schemas.config import load_config
from intentrec.schemas.errors import InputError
from tests.support import ingested

LOG = simulate(users=20).drop(columns="intent")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def events(config, folder):
    return ingested(config.logs, folder, **config.model_dump(exclude={"logs"}))[1]


def test_a_warehouses_export_needs_no_edit_and_no_tensorflow(tmp_path):
    names = {"user_id": "Customer ID", "item_id": "sku", "event_type": "eventName"}
    export = LOG.rename(columns=names | {"timestamp": "created_at", "category": "Genre"})
    export.assign(play_time_ms=5000, created_at=LOG.timestamp * 1000).to_csv("export.csv", sep=";")
    LOG.to_csv("clean.csv")
    (tmp_path / "conf").mkdir()
    program = (
        "import sys; from intentrec.pipeline.cli.main import main; print(main(), *sys.modules)"
    )
    arguments = [sys.executable, "-c", program, "init", "export.csv", "-o", "conf/a.yaml"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    status, *modules = done.stdout.splitlines()[-1].split()
    assert (status, done.stderr, "tensorflow" in modules) == ("0", "", False)
    assert 'timestamp is "created_at": microseconds since 1970' in done.stdout
    found = events(load_config("conf/a.yaml"), tmp_path / "a")
    pd.testing.assert_frame_equal(found, ingested("clean.csv", tmp_path / "b")[1])


def test_it_overwrites_nothing(tmp_path, capfd):
    LOG.to_csv("log.csv")
    (tmp_path / "intentrec.yaml").write_text("mine")
    assert main(["init", "log.csv"]) == 2
    assert "exists" in capfd.readouterr().err
    assert (tmp_path / "intentrec.yaml").read_text() == "mine"


def test_it_asks_what_it_cannot_tell(tmp_path, capfd):
    (tmp_path / "log.tsv").write_text("7\t03/04/2025\t40.6\t23\n7\t04/04/2025\t40.7\t24\n")
    assert main(["init", "log.tsv"]) == 0
    told = capfd.readouterr().out
    assert 'Set columns.user_id to one of "column_1" ("7"), "column_3" ("40.6")' in told
    assert "03/04/2025 may have its day or its month first" in told
    with pytest.raises(InputError, match=r"columns\.user_id is missing"):
        load_config("intentrec.yaml")
    edits = ["columns.user_id=column_1", "columns.item_id=column_4", "data.time_format='%d/%m/%Y'"]
    assert events(load_config("intentrec.yaml", edits), tmp_path / "a").item_id.tolist() == [
        "23",
        "24",
    ]


def test_rewards_are_cautious_and_a_logs_text_stays_text(capfd):
    hostile = '\x1b[2J"\nseed: 5 #\u2028\U0001f600'
    types = ["buy", "Refund", "impression", "query", hostile + "."]
    items = ["1", "2", "3", "red shoes", "4"]
    log = pd.DataFrame({"user": hostile, "product": items, "action": types, "ts": 1_700_000_000})
    log.to_parquet("log.parquet")
    assert main(["init", "log.parquet"]) == 0
    config = load_config("intentrec.yaml")
    assert config.rewards == dict(zip(types, [1, -1, 0, 0, 1], strict=True))
    assert (config.data.itemless, config.seed) == (["query"], 0)
    assert all(line.isprintable() for line in capfd.readouterr().out.split("\n"))


ROW = {"user_id": "7", "item_id": "0663713501", "timestamp": "2025-03-01 09:30:00"}
SHAPES = {
    "a full time beside its date": (
        {
            "user_id": 7,
            "sku": "0663713501",
            "tstamp_date": "2025-03-01",
            "tstamp": ROW["timestamp"],
            "shop_action_type": "view",
        },
        {"event_type": "view"},
    ),
    "an analytics event": (
        ROW
        | {
            "item_id": None,
            "user_id": None,
            "anonymousId": "a",
            "type": "track",
            "event": "Viewed",
            "properties": {"product_id": "0663713501"},
            "images": [{"name": "x"}],
        },
        {"user_id": "anonymous:a", "event_type": "Viewed"},
    ),
    "a poor rating": (ROW | {"rating": [1, 5]}, {"reward": -1.5}),
    "a return": (ROW | {"quantity": [-2, 1], "unit_price": 3.5}, {"reward": -7}),
}


@pytest.mark.parametrize("name", SHAPES)
def test_it_guesses_right(tmp_path, name):
    row, expected = SHAPES[name]
    columns = {k: v if k in ("rating", "quantity") else [v] * 2 for k, v in row.items()}
    log = pd.DataFrame(columns)
    if "anonymousId" in log:
        log = pd.concat([log[:1], log[1:].assign(user_id="z")])
    log.to_parquet("log.parquet")
    assert main(["init", "log.parquet"]) == 0
    first = events(load_config("intentrec.yaml"), tmp_path / "a").sort_values("reward").iloc[0]
    expected = ROW | {"timestamp": 1_740_821_400_000} | expected
    assert first[list(expected)].to_dict() == expected


def test_it_tells_the_tables_of_a_data_set_apart(tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set/articles.csv").write_text("article_id,prod_name\n0663713501,Top\n")
    (tmp_path / "set/customers.csv").write_text("customer_id,joined\nc,2020-01-01\n")
    (tmp_path / "set/sales_01.csv").write_text(
        "t_dat,customer_id,article_id\n2025-03-01,c,0663713501\n"
    )
    assert main(["init", "set"]) == 0
    config = load_config("intentrec.yaml")
    assert (config.logs, config.items) == ("./set/sales_*.csv", "./set/articles.csv")
    assert (config.columns["timestamp"], config.columns["title"]) == ("t_dat", "prod_name")
