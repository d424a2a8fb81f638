"""Parses one log file into typed parts."""

import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from typing_extensions import NotRequired, TypedDict

from intentrec.components import files
from intentrec.components.event_table import hash_rows
from intentrec.components.logs.cells import WholeNumbers
from intentrec.components.logs.columns import Wanted
from intentrec.components.logs.formats import read_chunks
from intentrec.components.logs.limits import check_context_count, check_type_count
from intentrec.components.logs.rows import type_rows
from intentrec.schemas.config import Config
from intentrec.schemas.events import context_field

REJECTED = "rejected"


class ParsedFile(TypedDict):
    parts: list[tuple[str, int]]  # Each part's path in the cache, and its number of rows.
    fingerprint: int  # Equal for files with the same events, in any order or format.
    columns: list[str]
    rows_with_item: dict[str, int]  # For every event type.
    rejected: dict[str, int]  # By reason.
    examples: dict[str, str]  # A rejected row for each reason.
    decimals: NotRequired[dict[str, str]]  # As in `WholeNumbers`.


def parse_file(task: tuple[str, str], config: Config, cache: str) -> ParsedFile:
    """Writes under `cache`, to files whose names begin with the task's key."""
    (key, path), whole = task, WholeNumbers()
    parsed = ParsedFile(
        parts=[],
        fingerprint=0,
        columns=[],
        rows_with_item=Counter(),
        rejected=Counter(),
        examples={},
        decimals=whole.examples,
    )
    with read_chunks(path, Wanted.of_log(config)) as chunks:
        for index, chunk in enumerate(chunks):
            table, rejected = type_rows(chunk, config, whole)
            parsed["columns"] = sorted({*parsed["columns"], *chunk.columns})
            if len(table):
                for name in config.context:
                    check_context_count(name, len(pc.unique(table[context_field(name)])))
                _add_part(parsed, table, cache, f"parts/{key}-{index}.arrow")
            if rejected:
                _set_aside(
                    parsed, rejected, path, files.join(cache, REJECTED, f"{key}-{index}.jsonl")
                )
    return parsed


def _add_part(parsed: ParsedFile, table: pa.Table, cache: str, path: str) -> None:
    files.write_table(files.join(cache, path), table)
    parsed["parts"].append((path, len(table)))
    parsed["fingerprint"] = (parsed["fingerprint"] + int(hash_rows(table.columns).sum())) % 2**64
    types = table["event_type"].chunk(0).dictionary_encode()
    check_type_count(len(types.dictionary))
    has_item = pc.binary_length(table["item_id"]).to_numpy() > 0
    counts = np.bincount(types.indices.to_numpy(), has_item)
    for name, count in zip(types.dictionary.to_pylist(), counts, strict=True):
        parsed["rows_with_item"][name] += int(count)


def _set_aside(parsed: ParsedFile, rejected: list[tuple[str, str]], source: str, path: str) -> None:
    lines = []
    for reason, row in rejected:
        parsed["rejected"][reason] += 1
        parsed["examples"].setdefault(reason, f"{source}: {row[:200]!r}")
        lines.append(json.dumps({"file": source, "reason": reason, "row": row}) + "\n")
    files.write_text(path, "".join(lines))
