"""Each user's history, in an embedded store. It is only a copy of the log, so it is not durable."""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from intentrec.components.events.event_table import Shard, run_starts
from intentrec.pipeline.client import history_type
from intentrec.pipeline.server.outbox import Row
from intentrec.schemas.history import Window, sign_of
from intentrec.schemas.ids import GUEST

type History = list[list]  # Each event's time in ms, item and type, oldest first.


def user_of(row: Row) -> str:
    return row["user_id"] or GUEST + row["anonymous_id"]


class Histories:
    """The newest events of every user.

    Args:
      path: the SQLite database to create.
      width: how many events the model reads.
      shards: the event table to fill it from.
    """

    def __init__(self, path: str, width: int, shards: Iterable[Shard]) -> None:
        self._path, self._width = path, width
        self._database = sqlite3.connect(path, check_same_thread=False)
        self._database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA locking_mode = EXCLUSIVE;"
            "CREATE TABLE histories (user TEXT PRIMARY KEY, events)"
        )
        for shard in filter(len, shards):
            first = np.flatnonzero(run_starts(shard.user))
            rows, offsets = Window(shard.sign != 0, width).rows(
                first, np.append(first[1:], len(shard))
            )
            texts = (shard.text(name, rows).to_pylist() for name in ("item_id", "event_type"))
            events = list(zip(shard.time[rows].tolist(), *texts, strict=True))
            own = (events[start:stop] for start, stop in pairwise(offsets))
            self._write(zip(shard.text("user_id", first).to_pylist(), own, strict=True))

    def of(self, user: str) -> History:
        found = self._database.execute(
            "SELECT events FROM histories WHERE user = ?", [user]
        ).fetchone()
        return json.loads(found[0]) if found else []

    def add(self, rows: list[Row]) -> None:
        new = defaultdict(list)
        for row in rows:
            new[user_of(row)].append([row["timestamp"], row["item_id"], history_type(row)])
        self._write(
            [(user, self.trimmed(sorted(self.of(user) + own))) for user, own in new.items()]
        )

    def trimmed(self, events: History) -> History:
        if len(events) <= self._width:
            return events
        signs = {kind: sign_of(kind) != 0 for kind in {event[2] for event in events}}
        window = Window(np.array([signs[event[2]] for event in events]), self._width)
        return [
            events[row] for row in window.rows(np.array([0]), np.array([len(events)]))[0].tolist()
        ]

    def some_users(self, start: str, count: int) -> list[str]:
        """The first `count` users, in order, from `start` on."""
        query = "SELECT user FROM histories WHERE user >= ? ORDER BY user LIMIT ?"
        return [user for (user,) in self._database.execute(query, [start, count])]

    def remove(self) -> None:
        self._database.close()
        os.remove(self._path)

    def _write(self, histories: Iterable[tuple[str, object]]) -> None:
        with self._database:
            rows = ((user, json.dumps(events)) for user, events in histories)
            self._database.executemany("REPLACE INTO histories VALUES (?, ?)", rows)
