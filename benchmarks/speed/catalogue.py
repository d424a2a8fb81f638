"""The time of a training step as the catalogue grows, on made-up logs of equal size."""

import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.product import catalog_in, training_on
from benchmarks.speed.ingest import time_data_steps
from intentrec.schemas.config import Config

SIZES = (10_000, 100_000, 1_000_000)
_EVENTS = 1_300_000
_STEPS = 150


def run_catalogue(work: Path) -> dict[str, float]:
    """Milliseconds per step, with its input and its share of the averaging, by number of items."""
    random, results = np.random.default_rng(0), {}
    work.mkdir(parents=True, exist_ok=True)
    for size in SIZES:
        # Every item occurs before the cutoff.
        items = np.append(random.permutation(size), random.integers(0, size, _EVENTS - size))
        times = 1_700_000_000_000 + 1000 * np.arange(_EVENTS)
        log = pd.DataFrame(
            {
                "user_id": random.integers(0, _EVENTS // 10, _EVENTS),
                "item_id": items,
                "timestamp": times,
            }
        )
        log.assign(category=items % 500).to_parquet(work / "log.parquet")
        config, root = Config(logs=str(work / "log.parquet")), work / "round"
        time_data_steps(config, root)
        catalog, training = catalog_in(root), training_on(root, config)
        training.run(5, np.inf, str(work / "logs"))
        started = time.perf_counter()
        training.run(_STEPS, np.inf, str(work / "logs"))
        results[f"{len(catalog.items):,} items"] = 1000 * (time.perf_counter() - started) / _STEPS
    return results
