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

import pyarrow as pa

from benchmarks.cases import LIST_LENGTH, Split
from benchmarks.tasks import TASKS
from intentrec.components.evaluator import rank_by_export


def run_command(log: Path, out: Path, settings: Sequence[str]) -> dict[str, Any]:
    """A first round in `out`. Returns its metrics.json, with the command's own `wall_seconds`."""
    shutil.rmtree(out, ignore_errors=True)
    command = [str(Path(sys.executable).with_name("intentrec")), "run", str(log), "--out", str(out)]
    started = time.perf_counter()
    done = subprocess.run(
        [*command, *(f"--set={setting}" for setting in settings)], capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stdout + done.stderr)
    return {
        **json.loads((out / "metrics.json").read_text()),
        "wall_seconds": time.perf_counter() - started,
    }


def run_product(split: Split, settings: Sequence[str]) -> dict[str, Any]:
    target = TASKS[split.name].target
    out = split.train_path.with_name(re.sub(r"\W", "_", " ".join(settings)))
    metrics = run_command(
        split.train_path, out, [*settings, *([f"rewards.{target}=1"] if target else [])]
    )
    rankings, _ = rank_by_export(
        str(out / "serving/1"), pa.Table.from_pandas(split.cases), LIST_LENGTH
    )
    return {
        **split.score(rankings),
        "seconds": metrics["seconds"]["Trainer"] + metrics["seconds"]["CatchUp"],
        "wall_seconds": metrics["wall_seconds"],
        "steps": metrics["seconds"],
    }
