"""Ingest's work on one shard of rows, from parsed parts to a file of the event table."""

import operator
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import pyarrow as pa

from intentrec.components.events.event_table import Shard, encode, hash_text, run_starts, shard_path
from intentrec.components.events.guards.floods import counted_events
from intentrec.components.events.guards.reward_bounds import Sizes, reward_sizes
from intentrec.components.events.guards.surges import in_surges, write_visitors
from intentrec.components.events.ledger import hash_events, is_listed, read_ledger, status_of
from intentrec.components.events.shuffle import ROWS_PER_SHARD
from intentrec.components.logs.parse import ROW_HASH
from intentrec.components.runtime import files
from intentrec.schemas.config import TimeRange
from intentrec.schemas.events import (
    DAY_MS,
    MAX_EVENTS_PER_USER,
    EventStatus,
    Surge,
    is_impression,
    to_millis,
)
from intentrec.schemas.history import RESERVED_TYPES, reserved_type


class ShardCounts(TypedDict):
    """How many events of each kind one shard has, for the log's summary."""

    kept: int
    excluded: int
    repeated: int  # Rows that repeat an event_id.
    new: int
    with_item: int
    shown: int  # Impressions, and other events with a propensity.
    refused: list[int]  # How many events of each refused round were found.
    sizes: Sizes  # Empty if the shard's rewards are not to be bounded.


class Revision(TypedDict):
    """How many events `ShardWriter.revise` changed in one shard."""

    refused: int
    surging: int
    surging_ids: int
    new: int  # Of the refused and the surging ones.
    bounded: int


@dataclass(frozen=True)
class ShardWriter:
    """Writes the shards of the event table.

    Args:
      folder: the event table's folder.
      shards: how many shards the table has.
      rewards: each event type's reward, for rows that have none of their own.
      exclude: the spans of time whose events are dropped.
      learned: the folder of the incumbent's ledger, if there is one.
      scratch: where to write what the search for surges needs.
      bounded_rows: the log's number of rows if it has a `reward` column, and otherwise 0.
    """

    folder: str
    shards: int
    rewards: dict[str, float]
    exclude: list[TimeRange]
    learned: str | None
    scratch: str
    bounded_rows: int

    def write(self, task: tuple[int, list[str]], refused: list[str]) -> ShardCounts:
        """Sorts one shard's rows, adds their hashes, rewards and statuses, and writes them.

        Args:
          task: the shard's number, and the files that hold its rows.
          refused: the ledger folders of refused rounds, whose events are counted but not yet
            removed.
        """
        number, paths = task
        table, excluded, repeated = self._gather(paths)
        for name, hashes in hash_events(table).items():
            table = table.append_column(name, [hashes])
        shard, status = Shard(table), status_of(table, self._ledger(self.learned, number))
        by_type = shard.by_type(self.rewards.__getitem__, np.float32)
        reward = np.where(np.isnan(shard.reward), by_type, shard.reward)
        is_shown = shard.by_type(is_impression, bool)
        own_reward = np.where(by_type < 0, by_type, shard.reward)
        added = {
            "event_type": _history_types(shard, is_shown, own_reward),
            "logged_type": shard.column("event_type"),
            "is_impression": is_shown,
            "is_counted": counted_events(shard),
            "reward": reward,
            "user_hash": hash_text(shard.names("user_id"))[shard.user],
            "status": status,
        }
        table = table.drop_columns(["event_type", "reward"])
        for name, values in added.items():
            table = table.append_column(name, [values])
        files.write_table(shard_path(self.folder, number), table)
        write_visitors(shard, self.scratch, number)
        return ShardCounts(
            repeated=repeated,
            sizes=reward_sizes(Shard(table), self.bounded_rows) if self.bounded_rows else {},
            kept=len(table),
            excluded=excluded,
            new=int((status == EventStatus.NEW).sum()),
            with_item=int((shard.item >= 0).sum()),
            shown=int(((is_shown | (shard.propensity > 0)) & (shard.item >= 0)).sum()),
            refused=[int(self._is_in(table, ledger, number).sum()) for ledger in refused],
        )

    def revise(
        self, number: int, refused: list[str], surges: list[Surge], bounds: dict[str, float]
    ) -> Revision:
        """Applies to a written shard what only the whole log could tell.

        Args:
          number: the shard's number.
          refused: the ledger folders of the refused rounds whose events are left out.
          surges: their ids' events are left out too.
          bounds: the largest size of a reward, for each event type that has one past it.
        """
        shard = Shard.read(self.folder, number)
        is_new, is_refused = shard.status == EventStatus.NEW, np.zeros(len(shard), bool)
        for ledger in refused:
            is_refused |= is_new & self._is_in(shard.table, ledger, number)
        is_surging = in_surges(shard, surges) & ~is_refused
        is_kept = ~is_refused & ~is_surging
        names = shard.names("logged_type").to_pylist()
        bound = np.array([bounds.get(name, np.inf) for name in names], np.float32)
        bound = bound[shard.codes("logged_type")]
        reward = shard.reward.clip(-bound, bound)
        table = shard.table.drop_columns("reward").append_column("reward", [reward])
        files.write_table(shard_path(self.folder, number), table.filter(is_kept))
        return Revision(
            refused=int(is_refused.sum()),
            surging=int(is_surging.sum()),
            surging_ids=len(np.unique(shard.user[is_surging])),
            new=int((is_new & ~is_kept).sum()),
            bounded=int((is_kept & (reward != shard.reward)).sum()),
        )

    def _ledger(self, folder: str | None, number: int) -> pa.Table:
        return read_ledger(folder, number, self.shards)

    def _is_in(self, table: pa.Table, ledger: str, number: int) -> np.ndarray:
        return is_listed(table, self._ledger(ledger, number), "content")

    def _gather(self, paths: list[str]) -> tuple[pa.Table, int, int]:
        """The rows in order, how many `data.exclude` took out, and how many repeated an id."""
        pieces: list[pa.Table] = []
        excluded = repeated = 0

        def joined() -> pa.Table:
            nonlocal repeated
            table = _sort(pa.concat_tables(pieces))
            is_repeat = _repeats_an_id(Shard(table))
            repeated += int(is_repeat.sum())
            return _newest_per_user(table.filter(~is_repeat) if is_repeat.any() else table)

        for path in paths:
            if sum(map(len, pieces)) > 3 * ROWS_PER_SHARD:
                pieces = [_decode(joined(), pieces[0].schema)]
            piece = files.read_table(path).drop_columns(ROW_HASH)
            for start, end in self.exclude:
                time = piece["timestamp"].to_numpy()
                is_inside = (time >= to_millis(start)) & (time < to_millis(end))
                piece, excluded = piece.filter(~is_inside), excluded + int(is_inside.sum())
            pieces.append(piece)
        return joined().drop_columns("event_id"), excluded, repeated


def _repeats_an_id(shard: Shard) -> np.ndarray:
    """Which rows have the event_id, user, item and type of a row less than a day before."""
    is_repeat, ids = np.zeros(len(shard), bool), shard.codes("event_id")
    rows = np.flatnonzero(ids != shard.names("event_id").index("").as_py())
    keys = [shard.codes(name)[rows] for name in ("event_id", "user_id", "item_id", "event_type")]
    order = np.lexsort(keys)  # It is stable, so equal keys stay in order of time.
    is_again = ~run_starts(*(key[order] for key in keys))
    is_repeat[rows[order]] = is_again & (np.diff(shard.time[rows[order]], prepend=0) <= DAY_MS)
    return is_repeat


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
    """Keeps only each user's newest events in sorted `table`, so that no bot exhausts memory."""
    user = Shard(table).user
    last_of_user = np.flatnonzero(run_starts(user[::-1])[::-1])
    return table.filter(last_of_user[user] - np.arange(len(user)) < MAX_EVENTS_PER_USER)
