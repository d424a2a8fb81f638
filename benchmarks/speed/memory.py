"""The speed of the models with memory banks, and a user with a very long history."""

import multiprocessing
import resource
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.accuracy.cases import make_split
from benchmarks.product import run_command, training_on
from benchmarks.speed.ingest import time_data_steps
from intentrec.pipeline.experiments.simulator import simulate
from intentrec.schemas.config import Config, ModelConfig

MODELS = {
    "gru": ModelConfig(encoder="gru"),
    "ka_memnn": ModelConfig(kind="ka_memnn"),
    "memory": ModelConfig(encoder="memory"),
}
_TASKS = ("gowalla", "groceries")  # Short histories, and the longest.
_STEPS, _ROBOT_EVENTS = 60, 100_000


def run_memory_speed(data: Path, work: Path) -> Iterator[tuple[str, Any]]:
    yield "robot", _robot(work)
    for name in _TASKS:
        logs, root, rates = str(make_split(name, data, work).train_path), work / "round", {}
        time_data_steps(Config(logs=logs), root)
        for model, settings in MODELS.items():  # The same seed gives each the same batches.
            training = training_on(root, Config(logs=logs, model=settings))
            actions = np.mean([len(batch.actions.item) for batch in training.sample()])
            training.run(5, np.inf, str(work / "logs"))
            started = time.perf_counter()
            training.run(_STEPS, np.inf, str(work / "logs"))
            rates[model] = actions * _STEPS / (time.perf_counter() - started)
        yield name, rates


def _robot(work: Path) -> dict[str, Any]:
    """One pass over a log with 100,000 more events: spread over its users, and then all one's."""
    work.mkdir(parents=True, exist_ok=True)
    log, found = simulate(), {}
    more = log.sample(_ROBOT_EVENTS, replace=True, random_state=0)
    more["timestamp"] += np.random.default_rng(0).integers(-600_000, 0, len(more))
    for name, extra in (("many users", more), ("one user", more.assign(user_id="robot"))):
        pd.concat([log, extra]).to_parquet(work / "robot.parquet")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            found[name] = fresh.submit(_one_round, work).result()
    return found


def _one_round(work: Path) -> dict[str, float]:
    """In a process with no earlier children, whose peaks would count."""
    settings = ["model.kind=ka_memnn", "training.max_passes=1"]
    metrics = run_command(work / "robot.parquet", work / f"out-{time.time_ns()}", settings)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    return {"seconds": metrics["wall_seconds"], "peak MB": peak}
