import json
from pathlib import Path

import pandas as pd
import pytest
import yaml

from intentrec.components.events import shards as shards
from intentrec.components.events import shuffle
from intentrec.pipeline.experiments.simulator import simulate
from intentrec.schemas.errors import InputError
from tests.support import ingested


@pytest.fixture
def ingest_files(tmp_path):
    def run(*texts, **settings):
        (tmp_path / "logs").mkdir(exist_ok=True)
        for number, text in enumerate(texts):
            (tmp_path / "logs" / f"{number}.csv").write_text(text)
        return ingested(tmp_path / "logs", tmp_path / "events", **settings)

    return run


def test_a_bad_row_is_set_aside_with_its_reason(ingest_files, tmp_path):
    bad = [
        '"{""id"": 1}",a,5,1,',
        "u,a,never,1,",
        "u,a,5,-1e13,",
        "u,a,5,lots,",
        "u,a,5,1,2",
        "u,a",
        f"u,{'a' * 5000},5,1,",
    ]
    summary, table = ingest_files(
        "\n".join(["user_id,item_id,timestamp,reward,propensity", *bad, *["u,a,5,1,0.5"] * 40])
    )
    assert (summary.rows_read, summary.rows_kept, len(table)) == (47, 40, 40)
    assert sorted(summary.rejected.values()) == [1, 1, 1, 1, 1, 2]
    rows = [
        json.loads(line)
        for path in Path(summary.rejected_in).iterdir()
        for line in path.read_text().splitlines()
    ]
    assert len(rows) == len(bad)
    [late] = [row for row in rows if "never" in row["row"]]
    assert late["reason"].startswith("timestamp")
    assert late["file"].endswith("0.csv")


def test_too_many_bad_rows_stop_the_round(ingest_files):
    with pytest.raises(InputError, match=r"(?s)1 of 2 rows.*timestamp is not a time.*never"):
        ingest_files("user_id,item_id,timestamp\nu,a,5\nu,a,never\n")


def test_equal_rows_are_repeats_but_a_second_copy_of_a_file_is_not(ingest_files):
    header = "user_id,item_id,timestamp\n"
    summary, table = ingest_files(
        header + "u,a,5\nu,a,5\nv,b,6\n",
        header + "v,b,6\nu,a,5\nu,a,5\n",
        header + "u,a,5\nw,c,6\n",
        header,
    )
    assert (summary.files, summary.rows_read, summary.rows_duplicate) == (4, 8, 3)
    assert table.user_id.tolist() == ["u", "u", "u", "v", "w"]


def test_an_event_id_joins_only_one_users_like_events_within_a_day(ingest_files, monkeypatch):
    monkeypatch.setattr(shuffle, "ROWS_PER_SHARD", 1)
    header = "user_id,item_id,timestamp,event_id\n"
    summary, table = ingest_files(
        header + "v,a,9,1\nv,b,9,1\nu,b,6,\nu,b,6,\n", header + "u,a,5,1\nv,a,7,1\nv,a,100000,1\n"
    )
    assert summary.rows_duplicate == 1
    events = zip(table.user_id + table.item_id, table.timestamp // 1000, strict=True)
    assert sorted(events) == [
        ("ua", 5),
        ("ub", 6),
        ("ub", 6),
        ("va", 7),
        ("va", 100_000),
        ("vb", 9),
    ]


def test_the_table_depends_on_the_events_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(shuffle, "ROWS_PER_SHARD", 300)
    log = simulate(users=40)
    log["timestamp"] = log.timestamp // 600_000 * 600_000  # Many ties.
    log.to_parquet(tmp_path / "whole.parquet")
    (tmp_path / "parts").mkdir()
    mixed = log.sample(frac=1, random_state=0)
    mixed[:500].to_csv(tmp_path / "parts/a.csv")
    mixed[500:].to_json(tmp_path / "parts/b.jsonl", orient="records", lines=True)
    summary, whole = ingested(tmp_path / "whole.parquet", tmp_path / "one")
    assert summary.shards > 2
    monkeypatch.setattr(shuffle, "_MOST_WAYS", 2)  # So that it takes several passes.
    assert len(whole) == len(log)
    pd.testing.assert_frame_equal(ingested(tmp_path / "parts", tmp_path / "other")[1], whole)


def test_a_robot_keeps_its_newest_events(ingest_files, monkeypatch):
    monkeypatch.setattr(shards, "MAX_EVENTS_PER_USER", 3)
    monkeypatch.setattr(shards, "ROWS_PER_SHARD", 1)
    texts = [
        "user_id,item_id,timestamp\n" + "".join(f"robot,a,{t}\n" for t in range(start, 20, 3))
        for start in (1, 2, 3)
    ]
    summary, table = ingest_files(*texts, "user_id,item_id,timestamp\nu,a,1\n")
    assert table.timestamp.tolist() == [17_000, 18_000, 19_000, 1_000]
    assert summary.rows_over_user_limit == 16


TYPED = "user_id,item_id,timestamp,event_type\nu,a,1,Impression\nu,a,2,click\nu,,3,search\n"


def test_the_only_type_of_choice_earns_one(ingest_files):
    assert ingest_files(TYPED)[1].reward.tolist() == [0, 1, 0]


def test_several_types_ask_for_a_map_that_can_be_pasted(ingest_files):
    log = TYPED + "u,a,4,no\n"
    with pytest.raises(InputError) as raised:
        ingest_files(log)
    settings = yaml.safe_load(str(raised.value).split("\n\n")[1])
    assert settings == {"rewards": {"click": 1, "no": 1}}
    assert ingest_files(log, rewards={"click": 2})[1].reward.tolist() == [0, 2, 0, 0]


def test_a_type_in_another_letter_case_earns_the_same(ingest_files):
    log = TYPED + "u,a,4,CLICK\n"
    assert ingest_files(log, rewards={"Click": 2})[1].reward.tolist() == [0, 2, 0, 2]
    assert ingest_files(log, rewards={"click": 2, "CLICK": 0})[1].reward.tolist() == [0, 2, 0, 0]


def test_a_reward_column_takes_the_place_of_the_map(ingest_files):
    log = "user_id;item_id;timestamp;event_type;reward\nu;a;1;view;0,5\nu;a;2;buy;\n"
    assert ingest_files(log)[1].reward.tolist() == [0.5, 0]
    assert ingest_files(log, rewards={"view": 9, "buy": 3})[1].reward.tolist() == [0.5, 3]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rewards": {"clik": 1}}, "clik"),
        ({"columns": {"category": "genre"}}, "genre"),
        ({"data": {"context": ["country"]}}, "country"),
    ],
)
def test_a_setting_that_matches_nothing_is_an_error(ingest_files, settings, message):
    with pytest.raises(InputError, match=message):
        ingest_files(TYPED, **settings)


def test_rows_keep_their_rewards_when_later_files_bring_a_column(ingest_files):
    table = ingest_files(TYPED, "user_id,item_id,timestamp,event_type,reward\nu,b,4,click,3\n")[1]
    assert table.reward.tolist() == [0, 1, 0, 3]


def test_guests_are_used_apart_from_users_and_rows_with_no_id_are_counted(ingest_files):
    rows = ["7,,a,5", ",7,a,5", "NA,7.0,b,6", '"NA",,null,7', *["NULL,,a,5"] * 9]
    summary, table = ingest_files("\n".join(["user_id,anonymous_id,item_id,timestamp", *rows, ""]))
    assert table.user_id.tolist() == ["7", "NA", "anonymous:7", "anonymous:7"]
    assert table.item_id.tolist() == ["a", "", "a", "b"]
    assert (summary.rows_read, summary.rows_without_id, summary.null_ids) == (13, 9, 11)
    assert len(ingest_files(data={"null_ids": []})[1]) == 13
