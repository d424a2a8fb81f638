"""What knowing the intent is worth in the simulated app, and how much of that each variant gets."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.accuracy.cases import Rankings, make_cases
from benchmarks.product import fit_and_export
from benchmarks.speed.ingest import time_data_steps
from intentrec.pipeline.experiments.differences import paired_variants
from intentrec.pipeline.experiments.world import INTENTS, SLATE, World
from intentrec.schemas.comparison import PerUser
from intentrec.schemas.config import load_config
from intentrec.schemas.events import IMPRESSION

SEEDS, USERS, DAYS, REQUESTS = range(5), 1_200, 2, 3_000
TRUTH, TABLE = "the true intent", "a table of click rates"
VARIANTS = ("none", TRUTH, "raw", "paper", "gaussian")


class Trial:
    """DAYS of random slates to learn from, and the requests of the day after.

    Args:
      seed: seeds the world and the models.
      work: a folder for the examples and the models.
    """

    def __init__(self, seed: int, work: Path) -> None:
        self._seed, self._work, self._world = seed, work / str(seed), World(USERS, seed)
        log, policy = pd.DataFrame({"day": []}), self._world.uniform_policy()
        for day in range(DAYS + 1):
            log = self._world.live(day, policy, log).fillna({"day": day})
        self._log = log.sort_values("timestamp", kind="stable", ignore_index=True)
        slates = self._log.query(f"day == {DAYS} and event_type == '{IMPRESSION}'")
        slates = slates.drop_duplicates(["user_id", "timestamp"])
        self._slates = slates.sample(REQUESTS, random_state=0)

    def of_table(self) -> float:
        """The true click rate of the items with the best click rates so far."""
        rows = self._log.query(f"day < {DAYS}")
        counts = pd.crosstab(rows.item_id, rows.event_type).drop("")
        best = (counts.click / counts.impression).sort_values(ascending=False).index
        return self._click_rate([best.tolist()] * REQUESTS)

    def of_model(self, variant: str) -> float:
        """The true click rate of the slates of one of VARIANTS."""
        # The device has no effect in this world, so the truth can travel in its place.
        context = "intent" if variant == TRUTH else "device"
        log, slates = (rows.assign(device=rows[context]) for rows in (self._log, self._slates))
        root, path = self._work / context, self._work / f"{context}.parquet"
        intent = "none" if variant == TRUTH else variant
        config = load_config(str(path), [f"model.intent={intent}", f"seed={self._seed}"])
        if not root.exists():
            self._work.mkdir(parents=True, exist_ok=True)
            log[log.day < DAYS].to_parquet(path)
            time_data_steps(config, root)
        requests = pa.Table.from_pandas(make_cases(log, slates))
        return self._click_rate(fit_and_export(root, config).rank(requests, 4 * SLATE))

    def _click_rate(self, rankings: Rankings) -> float:
        """Bait is left out, since it is clicked whatever the intent."""
        world, slates = self._world, self._slates
        best = [own[~world.is_bait[own]][:SLATE] for own in map(world.items.get_indexer, rankings)]
        intents = pd.Index([intent.name for intent in INTENTS]).get_indexer(slates.intent)
        topics = slates.topic_in_mind.to_numpy(int)
        return float(world.click_rates(np.array(best), intents, topics).mean())


def run_ceiling(work: Path) -> Iterator[tuple[str, Any]]:
    """Yields every variant's difference from `none`, and then from `raw`."""
    shutil.rmtree(work, ignore_errors=True)
    results: dict[str, list[PerUser]] = {name: [] for name in (*VARIANTS, TABLE)}
    for seed in SEEDS:
        trial = Trial(seed, work)
        for name, own in results.items():
            rate = trial.of_table() if name == TABLE else trial.of_model(name)
            own.append(PerUser(figures={"click rate": (rate, [])}))
    for control in ("none", "raw"):
        paired = paired_variants({control: results[control]} | results, is_relative=True)
        yield control, [variant.model_dump() for variant in paired]
