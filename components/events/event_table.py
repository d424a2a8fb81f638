"""The event table: shards of whole users, each sorted by user and time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from intentrec.components.runtime import files
from intentrec.schemas.history import sign_of


def shard_path(folder: str, shard: int) -> str:
    return files.join(folder, "buckets", f"{shard:05d}.arrow")


def hash_text(values: pa.Array) -> np.ndarray:
    """A non-negative int64 for each string, the same on every machine."""
    hashes = pd.util.hash_array(values.to_numpy(zero_copy_only=False), categorize=False)
    return (hashes >> np.uint64(1)).astype(np.int64)


def hash_rows(columns: Iterable[pa.ChunkedArray], seed: np.ndarray | int = 0) -> np.ndarray:
    """Returns a uint64 for each row. Output folders store these hashes, so they must never change.

    Args:
      columns: the columns to hash, each in a single chunk.
      seed: a number or [rows] earlier hashes, which is mixed into the result.
    """
    rows = np.asarray(seed, np.uint64)
    for column in columns:
        values = column.chunk(0)
        if values.type == pa.string():
            values = values.dictionary_encode()
        if pa.types.is_dictionary(values.type):
            hashes = hash_text(values.dictionary)[values.indices.to_numpy()]
        else:
            hashes = values.to_numpy().view(f"i{values.type.bit_width // 8}")
        rows = pd.util.hash_array(rows + hashes.astype(np.uint64))
    return rows


def encode(column: pa.ChunkedArray) -> pa.DictionaryArray:
    """Dictionary-encodes text, so that the codes sort as the text does."""
    encoded = column.combine_chunks().dictionary_encode()
    order = pc.sort_indices(encoded.dictionary).to_numpy()
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    return pa.DictionaryArray.from_arrays(
        ranks[encoded.indices.to_numpy()], encoded.dictionary.take(order)
    )


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """True for each row that differs from the row before it in any key."""
    starts = np.ones(len(keys[0]), bool)
    starts[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return starts


def run_firsts(starts: np.ndarray) -> np.ndarray:
    """For each row, the index of the first row of its run. `starts` is from `run_starts`."""
    return np.maximum.accumulate(np.where(starts, np.arange(len(starts)), 0))


@dataclass(frozen=True)
class Shard:
    """One file of the event table, as arrays with one value per event.

    Text columns are dictionary-encoded, so their codes mean nothing in another shard. Times are in
    ms since the epoch.

    Args:
      table: the events, sorted by user and then by time.
    """

    table: pa.Table

    @classmethod
    def read(cls, folder: str, shard: int) -> Self:
        return cls(files.read_table(shard_path(folder, shard)))

    def where(self, keep: np.ndarray) -> Self:
        return type(self)(self.table.filter(keep))

    def __len__(self) -> int:
        return len(self.table)

    def column(self, name: str) -> pa.Array:
        chunks = self.table[name].chunks
        return chunks[0] if chunks else pa.array([], self.table[name].type)

    def codes(self, name: str) -> np.ndarray:
        return self.column(name).indices.to_numpy()

    def names(self, name: str) -> pa.Array:
        """The text that the codes stand for. After `where`, some of it may be unused."""
        return self.column(name).dictionary

    def text(self, name: str, rows: np.ndarray) -> pa.Array:
        return self.names(name).take(self.codes(name)[rows])

    def indices_in(self, name: str, vocabulary: pa.Array) -> np.ndarray:
        """Each event's position in `vocabulary` plus one, or 0 where it is not in it."""
        found = pc.index_in(self.names(name), vocabulary).fill_null(-1).to_numpy()
        return found[self.codes(name)] + 1

    @cached_property
    def user(self) -> np.ndarray:
        return self.codes("user_id").astype(np.int64)

    @cached_property
    def user_hash(self) -> np.ndarray:
        return self.column("user_hash").to_numpy()

    @cached_property
    def time(self) -> np.ndarray:
        return self.column("timestamp").to_numpy()

    @cached_property
    def item(self) -> np.ndarray:
        """The item's code, or -1 for an event with no item."""
        codes = self.codes("item_id")
        return np.where(pc.binary_length(self.names("item_id")).to_numpy()[codes] > 0, codes, -1)

    @cached_property
    def reward(self) -> np.ndarray:
        return self.column("reward").to_numpy()

    @cached_property
    def propensity(self) -> np.ndarray:
        """The logged propensity, or 0 where the log gives none."""
        return np.nan_to_num(self.column("propensity").to_numpy())

    @cached_property
    def status(self) -> np.ndarray:
        return self.column("status").to_numpy()

    @cached_property
    def is_impression(self) -> np.ndarray:
        """Whether the log calls the event an impression, even if it carries its own reward."""
        return self.column("is_impression").to_numpy(zero_copy_only=False)

    @cached_property
    def is_counted(self) -> np.ndarray:
        """False for a user's events past what one user may weigh. Those are only history."""
        return self.column("is_counted").to_numpy(zero_copy_only=False)

    @cached_property
    def sign(self) -> np.ndarray:
        """1 where the user chose the item, 0 where it was only shown, and -1 for a dislike."""
        return self.by_type(sign_of, np.int8)

    def by_type(self, function: Callable[[str], Any], dtype: type) -> np.ndarray:
        """`function` of each event's type."""
        values: np.ndarray = np.array(
            list(map(function, self.names("event_type").to_pylist())), dtype
        )
        return values[self.codes("event_type")]


def lists(offsets: np.ndarray, values: np.ndarray | pa.Array) -> pa.Array:
    """Cuts `values` into a list array, at `offsets`."""
    return pa.ListArray.from_arrays(offsets.astype(np.int32), values)
