"""Runs the peer, boosted trees over counts, on a task and scores it."""

import json
import os
import subprocess
from pathlib import Path

from benchmarks.accuracy.cases import Split, make_cases
from benchmarks.accuracy.tasks import TASKS

TREE_REQUIREMENTS = ("lightgbm", "pandas<3", "pyarrow", "scikit-learn")
PRACTICE_CASES = 20_000


def run_trees(python: Path, split: Split) -> dict[str, float]:
    """They practise on the end of the training log: a period as long as the test's, or 15%."""
    log, folder, target = split.train, split.train_path.parent, TASKS[split.name].target
    span = split.cases.request_time.max() - log.timestamp.max()
    late = log[log.timestamp > max(log.timestamp.max() - span, log.timestamp.quantile(0.85))]
    late = late[(late.item_id != "") & ((late.event_type == target) | (target is None))]
    make_cases(log, late.sample(min(len(late), PRACTICE_CASES), random_state=0)).to_parquet(
        folder / "practice.parquet"
    )
    split.cases.to_parquet(folder / "cases.parquet")
    worker, one_thread = Path(__file__).with_name("trees_worker.py"), {"OMP_NUM_THREADS": "1"}
    subprocess.run([python, worker, folder, target or ""], check=True, env=os.environ | one_thread)
    rankings, seconds = json.loads((folder / "rankings.json").read_text())
    return split.score(rankings) | {"processor seconds": seconds}
