"""Keeps the events that were acknowledged until they are in the log, as whole Parquet files."""

import io
import json
import os
import sqlite3
import threading
import time
import uuid
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from intentrec.components.runtime import files

type Row = dict[str, Any]  # An event, in the contract's column names.

# A file is written again with each new event until it is this long or this old, since a file for
# every few seconds would slow the rounds.
_FILE_ROWS, _FILE_SECONDS = 100_000, 600
_NUMBERS = {"timestamp": pa.timestamp("ms", "UTC")} | dict.fromkeys(
    ("reward", "propensity", "position"), pa.float64()
)
_TEXTS = ("user_id", "anonymous_id", "item_id", "event_type", "category", "event_id")
_LAST = b"intentrec.last"  # A file's metadata holds the number of its last event.


class Outbox:
    """A durable queue in front of the log.

    Args:
      path: its SQLite database.
      folder: the log's subfolder to write to.
      context: the names of the context columns.
    """

    def __init__(self, path: str, folder: str, context: list[str]) -> None:
        self._folder, self._lock, self._begun = folder, threading.Lock(), 0.0
        self._schema = pa.schema(dict.fromkeys((*_TEXTS, *context), pa.string()) | _NUMBERS)
        self._database = sqlite3.connect(path, check_same_thread=False)
        self._database.executescript(
            "PRAGMA secure_delete = ON; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "CREATE TABLE IF NOT EXISTS batches (number INTEGER PRIMARY KEY AUTOINCREMENT, rows);"
            "CREATE TABLE IF NOT EXISTS file (name)"
        )

    def add(self, rows: list[Row]) -> None:
        """Returns once `rows` are on the disk."""
        with self._lock, self._database:
            self._database.execute("INSERT INTO batches (rows) VALUES (?)", [json.dumps(rows)])

    def waiting(self, after: int = 0) -> tuple[list[Row], int]:
        """The rows of the batches that are numbered above `after`, and the last number."""
        with self._lock:
            query = "SELECT number, rows FROM batches WHERE number > ? ORDER BY number"
            found = self._database.execute(query, [after]).fetchall()
        return [row for _, rows in found for row in json.loads(rows)], found[-1][
            0
        ] if found else after

    def flush(self) -> None:
        """Moves what is waiting into the log. A kill at any point loses and doubles nothing."""
        with self._lock:
            if not self._database.execute("SELECT 1 FROM batches LIMIT 1").fetchall():
                return
            [name] = self._database.execute("SELECT name FROM file").fetchone() or [None]
        # The file is read from the disk, so that rows which were erased from it do not come back.
        path, written = name and os.path.join(self._folder, name), self._schema.empty_table()
        if path and os.path.exists(path):
            written = pyarrow.parquet.read_table(path)
        rows, last = self.waiting(int((written.schema.metadata or {}).get(_LAST, 0)))
        is_done = len(written) >= _FILE_ROWS or time.time() - self._begun > _FILE_SECONDS
        if rows and (is_done or not written.schema.equals(self._schema) or not len(written)):
            name = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:8]}.parquet"
            with self._lock, self._database:
                done = int((written.schema.metadata or {}).get(_LAST, 0))
                self._database.execute("DELETE FROM batches WHERE number <= ?", [done])
                self._database.execute("DELETE FROM file")
                self._database.execute("INSERT INTO file VALUES (?)", [name])
            path, written = os.path.join(self._folder, name), self._schema.empty_table()
            self._begun = time.time()
        if rows:
            table = pa.concat_tables([written, pa.Table.from_pylist(rows, self._schema)])
            pyarrow.parquet.write_table(
                table.replace_schema_metadata({_LAST: str(last)}), buffer := io.BytesIO()
            )
            files.replace_bytes(path, buffer.getvalue())
        with self._lock:
            with self._database:
                self._database.execute("DELETE FROM batches WHERE number <= ?", [last])
            # The write-ahead log would otherwise keep a copy of what was deleted.
            self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
