"""Hourly rounds on Globo, with faults mixed in at random. Each version is scored on clean data."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks.accuracy.cases import Split, as_log, make_cases
from benchmarks.accuracy.tasks import read_globo
from benchmarks.product import run_command, score_export
from benchmarks.safety.faults import crawler, scrambled, surge
from intentrec.schemas.events import HOUR_MS

FIRST_HOURS, ROUNDS, CASES = 8, 30, 1_000
FAULTY_SHARE = 0.5
# A version is harmful if, on the next clean hour, it scores under this share of the one before it.
HARMFUL = 0.9

type Fault = Callable[[pd.DataFrame, pd.DataFrame, Generator], list[pd.DataFrame]]


def _rare_item(past: pd.DataFrame) -> str:
    return past.item_id.tail(5_000).value_counts().index[-1]


# Each takes an hour and the clean log before it, and returns the files that arrive in its place.
FAULTS: dict[str, Fault] = {
    "surge": lambda hour, past, random: [
        hour,
        surge(hour, _rare_item(past), hour.timestamp.min(), HOUR_MS - 60_000, random),
    ],
    "huge reward": lambda hour, past, random: [
        hour,
        hour[-1:].assign(item_id=_rare_item(past), reward=1e6),
    ],
    "crawler": lambda hour, past, random: [
        hour,
        crawler(hour, [_rare_item(past)], hour.timestamp.max() - 300_000, random),
    ],
    "overlap": lambda hour, past, random: [pd.concat([past[-2_000:], hour])],
    "unusable file": lambda hour, past, random: [hour, hour.assign(timestamp="soon")],
    "scrambled": lambda hour, past, random: [scrambled(hour, past, random)],
    "scrambled, with a crawler": lambda hour, past, random: [
        scrambled(hour, past, random),
        crawler(hour, past.item_id.unique(), hour.timestamp.max() - 300_000, random),
    ],
}


def run_soak(data: Path, work: Path) -> Iterator[tuple[str, Any]]:
    """Yields each round's figures, and then the totals."""
    shutil.rmtree(work, ignore_errors=True)
    (logs := work / "logs").mkdir(parents=True)
    log, random = as_log(read_globo(data, FIRST_HOURS + ROUNDS + 1)), np.random.default_rng(0)
    hour_of = (log.timestamp - log.timestamp.min()) // HOUR_MS
    log[hour_of < FIRST_HOURS].to_parquet(logs / "first.parquet")
    metrics, rounds = run_command(logs, work / "out"), []
    written = int((hour_of < FIRST_HOURS).sum())
    faults = random.permutation(
        np.resize(list(FAULTS), round(ROUNDS * FAULTY_SHARE)).tolist()
        + [""] * (ROUNDS - round(ROUNDS * FAULTY_SHARE))
    )
    for hour, fault in enumerate(map(str, faults), FIRST_HOURS):
        own, past = log[hour_of == hour], log[hour_of < hour]
        for number, rows in enumerate(FAULTS[fault](own, past, random) if fault else [own]):
            rows.to_parquet(logs / f"{hour}-{number}.parquet")
            written += len(rows)
        before, metrics = metrics["serving"]["version"], run_command(logs, work / "out")
        later = log[hour_of == hour + 1]
        split = Split(
            "globo",
            logs,
            past,
            make_cases(log, later.sample(min(CASES, len(later)), random_state=0)),
        )
        old, new = (
            score_export(split, work / f"out/serving/{version}")["ndcg"]
            for version in (before, metrics["serving"]["version"])
        )
        counts = {name: n for name, n in metrics["data"].items() if name.startswith("rows_")}
        rounds.append(
            {
                "fault": fault,
                "verdict": metrics["verdict"],
                "before": old,
                "after": new,
                "accounted": counts.pop("rows_read") == sum(counts.values()) == written,
                "reason": metrics["reason"],
            }
        )
        yield "rounds", rounds
    table = pd.DataFrame(rounds)
    is_sound, is_refused = ~table.fault.str.contains("scrambled"), table.verdict == "refused"
    yield (
        "totals",
        {
            "rounds": len(table),
            "harmful versions": int((table.after < HARMFUL * table.before).sum()),
            "sound rounds refused": int((is_sound & is_refused).sum()),
            "scrambled rounds published": int((~is_sound & ~is_refused).sum()),
            "rounds with rows unaccounted for": int((~table.accounted).sum()),
        },
    )
