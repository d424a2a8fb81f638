"""Gives a chunk's rows their types, and sets the bad ones aside."""

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from intentrec.components.logs.formats import Chunk
from intentrec.components.logs.times import INVALID, parse_times
from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import (
    CATEGORY_SEPARATOR,
    MAX_ID_BYTES,
    context_field,
    event_schema,
)

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_MAX_REWARD = 1e12


def type_rows(chunk: Chunk, config: Config) -> tuple[pa.Table, list[tuple[str, str]]]:
    """Returns the good rows in the event schema, and the bad ones as (reason, row)."""
    schema = event_schema(config.context)
    if not chunk.columns:
        return schema.empty_table(), chunk.broken
    blank = pa.nulls(len(chunk.columns["user_id"]), pa.string()).fill_null("")
    text = {
        name: _text(name, chunk.columns[name]) if name in chunk.columns else blank
        for name in config.log_columns
        if name != "timestamp"
    }
    # Ids stay exactly as written. Names lose the spaces around them.
    columns = {name: text[name] for name in ("user_id", "item_id", "event_id")}
    columns["timestamp"] = parse_times(chunk.columns["timestamp"], config.data)
    for name in ("event_type", "category", *config.context):
        field = context_field(name) if name in config.context else name
        columns[field] = pc.utf8_trim_whitespace(text[name])
    for name in ("reward", "propensity"):
        columns[name] = _numbers(text[name])

    is_good = np.ones(len(blank), bool)
    rejected = list(chunk.broken)
    for reason, is_bad in _faults(columns):
        rows = np.flatnonzero(is_bad & is_good)
        is_good[rows] = False
        if len(rows):
            rejected += [(reason, row) for row in _written_rows(chunk, rows)]
    return pa.table(columns, schema=schema).filter(is_good), rejected


def _faults(columns: dict[str, pa.Array]) -> Iterator[tuple[str, np.ndarray]]:
    user, item = (pc.binary_length(columns[name]).to_numpy() for name in ("user_id", "item_id"))
    reward, propensity = columns["reward"], columns["propensity"]
    yield "user_id is empty", user == 0
    yield f"an id is longer than {MAX_ID_BYTES} bytes", np.maximum(user, item) > MAX_ID_BYTES
    yield "timestamp is not a time between 1970 and 2200", columns["timestamp"] == INVALID
    yield "reward is not a number from 0 to 1e12", (reward < 0) | (reward > _MAX_REWARD)
    yield "propensity is not a number from 0 to 1", (propensity < 0) | (propensity > 1)


def _written_rows(chunk: Chunk, rows: np.ndarray) -> list[str]:
    """The rows as JSON, without those that are empty: spreadsheets leave them behind."""
    table = pa.table(
        {name: _text(name, column.take(rows)) for name, column in chunk.columns.items()}
    )
    return [
        json.dumps(row, ensure_ascii=False)
        for row in table.to_pylist()
        if any(value.strip() for value in row.values())
    ]


def _text(name: str, column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.int64())
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        column = pc.binary_join(column.cast(pa.list_(pa.string())), CATEGORY_SEPARATOR)
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        if name.endswith("_id"):  # pandas turns whole numbers into floats where one is missing.
            exact_below = 2**53 if pa.types.is_float64(column.type) else 2**24
            if (pc.max(pc.abs(column)).as_py() or 0) >= exact_below:
                raise InputError(f"{name} holds floats that are too large to be exact ids")
            if pc.all(pc.equal(column, pc.floor(column))).as_py():
                column = column.cast(pa.int64())
    try:
        return column.cast(pa.string()).fill_null("")
    except pa.ArrowException:
        raise InputError(
            f"{name} has the type {column.type}, which cannot be read as text"
        ) from None


def _numbers(text: pa.Array) -> np.ndarray:
    """NaN where the text is empty, and -1 where it is no number."""
    distinct = text.dictionary_encode()
    values = pc.ascii_lower(pc.utf8_trim_whitespace(distinct.dictionary))
    # A decimal comma, unless it could as well mark thousands, as in 1,234.
    is_thousands = pc.match_substring_regex(values, r"^[1-9]\d{0,2},\d{3}$")
    values = pc.if_else(is_thousands, values, pc.replace_substring(values, ",", "."))
    for word, number in (("true", "1"), ("false", "0")):
        values = pc.if_else(pc.equal(values, word), number, values)
    is_empty = pc.is_in(values, pa.array(["", "na", "n/a", "nan", "null", "none", "\\n"]))
    other = pc.if_else(is_empty, "nan", "-1")
    numbers = pc.if_else(pc.match_substring_regex(values, _NUMBER), values, other).cast(
        pa.float64()
    )
    return np.clip(numbers.to_numpy(), -1, 1e30).astype(np.float32)[distinct.indices.to_numpy()]
