"""Runs the product on a task, through its command line, and scores the export."""

import json
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.accuracy.cases import LIST_LENGTH, Split
from benchmarks.accuracy.tasks import TASKS
from intentrec.components.events.catalogs import read_catalog
from intentrec.components.serving.exported import Export
from intentrec.models.data.recency import recency_weights
from intentrec.models.serving.recommender import Recommender
from intentrec.models.training.loop import Training, unoptimised_graphs
from intentrec.pipeline.cli.shared import DONE, REFUSED
from intentrec.schemas.catalog import Catalog
from intentrec.schemas.config import Config


def run_command(log: Path, out: Path, settings: Sequence[str] = ()) -> dict[str, Any]:
    """A round's metrics.json, with the command's own `wall_seconds`. It may have been refused."""
    command = [str(Path(sys.executable).with_name("intentrec")), "run", str(log), "--out", str(out)]
    started = time.perf_counter()
    done = subprocess.run(
        [*command, *(f"--set={setting}" for setting in settings)], capture_output=True, text=True
    )
    if done.returncode not in (DONE, REFUSED):
        raise RuntimeError(done.stdout + done.stderr)
    return {
        **json.loads((out / "metrics.json").read_text()),
        "wall_seconds": time.perf_counter() - started,
    }


def score_export(split: Split, export: Path) -> dict[str, float]:
    return split.score(Export(str(export)).rank(pa.Table.from_pandas(split.cases), LIST_LENGTH))


def run_and_score(split: Split, out: Path, settings: Sequence[str] = ()) -> dict[str, Any]:
    """Runs a round, and scores whichever version serves after it."""
    metrics = run_command(split.train_path, out, settings)
    return {
        **score_export(split, out / "serving" / str(metrics["serving"]["version"])),
        "verdict": metrics["verdict"],
        "seconds": metrics["seconds"]["Trainer"] + metrics["seconds"]["CatchUp"],
        "wall_seconds": metrics["wall_seconds"],
        "steps": metrics["seconds"],
    }


def task_settings(split: Split) -> list[str]:
    target = TASKS[split.name].target
    return [f"rewards.{target}=1"] if target else []


def run_product(split: Split, settings: Sequence[str] = ()) -> dict[str, Any]:
    """A first round, in a folder of its own beside the training log."""
    out = split.train_path.with_name(re.sub(r"\W", "_", " ".join(settings)) or "defaults")
    shutil.rmtree(out, ignore_errors=True)
    # The tasks score the log's own next item, which a corrected policy leaves on purpose.
    return run_and_score(split, out, [*task_settings(split), "model.correction=none", *settings])


def training_on(root: Path, config: Config) -> Training:
    """A new policy for the examples of the round whose artifacts are in `root`."""
    catalog = catalog_in(root)
    return Training(catalog, config, examples_in(root, "train"), recency_weights(catalog))


@unoptimised_graphs()
def fit_and_export(root: Path, config: Config) -> Export:
    """Does what the Trainer does with the examples in `root`. It exports `serving_default`."""
    training, folder = training_on(root, config), str(root / "export")
    training.head_start()
    training.fit(examples_in(root, "eval"), np.inf, str(root / "curves"))
    parts = training.policy, training.batches.trends, catalog_in(root), config
    Recommender(*parts, "benchmark", training.queries, ["serving_default"]).export(folder)
    return Export(folder)


def examples_in(root: Path, split: str) -> list[str]:
    return sorted(map(str, root.glob(f"Behaviour/examples/*/Split-{split}/*")))


def catalog_in(root: Path) -> Catalog:
    return read_catalog(str(next(root.glob("Catalog/at_cutoff/*"))))
