"""The off-policy estimators, beside the truth of a simulated world and beside OBP."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.learning.click_rates import DEVICES, ClickWorld
from benchmarks.peers import install_peer
from intentrec.models.metrics.off_policy import Weighted

ITEMS = 100
REPEATS, USERS_PER_REPEAT = 1_000, 2_000
ESTIMATORS = ("ips", "snips", "doubly_robust")
_OBP_NEEDS = (
    "torch==2.13.0",
    "scikit-learn",
    "pandas",
    "seaborn",
    "tqdm",
    "pyyaml",
    "mypy-extensions",
)


def run_off_policy(data: Path, work: Path) -> Iterator[tuple[str, Any]]:
    work.mkdir(parents=True, exist_ok=True)
    world = ClickWorld.draw(ITEMS, seed=0)
    yield "coverage", coverage(world)
    yield "obd", dict(beside_obp(data, work))


def coverage(world: ClickWorld) -> dict[str, float]:
    """How often each interval holds the true click rate of a policy unlike the logger."""
    target = world.rates / world.rates.sum(1, keepdims=True)
    truth, guess = (target * world.rates).sum(1).mean(), np.sqrt(world.rates.mean(0)) / 3
    hits = []
    for seed in range(REPEATS):
        log = world.log(USERS_PER_REPEAT, 10, seed + 1)
        device, item = pd.Index(DEVICES).get_indexer(log.device), log.item_id.astype(int)
        weight = target[device, item] / log.propensity.to_numpy()
        columns = log.reward.to_numpy(), weight, guess[item], (target @ guess)[device]
        found = Weighted(pd.factorize(log.user_id)[0], *columns).estimate()
        intervals = [getattr(found, name) for name in ESTIMATORS]
        hits.append([interval.low <= truth <= interval.high for interval in intervals])
    return dict(zip(ESTIMATORS, np.mean(hits, 0), strict=True))


def beside_obp(data: Path, work: Path) -> Iterator[tuple[str, dict[str, list[float]]]]:
    """Each of OBD's two logs estimates the policy of the other, taken as its items' shares."""
    python = install_peer(work / "obp", *_OBP_NEEDS)  # OBP's own pins no longer install.
    install_peer(work / "obp", "--no-deps", "--ignore-requires-python", "obp==0.5.7")
    logs = {name: pd.read_csv(data / f"obd/{name}.csv.gz") for name in ("random", "bts")}
    for name, other in (("random", "bts"), ("bts", "random")):
        log, source = logs[name], logs[other]
        item, place = log.item_id.to_numpy(), log.position.to_numpy() - 1
        target = pd.crosstab(source.item_id, source.position, normalize="columns").to_numpy()
        clicks = source.groupby("item_id").click
        guess = ((clicks.sum() + 100 * source.click.mean()) / (clicks.size() + 100)).to_numpy()
        reward, propensity = log.click.to_numpy(), log.propensity_score.to_numpy()
        weight, expected = target[item, place] / propensity, (guess @ target)[place]
        ours = Weighted(np.arange(len(log)), reward, weight, guess[item], expected)

        inputs = {"action": item, "position": place, "reward": reward, "pscore": propensity}
        np.savez(work / "obd.npz", allow_pickle=False, target=target, guess=guess, **inputs)
        worker = [python, Path(__file__).with_name("obp_worker.py"), work / "obd.npz"]
        theirs = json.loads(subprocess.run(worker, stdout=subprocess.PIPE, check=True).stdout)
        for estimator, figures in zip(ESTIMATORS, theirs, strict=True):
            own = list(getattr(ours, estimator)().interval().model_dump().values())
            yield f"{estimator} on `{name}`", {"ours": own, "obp": figures}
