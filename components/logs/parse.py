"""Parses one log file into typed parts."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from intentrec.components.events.event_table import hash_rows
from intentrec.components.logs.columns import Wanted
from intentrec.components.logs.find import is_served, reading_of
from intentrec.components.logs.formats.chunks import Chunk
from intentrec.components.logs.formats.read import read_chunks
from intentrec.components.logs.limits import check_context_count, check_type_count
from intentrec.components.logs.rows import type_rows
from intentrec.components.logs.values.cells import WholeNumbers
from intentrec.components.logs.values.times import DateOrder
from intentrec.components.runtime import files
from intentrec.components.runtime.machine import usable_threads
from intentrec.schemas.config import Config
from intentrec.schemas.events import context_field

REJECTED = "rejected"
ROW_HASH = "row_hash"  # A part's first column. It is equal for equal rows, in any file or format.
_LISTED = 10_000  # A rejected line is listed with this many characters at most.


class ParsedFile(BaseModel):
    """What parsing one file, or some of it, found. Adding two gives that for both."""

    parts: list[tuple[str, int]] = []  # Each part's path in the cache, and its number of rows.
    fingerprint: int = 0  # Equal for files with the same events, in any order or format.
    span: list[int] = []  # The first and the last time, if it has rows.
    columns: set[str] = set()
    rows_with_item: Counter[str] = Counter()  # For every event type.
    without_id: int = 0  # Rows that name no user and no guest.
    null_ids: int = 0  # As in `Chunk`.
    rejected: Counter[str] = Counter()  # Rows, by reason.
    examples: dict[str, str] = {}  # A rejected row for each reason.
    decimals: dict[str, str] = {}  # The `examples` of `WholeNumbers`.
    # These are the `assumed`, `shown` and `unsettled` of `DateOrder`.
    is_day_first: bool = False
    orders: set[bool] = set()
    unsettled: str = ""

    @property
    def rows(self) -> int:
        return sum(rows for _, rows in self.parts)

    def add(self, other: Self) -> None:
        self.parts += other.parts
        self.fingerprint = (self.fingerprint + other.fingerprint) % 2**64
        times = self.span + other.span
        self.span = [min(times), max(times)] if times else []
        self.columns |= other.columns
        self.rows_with_item.update(other.rows_with_item)
        self.without_id += other.without_id
        self.null_ids += other.null_ids
        self.rejected.update(other.rejected)
        self.examples, self.decimals = (
            other.examples | self.examples,
            other.decimals | self.decimals,
        )
        self.orders |= other.orders
        self.unsettled = self.unsettled or other.unsettled


def parse_file(
    task: tuple[str, str, bool], config: Config, cache: str, others: int = 0
) -> ParsedFile:
    """Parses one log file, and writes its typed rows and its rejected rows to the cache.

    Args:
      task: the file's cache key, which begins the name of each file written, its path, and whether
        days come first in dates that do not show it.
      config: the settings that say how to read the log.
      cache: the folder to write under.
      others: how many other files are parsed at the same time, and so share the cores.
    """
    config, threads = reading_of(task[1], config), max(usable_threads() // (others + 1), 1)
    parse, parsed = partial(_parse_chunk, task, config, cache), ParsedFile(is_day_first=task[2])
    with read_chunks(task[1], Wanted.of_log(config)) as chunks, ThreadPoolExecutor(threads) as pool:
        for some in batched(enumerate(chunks), threads, strict=False):
            for found in (pool.map if len(some) > 1 else map)(parse, some):
                parsed.add(found)
    return parsed


def _parse_chunk(
    task: tuple[str, str, bool], config: Config, cache: str, numbered: tuple[int, Chunk]
) -> ParsedFile:
    (key, source, is_day_first), (number, chunk) = task, numbered
    whole, order = WholeNumbers(), DateOrder(is_day_first)
    table, rejected, without_id = type_rows(chunk, config, whole, order)
    parsed = ParsedFile(
        columns=set(chunk.columns),
        without_id=without_id,
        null_ids=chunk.null_ids,
        rejected=Counter(reason for reason, _ in rejected),
        examples={reason: f"{source}: {row[:200]!r}" for reason, row in rejected[::-1]},
        decimals=whole.examples,
        orders=order.shown,
        unsettled=order.unsettled,
    )
    if len(table):
        for name in (
            set(config.context) - set(config.numeric_columns) if not is_served(source) else ()
        ):
            check_context_count(name, len(pc.unique(table[context_field(name)])))
        path, hashes = f"parts/{key}-{number}.arrow", hash_rows(table.columns)
        parsed.rows_with_item, parsed.parts = _rows_with_item(table), [(path, len(table))]
        parsed.fingerprint = int(hashes.sum())
        parsed.span = list(pc.min_max(table["timestamp"]).as_py().values())
        files.write_table(files.join(cache, path), table.add_column(0, ROW_HASH, [hashes]))
    if rejected:
        lines = ({"file": source, "reason": why, "row": row[:_LISTED]} for why, row in rejected)
        path = files.join(cache, REJECTED, f"{key}-{number}.jsonl")
        files.write_text(path, "\n".join(map(json.dumps, lines)) + "\n")
    return parsed


def _rows_with_item(table: pa.Table) -> Counter[str]:
    types = table["event_type"].chunk(0).dictionary_encode()
    check_type_count(len(types.dictionary))
    has_item = pc.binary_length(table["item_id"]).to_numpy() > 0
    counts = np.bincount(types.indices.to_numpy(), has_item).astype(int).tolist()
    return Counter(dict(zip(types.dictionary.to_pylist(), counts, strict=True)))
