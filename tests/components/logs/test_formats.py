import bz2
import gzip
import io
import lzma
import re
import zipfile

import pandas as pd
import pyarrow as pa
import pytest

from intentrec.components.logs.find import find_files
from intentrec.schemas.errors import InputError
from tests.support import START, ingested

LOG = pd.DataFrame(
    {
        "user_id": ["007", "7", "na", str(2**63 + 1), "zoë"],
        "item_id": ["nil", "a,b", "", str(2**63 + 1), 'say "hi"\nthere'],
        "timestamp": [START + 1000 * n for n in range(5)],
        "event_type": ["click", "click", "search", "click", "click"],
        "category": ["x|y", "", "", "y", "z"],
        "device": ["phone"] * 5,
    }
)
CSV = LOG.to_csv(index=False)


def zipped(text):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("log.csv", text)
    return buffer.getvalue()


SPELLINGS = {
    "log.csv.gz": gzip.compress(CSV.encode()),
    "log.tsv": LOG.to_csv(index=False, sep="\t").encode(),
    "LOG.CSV": LOG.to_csv(index=False, sep=";").encode("utf-8-sig"),
    "titled.csv": f"Export of Monday\n\n{CSV}\n,,,,,\n,,\n".encode(),
    "headers.csv": LOG.rename(columns=lambda name: name.replace("_", " ").title())
    .to_csv()
    .encode(),
    "reversed.csv": LOG.iloc[::-1, ::-1].to_csv(index=False).encode(),
    "log.jsonl": LOG.to_json(orient="records", lines=True)
    .replace(f'"{2**63 + 1}"', str(2**63 + 1))
    .encode(),
    "log.jsonl.gz": gzip.compress(LOG.to_json(orient="records", lines=True).encode()),
    "log.csv.bz2": bz2.compress(CSV.encode()),
    "log.csv.xz": lzma.compress(CSV.encode()),
    "log.csv.zst": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "log.zip": zipped(CSV),
    "events.csv.1": CSV.encode(),
    "part.pq": LOG.to_parquet(),
    "recbole.inter": LOG.rename(columns="{}:token".format).to_csv(index=False, sep="\t").encode(),
    "array.json": LOG.to_json(orient="records", indent=1).encode(),
    "mongo.json": LOG.assign(timestamp=[{"$date": {"$numberLong": str(t)}} for t in LOG.timestamp])
    .to_json(orient="records", lines=True)
    .encode(),
    "log.parquet": LOG.to_parquet(),
    "typed.parquet": LOG.assign(
        timestamp=pd.to_datetime(LOG.timestamp, unit="ms"),
        category=[["x", "y"], [], None, ["y"], ["z"]],
        device=LOG.device.astype("category"),
    ).to_parquet(),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    (folder / "log.csv").write_text(CSV)
    return ingested(folder / "log.csv", folder / "events")


def test_ids_stay_as_written(clean):
    expected = LOG.sort_values("user_id")
    assert clean[1].user_id.tolist() == expected.user_id.tolist()
    assert clean[1].item_id.tolist() == expected.item_id.tolist()


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_events(tmp_path, clean, name):
    (tmp_path / name).write_bytes(SPELLINGS[name])
    summary, table = ingested(tmp_path / name, tmp_path / "events")
    assert summary.model_copy(update={"contents": clean[0].contents}) == clean[0]
    pd.testing.assert_frame_equal(table, clean[1])


def test_whole_floats_are_the_ids_that_pandas_made_them_from(tmp_path):
    pd.DataFrame(
        {"user_id": [1, 2], "item_id": [12345678901.0, None], "timestamp": START}
    ).to_parquet(tmp_path / "log.parquet")
    assert ingested(tmp_path / "log.parquet", tmp_path / "events")[1].item_id.tolist() == [
        "12345678901",
        "",
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.csv", b"user,item_id,timestamp\n1,2,3\n", "columns.user_id=NAME"),
        ("log.csv", b"user_id,item_id,timestamp\n", "no rows"),
        ("log.csv", b"", "no rows"),
        ("log.csv", CSV.encode("latin-1"), "not UTF-8"),
        ("log.csv", CSV.encode("utf-16"), "not UTF-8"),
        ("log.csv", b'user_id,timestamp,item_id\n1,5,"a\n2,6,b\n3,7,c\n', "quote is not closed"),
        (
            "log.csv",
            b'user_id,timestamp,item_id\n1,5,a\n"2,6,b\n3,7,c\n4,8,d\n',
            "quote is not closed",
        ),
        ("log.csv", b"User ID,userId,item_id,timestamp\n", "several columns could be user_id"),
        ("log.csv.gz", SPELLINGS["log.csv.gz"][:-20], "log.csv.gz cannot be read"),
        ("log.parquet", SPELLINGS["log.parquet"][:-20], "log.parquet cannot be read"),
        ("log.json", b"[1, 2]", "one object on each line"),
        ("log.json", b'[{"user_id": 1}, {"us', "broken or cut off"),
        ("log.xlsx", b"PK", "a format that is not read"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=re.escape(message)):
        ingested(tmp_path / name, tmp_path / "events")


def test_finds_logs_by_folder_and_glob_without_markers(tmp_path):
    folder = tmp_path / ".logs [1]"
    for name in (
        "a.csv",
        "day=2/b.parquet",
        "_SUCCESS",
        ".a.csv",
        "_temporary/c.csv",
        "README.md",
        "out/metrics.json",
    ):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    logs = [str(folder / "a.csv"), str(folder / "day=2/b.parquet")]
    assert find_files(str(folder), leave_out=(str(folder / "out"),)) == (logs, [])
    folder = folder.rename(tmp_path / "logs.parquet")
    assert str(folder) not in find_files(str(folder)).paths
    assert find_files(str(folder / "day=*")).paths == [str(folder / "day=2/b.parquet")]
    assert find_files(str(folder / "*.csv")).paths == [str(folder / "a.csv")]
    with pytest.raises(InputError, match="there is no log"):
        find_files(str(folder / "*.tsv"))


def test_a_linked_folder_is_read_once_and_other_files_are_named(tmp_path):
    for name in ("logs/a.csv.1", "logs/b.dump", "elsewhere/c.pq"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "logs/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/loop").symlink_to(tmp_path / "logs")
    paths, skipped = find_files(str(tmp_path / "logs"))
    assert paths == [str(tmp_path / "logs/a.csv.1"), str(tmp_path / "logs/linked/c.pq")]
    assert skipped == [str(tmp_path / "logs/b.dump")]
