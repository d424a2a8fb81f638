"""Regroups tables by a hashed column, through files."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from intentrec.components import files
from intentrec.components.event_table import hash_text
from intentrec.components.workers import Workers

ROWS_PER_BUCKET = 400_000

Part = tuple[str, int]  # A table's path and its number of rows.


def shuffle(workers: Workers, parts: Sequence[Part], key: str, folder: str) -> list[list[str]]:
    """Returns the files of each bucket. Rows that share `key` share a bucket.

    Their number is a power of two, so that those of a larger table split those of a smaller one.
    """
    buckets = 2 ** (max(sum(rows for _, rows in parts) - 1, 0) // ROWS_PER_BUCKET).bit_length()
    if buckets == 1:
        return [[path for path, _ in parts]]
    groups = list(enumerate(_groups(parts)))
    pieces = workers.map(partial(_scatter, key=key, buckets=buckets, folder=folder), groups)
    return [list(paths) for paths in zip(*pieces, strict=True)]


def _groups(parts: Sequence[Part]) -> Iterator[list[str]]:
    """Joins small parts, since each group writes a file to every bucket."""
    group: list[str] = []
    total = 0
    for path, rows in parts:
        if rows:
            group.append(path)
        total += rows
        if total >= 2 * ROWS_PER_BUCKET:
            yield group
            group, total = [], 0
    if group:
        yield group


def _scatter(group: tuple[int, list[str]], key: str, buckets: int, folder: str) -> list[str]:
    number, paths = group
    table = pa.concat_tables(map(files.read_table, paths)).combine_chunks()
    keys = table[key].chunk(0).dictionary_encode()
    bucket = (hash_text(keys.dictionary) % buckets).astype(np.uint16)[keys.indices.to_numpy()]
    # Rows with no key belong anywhere, and must not all pile up in one place.
    is_blank = keys.indices.to_numpy() == keys.dictionary.index("").as_py()
    bucket[is_blank] = np.arange(is_blank.sum()) % buckets
    order = np.argsort(bucket, kind="stable")
    bounds = np.searchsorted(bucket[order], np.arange(buckets + 1))
    pieces = [files.join(folder, key, f"{index}-{number}.arrow") for index in range(buckets)]
    for path, start, stop in zip(pieces, bounds, bounds[1:], strict=False):
        files.write_table(path, table.take(order[start:stop]))
    return pieces
