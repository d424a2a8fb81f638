"""Files that are broken or odd are read right, set aside with a reason, or refused quickly."""

import gzip
import json

import pytest

from intentrec.schemas.errors import InputError
from intentrec.schemas.events import MAX_ROW_BYTES
from tests.support import ingested

HEAD = "user_id,item_id,timestamp\n"
ROWS = "".join(f"u{n % 5},i{n},{1_700_000_000 + n}\n" for n in range(20))
LINES = "".join(
    json.dumps({"user_id": n, "item_id": "a", "timestamp": 5}) + "\n" for n in range(20)
)


def ingest(folder, name, content, **settings):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return ingested(folder / name, folder / "events", **settings)


def test_an_unclosed_quote_in_a_large_file_is_refused(tmp_path):
    text = HEAD + ROWS * 20_000 + 'u,"a,5\n' + ROWS * (4 * MAX_ROW_BYTES // len(ROWS))
    with pytest.raises(InputError, match="quote that is not closed"):
        ingest(tmp_path, "a.csv", text)


@pytest.mark.parametrize(
    ("name", "start"), [("a.csv.gz", HEAD), ("a.csv.gz", ""), ("a.jsonl.gz", '{"a')]
)
def test_a_line_of_gigabytes_is_refused_at_its_start(tmp_path, name, start):
    content = gzip.compress(start.encode()) + gzip.compress(b"a" * 2**24) * 512
    with pytest.raises(InputError, match="longer than"):
        ingest(tmp_path, name, content)


@pytest.mark.parametrize(
    ("last", "kept"),
    [
        ("u,a,17000", 20),
        ('u,"a', 20),
        ("u,a", 20),
        ("u,é".encode()[:-1], 20),
        ("u,a,1700000099", 21),
    ],
)
def test_a_last_row_that_was_cut_off_is_set_aside(tmp_path, last, kept):
    last = last if isinstance(last, bytes) else last.encode()
    summary = ingest(tmp_path, "a.csv", (HEAD + ROWS).encode() + last)[0]
    assert (summary.rows_read, summary.rows_kept) == (21, kept)


@pytest.mark.parametrize(
    "note", ["é" * 25_000, "one, two, three, four\n" * 2_500, 'a "b" ' * 9_000]
)
def test_long_text_in_a_column_that_is_not_read_does_no_harm(tmp_path, note):
    quoted = note.replace('"', '""')
    text = "user_id,item_id,timestamp,note\n" + ROWS.replace("\n", f',"{quoted}"\n')
    assert ingest(tmp_path, "a.csv", text)[0].rows_kept == 20


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        (r'"item_id": "\ud83d", "\ud83d": 1', 21),
        (f'"item_id": "a", "unread": {"[" * 600}{"]" * 600}', 21),
        (f'"item_id": {"[" * 600}{"]" * 600}', 20),
        ('"item_id": ' + '{"a":' * 600 + "1" + "}" * 600, 20),
        (f'"item_id": "a", "unread": {"[" * 200_000}', 20),
        (f'"item_id": "a", "event_type": "{"x" * 10_000_000}"', 20),
    ],
    ids=range(6),
)
def test_one_odd_line_of_json_spoils_no_other(tmp_path, line, kept):
    summary = ingest(tmp_path, "a.jsonl", f'{LINES}{{"user_id": 1, "timestamp": 5, {line}}}')[0]
    assert (summary.rows_read, summary.rows_kept) == (21, kept)
    assert sum(path.stat().st_size for path in tmp_path.glob("events/**/*.jsonl")) < 20_000


@pytest.mark.parametrize(
    "titles", [['"Blue" Sky', '"Heroes"', "c"], ['"Open', 'Mix 12"', "c"], ["a", '"Open', "c"]]
)
def test_a_quote_in_tsv_is_part_of_its_title(tmp_path, titles):
    rows = "".join(f"u\t{time}\t{title}\n" for time, title in enumerate(titles, 1))
    assert (
        ingest(tmp_path, "a.tsv", f"user_id\ttimestamp\titem_id\n{rows}")[1].item_id.tolist()
        == titles
    )


def test_a_files_dates_follow_its_own_order_or_else_that_of_the_others(tmp_path):
    def days(**files):
        (tmp_path / "logs").mkdir(exist_ok=True)
        for name, date in files.items():
            (tmp_path / f"logs/{name}.csv").write_text(f"{HEAD}{name},a,{date}\n")
        table = ingested(tmp_path / "logs", tmp_path / "events")[1]
        return (
            table.timestamp.to_numpy()
            .astype("datetime64[ms]")
            .astype("datetime64[D]")
            .astype(str)
            .tolist()
        )

    with pytest.raises(InputError, match=r"a\.csv.*day or its month first"):
        days(a="03/04/2025")
    assert days(b="30/04/2025") == ["2025-04-03", "2025-04-30"]
    assert days(b="04/30/2025") == ["2025-03-04", "2025-04-30"]
    with pytest.raises(InputError, match=r"a\.csv.*day or its month first"):
        days(c="29/04/2025")
    assert days(a="2025-01-01") == ["2025-01-01", "2025-04-30", "2025-04-29"]
