"""Hourly rounds on Globo: what warm starts are worth, and what a round costs as the log grows."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.accuracy.cases import CASES, Split, as_log, make_cases
from benchmarks.accuracy.tasks import globo_file, read_globo
from benchmarks.product import run_and_score, run_command, run_product, score_export
from benchmarks.speed.ingest import COLUMNS
from intentrec.schemas.events import HOUR_MS

RANKERS = {
    "warm": "warm rounds",
    "cold": "cold retrain",
    "frozen": "frozen",
    "trending": "trending",
}
FIRST_HOURS, REPLAYED_HOURS = 18, 8  # From the first day's early evening until deep in the night.
GROWTH_HOURS, ADDED_FILES = (30, 300), range(300, 302)


def hourly_splits(data: Path, folder: Path, first: int, count: int) -> Iterator[tuple[int, Split]]:
    """Adds a file to `folder` for each hour. A split's cases are from the hour after its log."""
    log = as_log(read_globo(data, first + count + 1))
    hour = (log.timestamp - log.timestamp.min()) // HOUR_MS
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for hours in range(1, first + count + 1):
        log[hour == hours - 1].to_parquet(folder / f"{hours:03}.parquet", index=False)
        if hours >= first:
            chosen = log[hour == hours].sample(frac=1, random_state=0)[:CASES]
            yield hours, Split("globo", folder, log[hour < hours], make_cases(log, chosen))


def run_replay(data: Path, work: Path) -> Iterator[tuple[str, Any]]:
    shutil.rmtree(work, ignore_errors=True)
    out, frozen = work / "warm", work / "frozen"
    for hours, split in hourly_splits(data, work / "log", FIRST_HOURS, REPLAYED_HOURS):
        if hours == FIRST_HOURS:
            run_command(split.train_path, out)
            shutil.copytree(out / "serving/1", frozen)
            continue
        scores = {
            "warm": run_and_score(split, out),
            "frozen": score_export(split, frozen),
            "trending": split.score(split.rules()["trending"]),
            "cold": run_product(split),
        }
        yield str(hours), scores


def run_growth(data: Path, work: Path) -> Iterator[tuple[str, Any]]:
    """Adds the same raw files, with their events dated ahead, to a short log and a long one."""
    settings = [f"columns.{name}={column}" for name, column in COLUMNS.items()]
    log, out = work / "log", work / "out"
    for hours in GROWTH_HOURS:
        shutil.rmtree(work, ignore_errors=True)
        log.mkdir(parents=True)
        for hour in range(ADDED_FILES[0] - hours, ADDED_FILES[0]):
            shutil.copy(globo_file(data, hour), log)
        first = run_command(log, out, [*settings, "training.max_seconds=10"])
        rows, rounds = first["data"]["rows_read"], []
        for hour in ADDED_FILES:
            shutil.copy(globo_file(data, hour), log)
            rounds.append(run_command(log, out, settings))
        unchanged = run_command(log, out, settings)["wall_seconds"]
        yield f"{hours} hours", {"rows": rows, "rounds": rounds, "unchanged_seconds": unchanged}
