"""Three public logs as the protocol's sessions."""

import gzip
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy.tasks import TASKS
from benchmarks.protocol.sessions import Sessions
from intentrec.models.features.topics import cluster_pairs
from intentrec.schemas.config import TopicsConfig
from intentrec.schemas.events import DAY_MS

LOGS = ("gowalla", "tmall", "groceries")
_MONTHS, _LEAST_USERS = 7, 21
_TEST_SHARE, _VALIDATION_SHARE, _MOST_VALIDATION = 0.2, 0.4, 1_000


def read_sessions(name: str, data: Path) -> pd.DataFrame:
    """In order, with the columns `user_id`, `day`, `item_id` and maybe `category`."""
    if name == "tmall":  # Its publishers have applied the filters.
        with gzip.open(data / "tmall/sessions.txt.gz", "rt") as file:
            lines = [line.strip().split(",") for line in file][1:]
        rows = [
            (user, day, item)
            for user, days in lines
            for day, items in enumerate(days.split("@"))
            for item in items.split(":")
        ]
        log = pd.DataFrame(rows, columns=["user_id", "day", "item_id"])
    else:
        log = TASKS[name].read(data).sort_values("timestamp", kind="stable")
        times = pd.to_datetime(log.timestamp, unit="ms")
        log = log[times > times.max() - pd.DateOffset(months=_MONTHS)]
        log = log[log.groupby("item_id").user_id.transform("nunique") >= _LEAST_USERS]
        log = log.assign(day=log.timestamp // DAY_MS)
    log = log.drop_duplicates(["user_id", "day", "item_id"])
    log = log[log.groupby(["user_id", "day"]).item_id.transform("size") > 1]
    return log.sort_values(["user_id", "day"], kind="stable")


def write_sessions(log: pd.DataFrame, seed: int, path: Path) -> Sessions:
    """The seed chooses the users who are held out, and the item that each has hidden."""
    user, item = (
        pd.factorize(log[name])[0].astype(np.int32) + 1 for name in ("user_id", "item_id")
    )
    session, random = (
        log.groupby(["user_id", "day"]).ngroup().to_numpy(),
        np.random.default_rng(seed),
    )
    stop = np.searchsorted(user, np.unique(user), "right")
    hidden = random.permutation(random.integers(np.searchsorted(session, session[stop - 1]), stop))
    tested = int(_TEST_SHARE * len(hidden))
    hidden = hidden[: tested + min(int(_VALIDATION_SHARE * len(hidden)), _MOST_VALIDATION)]
    items = np.arange(1, item.max() + 1)
    if "category" in log:
        category = pd.factorize(log.category.groupby(item).last())[0] + 1
    else:
        who, what = np.delete(user, hidden), np.delete(item, hidden)
        following = np.where(who[1:] == who[:-1], what[1:], 0)
        placed, topic = cluster_pairs(what[:-1], following, len(items) + 1, TopicsConfig())
        category = np.full(len(items), topic.max() + 2)
        category[placed - 1] = topic + 1
    test, validation = np.sort(hidden[:tested]), np.sort(hidden[tested:])
    sessions = Sessions(user, session, item, test, validation, items, category)
    np.savez(path, **asdict(sessions))
    return sessions
