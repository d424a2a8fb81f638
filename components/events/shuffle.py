"""Regroups tables by a hashed column, through files."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from intentrec.components.events.event_table import hash_text
from intentrec.components.runtime import files
from intentrec.components.runtime.workers import Workers

ROWS_PER_SHARD = 400_000
# One pass splits rows at most this many ways. Without a limit, the number of files would grow as
# the square of the number of rows.
_MOST_WAYS = 128
type Part = tuple[str, int]  # A table's path and its number of rows.


def shuffle(workers: Workers, parts: Sequence[Part], key: str, folder: str) -> list[list[str]]:
    """Regroups rows into shards, so that rows with the same `key` are in the same shard.

    The number of shards is a power of two. When a log grows, each old shard therefore splits into
    whole new ones, which lets a round find its users in an earlier ledger.

    Args:
      workers: runs the tasks.
      parts: the tables to regroup.
      key: the name of a text column.
      folder: where to write the pieces.

    Returns:
      The paths of each shard's files.
    """
    shards = 2 ** (max(sum(rows for _, rows in parts) - 1, 0) // ROWS_PER_SHARD).bit_length()
    filled = [list(parts)]
    while len(filled) < shards:
        step, ways = len(filled), min(shards // len(filled), _MOST_WAYS)
        groups = [(old, paths) for old, own in enumerate(filled) for paths in _groups(own)]
        scatter = partial(_scatter, key=key, step=step, ways=ways, folder=folder)
        filled = [[] for _ in range(step * ways)]
        for (old, _), pieces in zip(
            groups, workers.map(scatter, list(enumerate(groups))), strict=True
        ):
            for way, piece in enumerate(pieces):
                filled[old + step * way].append(piece)
    return [[path for path, _ in own] for own in filled]


def _groups(parts: Sequence[Part]) -> Iterator[list[str]]:
    """Joins small parts into groups, since each group writes one file to every shard."""
    group: list[str] = []
    total = 0
    for path, rows in parts:
        group.append(path)
        total += rows
        if total >= 2 * ROWS_PER_SHARD:
            yield group
            group, total = [], 0
    if group:
        yield group


def _scatter(
    group: tuple[int, tuple[int, list[str]]], key: str, step: int, ways: int, folder: str
) -> list[Part]:
    """Splits a group of rows, whose hashes agree modulo `step`, into `ways` files."""
    number, (_, paths) = group
    table = pa.concat_tables(map(files.read_table, paths)).combine_chunks()
    keys = table[key].combine_chunks().dictionary_encode()
    shard = (hash_text(keys.dictionary) // step % ways).astype(np.uint16)[keys.indices.to_numpy()]
    order = np.argsort(shard, kind="stable")
    bounds = np.searchsorted(shard[order], np.arange(ways + 1))
    pieces = [files.join(folder, key, f"{step}-{number}-{way}.arrow") for way in range(ways)]
    for path, start, stop in zip(pieces, bounds, bounds[1:], strict=False):
        files.write_table(path, table.take(order[start:stop]))
    return list(zip(pieces, np.diff(bounds).tolist(), strict=True))
