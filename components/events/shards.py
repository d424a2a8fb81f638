"""Ingest's work on one shard of rows, from parsed parts to a file of the event table."""

import operator
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import pyarrow as pa

from intentrec.components.events.event_table import Shard, encode, hash_text, run_starts, shard_path
from intentrec.components.events.ledger import hash_events, is_listed, read_ledger, status_of
from intentrec.components.events.shuffle import ROWS_PER_SHARD, Part
from intentrec.components.runtime import files
from intentrec.schemas.config import TimeRange
from intentrec.schemas.events import MAX_EVENTS_PER_USER, EventStatus, is_impression, to_millis
from intentrec.schemas.history import RESERVED_TYPES, reserved_type


class ShardCounts(TypedDict):
    """How many events of each kind one shard has, for the log's summary."""

    kept: int
    excluded: int
    new: int
    with_item: int
    shown: int  # Impressions, and other events with a propensity.
    refused: list[int]  # How many events of each refused round were found.


def drop_repeated_ids(group: tuple[int, list[str]], folder: str) -> Part:
    """Of the rows that share an event_id, keeps the one that sorts first. Blank ids all stay.

    Args:
      group: a number, and the files that `shuffle` grouped under it by event_id.
      folder: where to write the remaining rows.
    """
    number, paths = group
    table = pa.concat_tables(map(files.read_table, paths))
    ordered = Shard(_sort(table))
    codes = ordered.codes("event_id")
    keep = codes == ordered.names("event_id").index("").as_py()
    keep[np.unique(codes, return_index=True)[1]] = True
    table = _decode(ordered.where(keep).table, table.schema)
    path = files.join(folder, f"distinct-{number}.arrow")
    files.write_table(path, table)
    return path, len(table)


@dataclass(frozen=True)
class ShardWriter:
    """Writes the shards of the event table.

    Args:
      folder: the event table's folder.
      shards: how many shards the table has.
      rewards: each event type's reward, for rows that have none of their own.
      exclude: the spans of time whose events are dropped.
      learned: the folder of the incumbent's ledger, if there is one.
    """

    folder: str
    shards: int
    rewards: dict[str, float]
    exclude: list[TimeRange]
    learned: str | None

    def write(self, task: tuple[int, list[str]], refused: list[str]) -> ShardCounts:
        """Sorts one shard's rows, adds their hashes, rewards and statuses, and writes them.

        Args:
          task: the shard's number, and the files that hold its rows.
          refused: the ledger folders of refused rounds, whose events are counted but not yet
            removed.
        """
        number, paths = task
        table, excluded = self._gather(paths)
        for name, hashes in hash_events(table).items():
            table = table.append_column(name, [hashes])
        shard, status = Shard(table), status_of(table, self._ledger(self.learned, number))
        by_type = shard.by_type(self.rewards.__getitem__, np.float32)
        reward = np.where(np.isnan(shard.reward), by_type, shard.reward)
        is_shown = shard.by_type(is_impression, bool)
        own_reward = np.where(by_type < 0, by_type, shard.reward)
        added = {
            "event_type": _history_types(shard, is_shown, own_reward),
            "is_impression": is_shown,
            "reward": reward,
            "user_hash": hash_text(shard.names("user_id"))[shard.user],
            "status": status,
        }
        table = table.drop_columns(["event_type", "reward"])
        for name, values in added.items():
            table = table.append_column(name, [values])
        files.write_table(shard_path(self.folder, number), table)
        return ShardCounts(
            kept=len(table),
            excluded=excluded,
            new=int((status == EventStatus.NEW).sum()),
            with_item=int((shard.item >= 0).sum()),
            shown=int(((is_shown | (shard.propensity > 0)) & (shard.item >= 0)).sum()),
            refused=[int(self._is_in(table, ledger, number).sum()) for ledger in refused],
        )

    def leave_out(self, number: int, refused: list[str]) -> int:
        """Removes the events of refused rounds from a written shard, and returns how many.

        Args:
          number: the shard's number.
          refused: the ledger folders of those rounds.
        """
        shard = Shard.read(self.folder, number)
        is_refused = np.any([self._is_in(shard.table, ledger, number) for ledger in refused], 0)
        is_refused &= shard.status == EventStatus.NEW
        files.write_table(shard_path(self.folder, number), shard.where(~is_refused).table)
        return int(is_refused.sum())

    def _ledger(self, folder: str | None, number: int) -> pa.Table:
        return read_ledger(folder, number, self.shards)

    def _is_in(self, table: pa.Table, ledger: str, number: int) -> np.ndarray:
        return is_listed(table, self._ledger(ledger, number), "content")

    def _gather(self, paths: list[str]) -> tuple[pa.Table, int]:
        """The rows in order, and how many `data.exclude` took out."""
        pieces: list[pa.Table] = []
        excluded = 0
        for path in paths:
            if sum(map(len, pieces)) > 3 * ROWS_PER_SHARD:
                pieces = [_decode(_newest_per_user(pa.concat_tables(pieces)), pieces[0].schema)]
            piece = files.read_table(path).drop_columns("event_id")
            for start, end in self.exclude:
                time = piece["timestamp"].to_numpy()
                is_inside = (time >= to_millis(start)) & (time < to_millis(end))
                piece, excluded = piece.filter(~is_inside), excluded + int(is_inside.sum())
            pieces.append(piece)
        return _newest_per_user(pa.concat_tables(pieces)), excluded


def _history_types(shard: Shard, is_shown: np.ndarray, reward: np.ndarray) -> pa.DictionaryArray:
    """Each event's type as a history has it. The ledger knows events by their types as logged."""
    names = shard.names("event_type").to_pylist()
    reserved = reserved_type(is_shown, shard.by_type(operator.not_, bool), reward, shard.propensity)
    distinct = encode(pa.chunked_array([[*names, *RESERVED_TYPES]]))
    return distinct.take(np.where(reserved < 0, shard.codes("event_type"), len(names) + reserved))


def _sort(table: pa.Table) -> pa.Table:
    """Encodes the text, and sorts by every column so that the input's order does not matter."""
    columns = {
        name: encode(column) if column.type == pa.string() else column.to_numpy()
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    keys = [
        column.view(f"i{column.itemsize}")
        if isinstance(column, np.ndarray)
        else column.indices.to_numpy()
        for column in columns.values()
    ]
    varying = [key for key in keys if (key != key[:1]).any()] or keys
    return pa.table(columns).take(np.lexsort(varying[::-1]))


def _decode(table: pa.Table, schema: pa.Schema) -> pa.Table:
    return pa.table([table[field.name].cast(field.type) for field in schema], schema=schema)


def _newest_per_user(table: pa.Table) -> pa.Table:
    """Sorts, and keeps only each user's newest events, so that a bot cannot exhaust memory."""
    table = _sort(table)
    user = Shard(table).user
    last_of_user = np.flatnonzero(run_starts(user[::-1])[::-1])
    return table.filter(last_of_user[user] - np.arange(len(user)) < MAX_EVENTS_PER_USER)
