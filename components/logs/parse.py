"""Parses one log file into typed parts."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from intentrec.components.events.event_table import hash_rows
from intentrec.components.logs.columns import Wanted
from intentrec.components.logs.formats.chunks import Chunk
from intentrec.components.logs.formats.read import read_chunks
from intentrec.components.logs.limits import check_context_count, check_type_count
from intentrec.components.logs.rows import type_rows
from intentrec.components.logs.values.cells import WholeNumbers
from intentrec.components.runtime import files
from intentrec.components.runtime.machine import usable_threads
from intentrec.schemas.config import Config
from intentrec.schemas.events import context_field
from intentrec.schemas.numeric import numeric_columns

REJECTED = "rejected"


class ParsedFile(TypedDict):
    """What parsing one file found, and where its rows were written."""

    parts: list[tuple[str, int]]  # Each part's path in the cache, and its number of rows.
    fingerprint: int  # Equal for files with the same events, in any order or format.
    columns: list[str]
    rows_with_item: dict[str, int]  # How many rows have an item, for every event type.
    rejected: dict[str, int]  # How many rows were rejected, by reason.
    examples: dict[str, str]  # A rejected row for each reason.
    decimals: dict[str, str]  # The `examples` of `WholeNumbers`.


def parse_file(task: tuple[str, str], config: Config, cache: str, others: int = 0) -> ParsedFile:
    """Parses one log file, and writes its typed rows and its rejected rows to the cache.

    Args:
      task: the file's cache key, which begins the name of each file written, and its path.
      config: the settings that say how to read the log.
      cache: the folder to write under.
      others: how many other files are parsed at the same time, and so share the cores.
    """
    (key, path), threads = task, max(usable_threads() // (others + 1), 1)
    parse = partial(_parse_chunk, key=key, source=path, config=config, cache=cache)
    found: list[ParsedFile] = []
    with read_chunks(path, Wanted.of_log(config)) as chunks, ThreadPoolExecutor(threads) as pool:
        for some in batched(enumerate(chunks), threads, strict=False):
            found += pool.map(parse, some)
    types, rejected = Counter[str](), Counter[str]()
    for chunk in found:
        types.update(chunk["rows_with_item"])
        rejected.update(chunk["rejected"])
    return ParsedFile(
        parts=[part for chunk in found for part in chunk["parts"]],
        fingerprint=sum(chunk["fingerprint"] for chunk in found) % 2**64,
        columns=sorted({name for chunk in found for name in chunk["columns"]}),
        rows_with_item=types,
        rejected=rejected,
        examples={why: row for chunk in found[::-1] for why, row in chunk["examples"].items()},
        decimals={name: text for chunk in found for name, text in chunk["decimals"].items()},
    )


def _parse_chunk(
    numbered: tuple[int, Chunk], key: str, source: str, config: Config, cache: str
) -> ParsedFile:
    (number, chunk), whole = numbered, WholeNumbers()
    table, rejected = type_rows(chunk, config, whole)
    parsed = ParsedFile(
        parts=[],
        fingerprint=0,
        columns=list(chunk.columns),
        rows_with_item={},
        rejected=Counter(reason for reason, _ in rejected),
        examples={reason: f"{source}: {row[:200]!r}" for reason, row in rejected[::-1]},
        decimals=whole.examples,
    )
    if len(table):
        for name in set(config.context) - set(numeric_columns()):
            check_context_count(name, len(pc.unique(table[context_field(name)])))
        path = f"parts/{key}-{number}.arrow"
        parsed["rows_with_item"], parsed["parts"] = _rows_with_item(table), [(path, len(table))]
        parsed["fingerprint"] = int(hash_rows(table.columns).sum())
        files.write_table(files.join(cache, path), table)
    if rejected:
        lines = (json.dumps({"file": source, "reason": why, "row": row}) for why, row in rejected)
        path = files.join(cache, REJECTED, f"{key}-{number}.jsonl")
        files.write_text(path, "\n".join(lines) + "\n")
    return parsed


def _rows_with_item(table: pa.Table) -> dict[str, int]:
    types = table["event_type"].chunk(0).dictionary_encode()
    check_type_count(len(types.dictionary))
    has_item = pc.binary_length(table["item_id"]).to_numpy() > 0
    counts = np.bincount(types.indices.to_numpy(), has_item).astype(int).tolist()
    return dict(zip(types.dictionary.to_pylist(), counts, strict=True))
