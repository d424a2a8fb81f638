"""The Ingest step on one log in every format, and with every spelling of its times."""

import gzip
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from apache_beam.options.pipeline_options import PipelineOptions

from benchmarks.accuracy.cases import as_log
from benchmarks.accuracy.tasks import read_globo
from intentrec.components.events.ingestion import ingest
from intentrec.components.output.folder import OutputFolder
from intentrec.components.runtime.workers import Workers
from intentrec.pipeline.runners.beam import LOCAL_ARGS
from intentrec.schemas.config import Config, DataConfig
from intentrec.schemas.folder import Start

_ROWS, _REPEATS, _SMALL_FILES = 1_000_000, 2, 10_000
_SPELLINGS = {
    "ISO 8601": ("%Y-%m-%dT%H:%M:%S.%f", {}),
    "ISO 8601 with a zone": ("%Y-%m-%dT%H:%M:%S+01:00", {}),
    "BigQuery's UTC": ("%Y-%m-%d %H:%M:%S.%f UTC", {}),
    "dates alone": ("%Y-%m-%d", {}),
    "a month's name": ("%a, %d %b %Y %H:%M:%S GMT", {}),
    "`data.time_format`": ("%d/%m/%Y %I:%M:%S %p", {"time_format": "%d/%m/%Y %I:%M:%S %p"}),
    "`data.time_zone`": ("%Y-%m-%d %H:%M:%S", {"time_zone": "America/Sao_Paulo"}),
}


def run_formats(data: Path, work: Path) -> Iterator[tuple[str, float]]:
    """Seconds, the best of two. The first is the plain CSV."""
    log = as_log(read_globo(data, hours=130))[:_ROWS]
    for name, file, content, settings in _files(log):
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir(parents=True)
        (work / file).write_bytes(content.encode() if isinstance(content, str) else content)
        config = Config(logs=str(work / file), data=DataConfig(**settings))
        yield name, min(_time(config, work / str(turn), len(log)) for turn in range(_REPEATS))
    shutil.rmtree(work)
    (work / "logs").mkdir(parents=True)
    for number, rows in log.groupby(log.index * _SMALL_FILES // len(log)):
        rows.to_csv(work / f"logs/{number}.csv", index=False)
    config = Config(logs=str(work / "logs"))
    yield f"{_SMALL_FILES:,} files", _time(config, work / "out", len(log))
    yield f"{_SMALL_FILES:,} files, once parsed", _time(config, work / "out", len(log))


def _files(log: pd.DataFrame) -> Iterator[tuple[str, str, str | bytes, dict[str, Any]]]:
    def csv(**columns: Any) -> str:
        return log.assign(**columns).to_csv(index=False)

    plain, lines = csv(), log.to_json(orient="records", lines=True)
    times = pd.to_datetime(log.timestamp, unit="ms")
    yield "CSV, in ms", "a.csv", plain, {}
    yield "CSV, gzipped", "a.csv.gz", gzip.compress(plain.encode(), 1), {}
    yield (
        "TSV with no header",
        "a.tsv",
        plain.partition("\n")[2].replace(",", "\t"),
        {"header": list(log)},
    )
    yield "JSON Lines", "a.jsonl", lines, {}
    yield "JSON Lines, gzipped", "a.jsonl.gz", gzip.compress(lines.encode(), 1), {}
    yield "a JSON array", "a.json", log.to_json(orient="records"), {}
    yield (
        "CSV with `data.query`",
        "a.csv",
        plain,
        {"query": "SELECT *, 1 + timestamp % 2 AS reward FROM log"},
    )
    yield "Parquet, with its own times", "a.parquet", log.assign(timestamp=times).to_parquet(), {}
    yield "ids as 123.0", "a.csv", csv(user_id=log.user_id + ".0", item_id=log.item_id + ".0"), {}
    yield "fractional seconds", "a.csv", csv(timestamp=log.timestamp / 1000), {}
    yield "nanoseconds", "a.csv", csv(timestamp=log.timestamp * 10**6), {}
    for name, (spelling, settings) in _SPELLINGS.items():
        yield name, "a.csv", csv(timestamp=times.dt.strftime(spelling)), settings


def _time(config: Config, folder: Path, rows: int) -> float:
    started, workers = time.perf_counter(), Workers(PipelineOptions(LOCAL_ARGS), str(folder))
    summary = ingest(config, OutputFolder(str(folder)), Start(), workers, str(folder))
    assert summary.rows_kept == rows
    return time.perf_counter() - started
