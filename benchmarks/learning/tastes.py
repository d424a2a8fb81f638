"""How much of each user's taste a round learns, in the simulated worlds."""

import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.learning.click_rates import in_own_rows
from benchmarks.learning.worlds import SHAPES, TasteWorld
from benchmarks.product import run_command
from intentrec.components.serving.exported import Export
from intentrec.pipeline.experiments.closed_loop import with_histories

USERS = 600  # Whose top tens are scored.
PENALTIES = (2, 4, 6)  # Of the factorisation, which gets the best of them on the scored users.
# Whether clicks have rows of their own, and whether propensities are logged.
FORMS = {
    "joined, logged": (False, True),
    "own rows, estimated": (True, False),
    "own rows, logged": (True, True),
}


def run_tastes(work: Path) -> Iterator[tuple[str, dict[str, float]]]:
    """One round for each world and form of log. Each form has a seed of its own."""
    runs = [(name, form, seed) for seed, form in enumerate(FORMS) for name in SHAPES]
    with ThreadPoolExecutor(2) as pool:  # Only accuracy is reported, so they may share the machine.
        yield from pool.map(lambda run: _run(work, *run), runs)


def _run(work: Path, name: str, form: str, seed: int) -> tuple[str, dict[str, float]]:
    world, (has_own_rows, is_logged) = TasteWorld(SHAPES[name], seed), FORMS[form]
    log = world.shown.astype({"user_id": str, "item_id": str})
    log = log if is_logged else log.drop(columns="propensity")
    log = in_own_rows(log) if has_own_rows else log
    folder = work / f"{name}-{seed}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    log.to_parquet(folder / "log.parquet")
    run_command(folder / "log.parquet", folder / "out")

    users = pd.DataFrame({"user_id": np.arange(USERS).astype(str)})
    requests = with_histories(users.assign(timestamp=log.timestamp.max() + 1, device=""), log)
    ours = world.share(np.array(Export(str(folder / "out/serving/1")).rank(requests), int))
    table, best = (world.share_by(s, USERS) for s in (world.click_rate_table(), world.true_model()))
    return f"{name}: {form}", {
        "click-rate table": table,
        "factorisation": max(world.share_by(world.factorisation(p), USERS) for p in PENALTIES),
        "intentrec": ours,
        "true model": best,
        "distance closed": (ours - table) / (best - table),
    }
