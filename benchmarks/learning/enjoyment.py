"""The defaults in the closed loop, beside simpler models and a table of click rates."""

import tempfile
from typing import Any

import numpy as np
import pandas as pd

from intentrec.pipeline.experiments.closed_loop import EXPLORED_PLACES, measure, run_loop
from intentrec.pipeline.experiments.differences import paired_variants
from intentrec.pipeline.experiments.world import SLATE, World
from intentrec.schemas.comparison import PerUser
from intentrec.schemas.config import load_config

SEEDS, USERS = 4, 1_200
VARIANTS = {
    "the defaults": [],
    "model.correction=none": ["model.correction=none"],
    "model.intent=none": ["model.intent=none"],
}


def run_enjoyment() -> list[dict[str, Any]]:
    """Each variant's difference from the defaults, on the day after a day of random slates."""
    results: dict[str, list[PerUser]] = {name: [] for name in (*VARIANTS, "click-rate table")}
    for seed in range(SEEDS):
        for name, settings in VARIANTS.items():
            with tempfile.TemporaryDirectory() as work:
                log = run_loop(
                    load_config("simulated", [f"seed={seed}", *settings]), work, 1, USERS
                )
            results[name].append(measure(log, USERS))
        results["click-rate table"].append(measure(_by_click_rates(seed), USERS))
    return [variant.model_dump() for variant in paired_variants(results, is_relative=True)]


def _by_click_rates(seed: int) -> pd.DataFrame:
    """As the models do, it fills its last places by sampling: in proportion to the rate squared."""
    world, random = World(USERS, seed), np.random.default_rng(seed)
    log = world.live(0, world.uniform_policy(), pd.DataFrame({"day": []})).fillna({"day": 0})
    counts = pd.crosstab(log.item_id, log.event_type).loc[world.items]
    rates = (counts.click / counts.impression).to_numpy() + 1e-9

    def show(requests: pd.DataFrame, log: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        keys = 2 * np.log(rates) + random.gumbel(size=(len(requests), len(rates)))
        keys[:, np.argsort(-rates)[: SLATE - EXPLORED_PLACES]] = np.inf
        slates = world.items.to_numpy()[np.argsort(-keys)[:, :SLATE]]
        return slates, np.zeros(slates.shape)

    return world.live(1, show, log).fillna({"day": 1})
