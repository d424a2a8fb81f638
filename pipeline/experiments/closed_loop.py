"""Serves a simulated app from exported models, logs what happens, and retrains every day."""

import os
import tempfile
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa

from intentrec.components.output.folder import OutputFolder
from intentrec.components.runtime import files
from intentrec.components.serving.exported import Export, with_controls
from intentrec.pipeline.experiments.differences import paired_variants
from intentrec.pipeline.experiments.world import SLATE, Policy, World
from intentrec.pipeline.rounds import run_round
from intentrec.schemas.comparison import Comparison, PerUser
from intentrec.schemas.config import Config
from intentrec.schemas.events import CLICK

EXPLORED_PLACES = 2
type OnStep = Callable[[str], None]


def run_simulation(
    variants: dict[str, Config],
    out: str | os.PathLike[str],
    seeds: int = 3,
    days: int = 3,
    users: int = 1_200,
    on_step: OnStep = lambda step: None,
) -> Comparison:
    """Compares variants on simulated users, with a separate world for each variant and seed.

    Args:
      variants: each variant's settings, by name. The first is the control.
      out: the folder to write comparison.json to.
      seeds: how many seeds to run each variant with.
      days: how many days the models serve, after one day of random recommendations.
      users: how many users each world has.
      on_step: called with a label as each variant and seed starts.
    """
    folder = OutputFolder(files.absolute(out))
    numbers = [next(iter(variants.values())).seed + n for n in range(seeds)]
    results: dict[str, list[PerUser]] = {name: [] for name in variants}
    for seed in numbers:
        for number, (name, config) in enumerate(variants.items(), 1):
            on_step(f"Variant {number}, seed {seed}")
            with tempfile.TemporaryDirectory() as work:
                seeded = config.model_copy(update={"seed": seed})
                results[name].append(measure(run_loop(seeded, work, days, users), users))
    found = Comparison(seeds=numbers, is_relative=True, variants=paired_variants(results, True))
    files.replace_text(folder.comparison, found.model_dump_json(indent=2) + "\n")
    return found


def run_loop(config: Config, work: str, days: int, users: int) -> pd.DataFrame:
    """Simulates `users` in the folder `work`, and returns the whole log with each row's `day`.

    Day 0 shows items at random. Each of the `days` after it starts with a round on `config`.
    """
    world, logs, out = (
        World(users, config.seed),
        os.path.join(work, "log"),
        os.path.join(work, "out"),
    )
    config = config.model_copy(update={"logs": logs})
    os.makedirs(logs)
    policy, log = world.uniform_policy(), pd.DataFrame({"day": []})
    for day in range(days + 1):
        if day and (version := run_round(config, out).serving.version):
            policy = served_by(Export(OutputFolder(out).version_path(version)))
        log = world.live(day, policy, log).fillna({"day": day})
        log[log.day == day].to_parquet(os.path.join(logs, f"day-{day}.parquet"), index=False)
    return log


def served_by(export: Export) -> Policy:
    def show(requests: pd.DataFrame, log: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        table = with_controls(with_histories(requests, log), k=SLATE, explore=EXPLORED_PLACES)
        reply = export.call("recommend", table)
        return reply["item_ids"].astype(str), reply["propensities"]

    return show


def with_histories(requests: pd.DataFrame, log: pd.DataFrame) -> pa.Table:
    """The inputs of `serving_default`, for one request of each user who is in `requests`."""
    row = pd.Index(requests.user_id).get_indexer(log.user_id)
    past = np.flatnonzero((row >= 0) & (log.timestamp < requests.timestamp.to_numpy()[row]))
    past = past[np.argsort(row[past], kind="stable")]
    offsets = np.searchsorted(row[past], np.arange(len(requests) + 1)).astype(np.int32)
    types = log.event_type
    if "reward" in log:  # A history carries no rewards, so an impression that has one is a click.
        types = types.mask(log.reward > 0, CLICK)
    columns = {"item_ids": log.item_id, "event_types": types, "timestamps": log.timestamp}
    return pa.table(
        {
            "user_id": requests.user_id.to_numpy(),
            "request_time": requests.timestamp.to_numpy(),
            "context_device": requests.device.to_numpy(),
            **{
                name: pa.ListArray.from_arrays(offsets, values.to_numpy()[past])
                for name, values in columns.items()
            },
        }
    )


def measure(log: pd.DataFrame, users: int) -> PerUser:
    """Returns the paper's two measures from `log`, for each day and averaged over `users`.

    Enjoyment is the number of clicks, and topics the number of distinct categories clicked.
    """
    clicks = log[log.event_type == "click"]
    figures: dict[str, float] = {}
    for name, rows in (
        ("enjoyment", clicks),
        ("topics", clicks.drop_duplicates(["day", "user_id", "category"])),
    ):
        daily = np.bincount(rows.day.astype(int), minlength=int(log.day.max()) + 1)[1:] / users
        figures |= {f"{name}, day {day}": value for day, value in enumerate(daily, 1)}
        figures[f"{name}, all days"] = daily.mean()
    return PerUser(figures={name: (value, []) for name, value in figures.items()})
