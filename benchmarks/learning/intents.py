"""The intent module on real logs: overall, and at the moments where intent should matter most."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.accuracy.cases import LIST_LENGTH, Split, make_split
from benchmarks.product import fit_and_export, task_settings
from benchmarks.speed.ingest import time_data_steps
from intentrec.models.metrics.intervals import Ratio
from intentrec.pipeline.experiments.differences import paired_variants
from intentrec.schemas.comparison import PerUser
from intentrec.schemas.config import load_config
from intentrec.schemas.events import MINUTE_MS

TASKS, VARIANTS, SEEDS = ("trivago", "gowalla"), ("none", "gaussian"), range(3)
_SESSION_MS, _FIRST_EVENTS = 30 * MINUTE_MS, 2


def run_intents(data: Path, work: Path) -> Iterator[tuple[str, Any]]:
    for name in TASKS:
        split, root = make_split(name, data, work), work / name / "round"
        log, settings = str(split.train_path), task_settings(split)
        time_data_steps(load_config(log, settings), root)
        slices, user = slices_of(split), pd.factorize(split.cases.user_id)[0]
        results: dict[str, list[PerUser]] = {variant: [] for variant in VARIANTS}
        for variant, runs in results.items():
            for seed in SEEDS:
                config = load_config(log, [*settings, f"model.intent={variant}", f"seed={seed}"])
                export = fit_and_export(root, config)
                gains = split.gains(export.rank(pa.Table.from_pandas(split.cases), LIST_LENGTH))
                ratios = {k: Ratio.of(gains * own, 1.0 * own, user) for k, own in slices.items()}
                figures = {k: (own.value, own.influence.tolist()) for k, own in ratios.items()}
                runs.append(PerUser(figures=figures))
        yield name, [variant.model_dump() for variant in paired_variants(results)]


def slices_of(split: Split) -> dict[str, np.ndarray]:
    """Which cases are in each slice. A slice that the log lacks is left out."""
    has_categories = "category" in split.train
    category = dict(split.train.groupby("item_id").category.last()) if has_categories else {}
    rows = []
    for case in split.cases.itertuples():
        recent = sum(time >= case.request_time - _SESSION_MS for time in case.timestamps)
        last = next(filter(None, reversed(case.item_ids)), None)
        topics = {category.get(last), category.get(case.chosen)}
        rows.append(
            {
                "all cases": True,
                "the start of a session": recent < _FIRST_EVENTS,
                "right after a search": "".join(case.event_types[-1:]).startswith("search"),
                "a change of topic": len(topics - {None}) == 2,
            }
        )
    return {name: own.to_numpy() for name, own in pd.DataFrame(rows).items() if own.any()}
