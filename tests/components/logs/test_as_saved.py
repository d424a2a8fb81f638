"""One log as many tools save it, with its rows in another order each time."""

import csv
import io
import json
import math
import re
import zlib

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from intentrec.components.events.splitting import split
from intentrec.components.logs.parse import parse_file
from intentrec.components.logs.values.cells import as_numbers
from intentrec.pipeline.experiments.simulator import simulate
from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import MAX_ROW_BYTES
from tests.support import ingested

TIMES = pd.Series(pd.date_range("2025-03-05", periods=24, freq="49h"))  # Over a change of clocks.
LOG = pd.DataFrame(
    {
        "user_id": [n % 5 for n in range(24)],
        "item_id": pd.array([None if n % 6 == 0 else 100 + n % 7 for n in range(24)], "Int64"),
        "timestamp": TIMES.astype("int64") // 10**6,
        "event_type": ["a search" if n % 6 == 0 else "click" for n in range(24)],
        "category": [["a|b c", "d", ""][n % 3] for n in range(24)],
    }
)


def as_csv(log, **options):
    return log.to_csv(index=False, **options).encode()


def timed(spell, **settings):
    def write(log):
        return {"log.csv": as_csv(log.assign(timestamp=spell(TIMES)))}

    return write, settings


def written(spelling, zone="UTC", **settings):
    return timed(
        lambda t: t.dt.tz_localize("UTC").dt.tz_convert(zone).dt.strftime(spelling), **settings
    )


def listed(spell):
    lists = LOG.category.map(lambda text: spell(text.split("|") if text else []))
    return lambda log: {"log.csv": as_csv(log.assign(category=lists))}, {}


def partitioned(name, save):
    def write(log):
        groups = log.groupby(log.event_type.str.replace(" ", "%20"))
        parts = {f"event_type={k}/{name}": save(g.drop(columns="event_type")) for k, g in groups}
        return parts | {"_SUCCESS": b"", "event_type=click/.part.crc": b"\xff"}

    return write, {}


SPELLINGS = {
    "windows": (
        lambda log: {"log.csv": b"\xef\xbb\xbf" + as_csv(log, sep=";", lineterminator="\r\n")},
        {},
    ),
    "a title as wide as the table": (
        lambda log: {"log.csv": b"Export,,,,\n,,,,\n" + as_csv(log)},
        {},
    ),
    "a quoted newline": (lambda log: {"log.csv": as_csv(log.assign(note="a,\nb"))}, {}),
    "no header": (
        lambda log: {"a.tsv": as_csv(log[:9], sep="\t", header=False), "b.csv": as_csv(log[9:])},
        {"header": list(LOG)},
    ),
    "files that differ": (
        lambda log: {
            "a.csv": as_csv(log[:8].astype({"item_id": float, "user_id": float})),
            "b.parquet": log[8:16].iloc[:, ::-1].astype({"item_id": float}).to_parquet(),
            "c.jsonl": log[16:].to_json(orient="records", lines=True).encode(),
            "d.csv": as_csv(log[:0]),
        },
        {},
    ),
    "hive's nulls": (lambda log: {"log.csv": as_csv(log, na_rep=r"\N")}, {}),
    "spark": partitioned("part-00000-1f.c000.snappy.parquet", lambda part: part.to_parquet()),
    "hive": partitioned("000000_0", lambda part: part.to_parquet()),
    "hadoop": partitioned("part-00000", as_csv),
    "python lists": listed(str),
    "json lists": listed(json.dumps),
    "postgres lists": listed(lambda names: "{" + ",".join(names) + "}"),
    "commas": (listed(",".join)[0], {"category_separator": ","}),
    "other names for the types, and words for items": (
        lambda log: {
            "log.csv": as_csv(
                log.replace({"click": 1}).assign(item_id=log.item_id.astype(object).fillna("Paris"))
            )
        },
        {"rename_types": {1: "click"}, "itemless": ["A search"]},
    ),
    "iso": written("%Y-%m-%dT%H:%M:%S"),
    "iso with a zone": written("%Y-%m-%dT%H:%M:%S.%f%z", "America/St_Johns"),
    "bigquery": written("%Y-%m-%d %H:%M:%S UTC", time_zone="Asia/Tokyo"),
    "local": written("%Y-%m-%d %H:%M", "Europe/Paris", time_zone="Europe/Paris"),
    "day first": written("%d/%m/%Y %H:%M"),
    "a format": written("%y.%d.%b %I %p", time_format="%y.%d.%b %I %p"),
    "unix's date": written("%a %b %e %H:%M:%S UTC %Y"),
    "fractional seconds": timed(lambda times: times.astype("int64") / 1e9),
    "nanoseconds": timed(lambda times: times.astype("int64")),
    "parquet's local times": (
        lambda log: {"a.parquet": log.assign(timestamp=TIMES + pd.Timedelta("9h")).to_parquet()},
        {"time_zone": "Asia/Tokyo"},
    ),
}


def ingest_files(folder, contents, **settings):
    for name, content in contents.items():
        (folder / "logs" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "logs" / name).write_bytes(content)
    return ingested(folder / "logs", folder / "events", data=settings)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return ingest_files(tmp_path_factory.mktemp("clean"), {"log.csv": as_csv(LOG)})[1]


@pytest.mark.parametrize("name", SPELLINGS)
def test_it_gives_the_clean_files_events(tmp_path, clean, name):
    write, settings = SPELLINGS[name]
    mixed = LOG.sample(frac=1, random_state=zlib.crc32(name.encode()))
    summary, table = ingest_files(tmp_path, write(mixed), **settings)
    assert summary.rows_read == len(clean) == len(LOG)
    pd.testing.assert_frame_equal(table, clean)


def test_thousands_are_read_where_their_marks_leave_no_doubt():
    written = ["1,200.5", "1.200,5", "1 200,5", "1,200,000", "1200,5", "1,200", "-1,200"]
    assert as_numbers(pa.array(written)).tolist() == [
        *[1200.5] * 3,
        1_200_000,
        1200.5,
        *[-math.inf] * 2,
    ]
    assert as_numbers(pa.array(["-1.200,5", "-1", "1,2,3"])).tolist() == [-1200.5, -1, -math.inf]


def test_equal_files_in_two_partitions_are_other_events(tmp_path):
    same = b"item_id,timestamp\na,1700000000\n"
    table = ingest_files(tmp_path, {"user_id=1/a.csv": same, "user_id=2/a.csv": same})[1]
    assert table.user_id.tolist() == ["1", "2"]


def test_an_id_that_may_be_a_true_decimal_needs_a_setting(tmp_path):
    log = {f"{n}.csv": f"user_id,item_id,timestamp\nu,{n},5\n".encode() for n in (1.0, 1.5)}
    with pytest.raises(InputError, match=r"item_id has both 1\.0 and 1\.5.*keep_point_zero"):
        ingest_files(tmp_path, log)
    assert ingest_files(tmp_path, log, keep_point_zero=True)[1].item_id.tolist() == ["1.0", "1.5"]


HEAD = "user_id,item_id,timestamp,category,event_type,device\n"


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.csv", lambda: f"{HEAD}u,{'a' * 2 * MAX_ROW_BYTES},5,,,\nu,a,5,,,", "limit of 16 MB"),
        ("a.jsonl", lambda: json.dumps({"user_id": "a" * MAX_ROW_BYTES}), "limit of 16 MB"),
        ("a.csv", lambda: f"{HEAD}u,a,5,{'c|' * 256}c,,", "more than 256 categories"),
        ("a.csv", lambda: f"{HEAD}1.23457E+12,a,5,,,", "lost digits"),
        ("a.csv", lambda: HEAD + "".join(f"u,a,5,,t{n},\n" for n in range(201)), "200 event types"),
        ("a.csv", lambda: HEAD + "".join(f"u,a,5,,,{n}\n" for n in range(100_001)), "100,000 val"),
        ("a.csv", lambda: "1,2,1700000000\n", "intentrec init"),
    ],
    ids=range(7),
)
def test_a_log_past_a_limit_is_refused(tmp_path, name, write, message):
    with pytest.raises(InputError, match=re.escape(message)):
        ingest_files(tmp_path, {name: write().encode()})


CELLS = st.sampled_from(
    ["", " ", "u", "7.0", "1700000000", "2025-01-31", "-1", "0.5", "2", 'a "b",\nc', "1e+17", "é"]
)


@given(rows=st.lists(st.lists(CELLS, min_size=3, max_size=6), max_size=30), as_json=st.booleans())
def test_every_row_is_used_or_listed_with_a_reason(tmp_path_factory, rows, as_json):
    header, text = ["user_id", "item_id", "timestamp", "reward", "propensity"], io.StringIO()
    rows = [["u", "a", "5", "1", "1"], *rows]
    if as_json:
        lines = [json.dumps(dict(zip(header, row, strict=False))) for row in rows]
        text.writelines(
            line[: -(len(row) != 5) or None] + "\n" for line, row in zip(lines, rows, strict=True)
        )
    else:
        csv.writer(text).writerows([header, *rows])
    folder = tmp_path_factory.mktemp("rows")
    path = folder / ("log.jsonl" if as_json else "log.csv")
    path.write_text(text.getvalue())
    parsed = parse_file(("key", str(path), False), Config(logs=""), str(folder))
    listed = [line for file in folder.glob("rejected/*") for line in file.read_text().splitlines()]
    empty = [row for row in rows if not "".join(row).strip() and (len(row) == 5 or not as_json)]
    assert len(listed) == parsed.rejected.total()
    assert parsed.rows + parsed.without_id + len(listed) == len(rows) - len(empty)


def test_a_few_times_in_1970_and_2099_do_not_move_the_split(tmp_path):
    log, plans = simulate(users=30), []
    strays = log[:12].assign(timestamp=["1970-01-01 00:00:01", "1970-01-02", "2099-12-31"] * 4)
    for name, events in (("clean", log), ("stray", pd.concat([log, strays]))):
        ingest_files(tmp_path / name, {"log.csv": as_csv(events)})
        plans.append(split(str(tmp_path / name / "events"), Config(logs="")))
    assert len({(plan.cutoff, plan.before_end.stop) for plan in plans}) == 1
