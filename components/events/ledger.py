"""Remembers events by their hashes, so that a round can tell which are new in any file.

A ledger is a folder with one file for each shard of the event table that it was made from. An
event's `identity` stands for its user, time, item and type, and its `content` for all its columns.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from intentrec.components.events.event_table import (
    Shard,
    hash_rows,
    run_firsts,
    run_starts,
    shard_path,
)
from intentrec.components.runtime import files
from intentrec.schemas.events import EventStatus

_IDENTIFYING = ("user_id", "timestamp", "item_id", "event_type")
_SCHEMA = pa.schema([("identity", pa.uint64()), ("content", pa.uint64()), ("learned", pa.bool_())])


def hash_events(table: pa.Table) -> dict[str, np.ndarray]:
    """Returns the `identity` and `content` hashes of each row of `table`, which must be sorted.

    Equal rows are real repeats, so each is hashed with its position among its equals.
    """
    equal = hash_rows(table[name] for name in _IDENTIFYING)
    repeat = np.arange(len(table)) - run_firsts(run_starts(equal))
    identity = hash_rows([pa.chunked_array([repeat])], equal)
    others = sorted(set(table.column_names) - {*_IDENTIFYING, "position"})
    # `position` is left out, as format 1 did, so that its ledgers still match.
    return {"identity": identity, "content": hash_rows(map(table.column, others), identity)}


def write_ledger(folder: str, number: int, shard: Shard, learned: np.ndarray) -> None:
    """Writes one shard's file of a ledger.

    Args:
      folder: the ledger's folder.
      number: the shard's number.
      shard: the events to remember.
      learned: [events], whether the model has learned each one.
    """
    table = pa.table([shard.column("identity"), shard.column("content"), learned], schema=_SCHEMA)
    files.write_table(shard_path(folder, number), table)
    files.sync(shard_path(folder, number))


def read_ledger(folder: str | None, number: int, shards: int) -> pa.Table:
    """Reads every entry whose user belongs to one shard, and possibly some others.

    Args:
      folder: the ledger's folder, or None for an empty ledger.
      number: the shard's number.
      shards: how many shards the event table has now. The ledger may have more or fewer.
    """
    stored = len(files.children(files.join(folder, "buckets"), r"\d+\.arrow")) if folder else 0
    if not folder or not stored:
        return _SCHEMA.empty_table()
    overlapping = range(number % stored, stored, shards)
    return pa.concat_tables(files.read_table(shard_path(folder, n)) for n in overlapping)


def is_listed(table: pa.Table, ledger: pa.Table, by: str) -> np.ndarray:
    """Whether each event of `table` is in `ledger`, by the hash `identity` or `content`."""
    return pc.is_in(table[by], ledger[by].combine_chunks()).to_numpy()


def status_of(table: pa.Table, ledger: pa.Table) -> np.ndarray:
    """The `EventStatus` of each event of `table`, according to the incumbent's `ledger`."""
    is_met = is_listed(table, ledger, "content")
    is_learned = is_listed(table, ledger.filter(ledger["learned"]), "identity")
    return np.select(
        [is_learned & is_met, is_learned, is_met],
        [EventStatus.LEARNED, EventStatus.REVISED, EventStatus.WITHHELD],
        EventStatus.NEW,
    ).astype(np.int8)
