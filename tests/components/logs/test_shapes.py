"""Nested columns, lists of items, `data.query`, and tables that keep their dead files."""

import json
import uuid

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from deltalake import DeltaTable, write_deltalake

from intentrec.schemas.errors import InputError
from tests.site import Site, contents
from tests.support import ingested

ORDERS = [
    {"who": {"id": "007"}, "at": 5, "lines": [{"sku": "a", "paid": 2.5}, {"sku": "b", "paid": -1}]},
    {"who": {"id": "7"}, "at": 6, "lines": []},
]
NESTED = {"user_id": "who.id", "timestamp": "at", "item_id": "lines.sku", "reward": "lines.paid"}


def events(path, **settings):
    table = ingested(path, path.with_name("events"), **settings)[1]
    return list(zip(table.user_id, table.item_id, table.reward, strict=True))


@pytest.fixture(params=["jsonl", "parquet"])
def orders(request, tmp_path):
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, ORDERS)))
    pyarrow.parquet.write_table(pa.Table.from_pylist(ORDERS), tmp_path / "a.parquet")
    return tmp_path / f"a.{request.param}"


def test_dotted_paths_reach_into_objects_and_lists(orders):
    assert events(orders, columns=NESTED) == [("007", "a", 2.5), ("007", "b", -1), ("7", "", 0)]


def test_an_object_is_never_an_id(orders):
    with pytest.raises(InputError, match=r"no column 'lines'.*lines\.sku"):
        events(orders, columns=NESTED | {"item_id": "lines"})


def test_a_query_unnests_and_derives(orders):
    query = """WITH flat AS (
        SELECT who.id AS user_id, "at" AS timestamp, unnest(lines) AS line FROM log)
        SELECT *, line.sku AS item_id, 2 * line.paid AS reward FROM flat WHERE line.paid > 0"""
    assert events(orders, data={"query": query}) == [("007", "a", 5)]


@pytest.mark.parametrize("cell", ["[1, 2]", "['1', '2']", "[1 2]"])
def test_a_list_in_a_cell_is_an_event_for_each_element(tmp_path, cell):
    (tmp_path / "a.csv").write_text(f'user_id,item_id,timestamp\nu,"{cell}",5\nv,[Intro],5\n')
    assert events(tmp_path / "a.csv") == [("u", "1", 1), ("u", "2", 1), ("v", "[Intro]", 1)]


@pytest.fixture
def sales(tmp_path):
    (tmp_path / "a.csv").write_text("who,item_id,timestamp,qty,price\n007,1,5,-2,1.50\nNA,2,6,1,\n")
    return tmp_path / "a.csv"


def test_a_query_reads_numbers_as_numbers_and_ids_as_text(sales):
    query = """SELECT *, who AS user_id, qty * price AS reward FROM log
        WHERE hour(to_timestamp(timestamp)) = 0"""
    assert events(sales, data={"query": query}) == [("007", "1", -3)]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT who, sum(qty) FROM log GROUP BY ALL", "GROUP BY|aggregate"),
        ("SELECT max(qty) FROM log", "aggregate function max"),
        ("SELECT geomean(qty) FROM log", "aggregate function geomean"),
        ("SELECT *, row_number() OVER () FROM log", "window"),
        ("SELECT DISTINCT * FROM log", "DISTINCT"),
        ("SELECT * FROM log UNION SELECT * FROM log", "UNION without ALL"),
        ("SELECT * FROM log LIMIT 5", "LIMIT"),
        ("SELECT * FROM log USING SAMPLE 5", "sample"),
        ("SELECT * FROM log a JOIN log b USING (who)", "self-join"),
        ("WITH c AS (FROM log) SELECT * FROM log WHERE who IN (SELECT who FROM c)", "self-join"),
        ("SELECT * FROM log WHERE random() < 0.5", "volatile function random"),
        ("SELECT *, now() FROM log", "volatile function now"),
        ("SELECT *, current_date FROM log", "volatile function current_date"),
        ("SELECT * FROM log, read_csv('{own}')", "table function read_csv"),
        ("SELECT * FROM log, '{own}'", "disabled by configuration|does not exist"),
        ("COPY log TO '{own}'", "one SELECT"),
        ("SELECT 1", "FROM log"),
        ("SELECT *, who AS user_id FROM log, range(10000000)", "rows for each row"),
        ("SELECT nothing FROM log", "nothing"),
    ],
)
def test_a_query_that_could_be_silently_wrong_is_refused_by_name(sales, query, cause):
    with pytest.raises(InputError, match=f"(?s)data.query.*({cause})"):
        events(sales, data={"query": query.format(own=sales)})


def test_a_uuid_has_its_written_form(tmp_path):
    key = uuid.UUID(int=5)
    columns = {"user_id": pa.array([key.bytes], pa.binary(16)), "item_id": ["a"], "timestamp": [5]}
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "a.parquet")
    assert events(tmp_path / "a.parquet") == [(str(key), "a", 1)]


VISITS = pd.DataFrame({"user_id": ["forget-me", *"abc"] * 25, "timestamp": range(1, 101)})
VISITS = VISITS.assign(item_id=VISITS.user_id + "-item", event_type="a click")


def test_a_user_who_is_deleted_from_a_delta_table_leaves_the_output_folder(tmp_path):
    site = Site(tmp_path)
    write_deltalake(site.logs, VISITS, partition_by="event_type")
    site.round()
    DeltaTable(site.logs).delete("user_id = 'forget-me'")
    assert site.round(cold=True, output={"keep_versions": 1}).data.rows_read == 75
    assert set(site.events().event_type) == {"a click"}
    assert any(b"forget-me" in text for text in contents(site.logs).values())
    assert not any(b"forget-me" in text for text in contents(site.path).values())
    assert len(events(next(site.logs.glob("event_type=*")))) == 75


def test_a_table_whose_live_rows_cannot_be_told_is_refused(tmp_path):
    write_deltalake(tmp_path / "delta", VISITS)
    commit = next(tmp_path.glob("delta/_delta_log/*.json"))
    text = commit.read_text().replace(
        '"configuration":{}', '"configuration":{"delta.columnMapping.mode":"name"}'
    )
    commit.write_text(text)
    with pytest.raises(InputError, match=r"Delta table.*(columnMapping|cannot be read)"):
        events(tmp_path / "delta")
    for name in ("ice/metadata/v1.metadata.json", "ice/data/day=1/a.parquet"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    with pytest.raises(InputError, match="Iceberg"):
        events(tmp_path / "ice/data")
