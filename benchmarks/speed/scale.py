"""The data steps on Globo, on ten times Globo, and on that with a robot among its users."""

import multiprocessing
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd

from benchmarks.accuracy.tasks import globo_file
from benchmarks.speed.ingest import time_data_steps
from intentrec.schemas.config import Config

_COPIES, _ROBOT_EVENTS = 10, 1_000_000
_COLUMNS = {"user_id": "user_id", "click_article_id": "item_id", "click_timestamp": "timestamp"}


def run_scale(data: Path, work: Path) -> Iterator[tuple[str, dict[str, float]]]:
    """Each copy of the log has users of its own, and the same items."""
    shutil.rmtree(work, ignore_errors=True)
    (logs := work / "logs").mkdir(parents=True)
    hours = (pd.read_csv(globo_file(data, hour), usecols=list(_COLUMNS)) for hour in range(385))
    log = pd.concat(hours).rename(columns=_COLUMNS).astype("int64")
    robot = log.sample(_ROBOT_EVENTS, random_state=0).assign(user_id=-1)
    copies = [log.assign(user_id=log.user_id * _COPIES + copy) for copy in range(_COPIES)]
    for name, added in (("Globo", copies[:1]), ("ten times", copies[1:]), ("and a robot", [robot])):
        for part in added:
            for half in range(2):
                part[half::2].to_parquet(logs / f"{len(list(logs.iterdir()))}.parquet", index=False)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            yield name, fresh.submit(_measure, logs, work / "round").result()


def _measure(logs: Path, root: Path) -> dict[str, float]:
    shutil.rmtree(root, ignore_errors=True)
    started = time.process_time()
    steps = time_data_steps(Config(logs=str(logs)), root)
    # Not getrusage, whose peak a process inherits from its parent.
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return {
        **steps,
        "all": sum(steps.values()),
        "cores in use": (time.process_time() - started) / sum(steps.values()),
        "peak MB": int(status["VmHWM"].split()[0]) / 1024,
        "disk MB": sum(path.stat().st_size for path in root.rglob("*")) / 2**20,
    }
