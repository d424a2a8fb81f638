"""Runs the peer, RecTools' SASRec, on a task and scores each of its checkpoints."""

import json
import subprocess
from pathlib import Path
from typing import Any

from benchmarks.accuracy.cases import Split

REQUIREMENTS = ("torch==2.13.0", "rectools[torch]==0.19.0", "pyarrow==18.1.0")


def run_peer(
    python: Path, split: Split, loss: str, length: int, seconds: float, checkpoints: int
) -> list[dict[str, Any]]:
    """Each case is a user of its own. Where the peer has no answer, it gets the popular items."""
    folder = split.train_path.parent
    histories = (
        split.cases.item_ids.explode().dropna().rename_axis("user_id").reset_index(name="item_id")
    )
    histories.assign(timestamp=histories.index).to_parquet(folder / "histories.parquet")
    arguments = (
        Path(__file__).with_name("sasrec_worker.py"),
        folder,
        loss,
        length,
        seconds,
        checkpoints,
    )
    done = subprocess.run([python, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    popular, curve = split.most_frequent(), []
    for checkpoint in map(json.loads, done.stdout.splitlines()):
        rankings = checkpoint.pop("rankings")
        curve.append(
            checkpoint
            | split.score([rankings.get(str(case), popular) for case in split.cases.index])
        )
    return curve
