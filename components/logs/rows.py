"""Gives a chunk's rows their types, and sets the bad ones aside."""

import json
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from intentrec.components.logs.formats.chunks import Chunk
from intentrec.components.logs.values.cells import (
    WholeNumbers,
    as_categories,
    as_numbers,
    as_text,
    has_byte,
    is_rounded,
)
from intentrec.components.logs.values.dates import INVALID
from intentrec.components.logs.values.times import DateOrder, parse_times
from intentrec.schemas.config import Config, DataConfig
from intentrec.schemas.events import (
    CATEGORY_SEPARATOR,
    ID_COLUMNS,
    MAX_CATEGORIES,
    MAX_CATEGORY_BYTES,
    MAX_ID_BYTES,
    context_field,
    event_schema,
)
from intentrec.schemas.ids import AN_OBJECT, GUEST

_MAX_REWARD = 1e12
_SHOWN = 1_000  # A rejected row is listed with this many characters of each cell.


class Rows(NamedTuple):
    """What became of a chunk's rows.

    Args:
      table: the good rows, in the event schema.
      rejected: the bad ones, as (reason, row).
      without_id: how many were left out since they name no user and no guest.
    """

    table: pa.Table
    rejected: list[tuple[str, str]]
    without_id: int = 0


def type_rows(chunk: Chunk, config: Config, whole: WholeNumbers, order: DateOrder) -> Rows:
    """Gives a chunk's rows their types.

    Args:
      chunk: the rows as they were read.
      config: the settings that say how to read the log.
      whole: turns ids such as 123.0 back into 123, and collects examples of them.
      order: says whether days come first, and collects what the dates show of that.
    """
    schema, settings = event_schema(config.context), config.data
    if not len(chunk):
        return Rows(schema.empty_table(), chunk.broken)
    blank = pa.repeat("", len(chunk))
    if pa.types.is_nested(chunk.columns.get("position", blank).type):  # Such as a point on a map.
        del chunk.columns["position"]
    text = {
        name: as_text(name, chunk.columns[name]) if name in chunk.columns else blank
        for name in config.log_columns
        if name != "timestamp"
    }
    # Ids stay as written. Names lose the spaces around them.
    columns = {name: text[name] for name in ID_COLUMNS}
    columns["category"] = as_categories(text["category"], settings.category_separator)
    columns["event_type"], has_item = _event_types(text["event_type"], settings)
    if settings.itemless:
        columns["item_id"] = pc.if_else(has_item, columns["item_id"], "")
    if not settings.keep_point_zero:
        for name in (*ID_COLUMNS, "category"):
            columns[name] = whole.restore(name, columns[name])
    if "anonymous_id" in chunk.columns:
        user, guest = columns["user_id"], columns["anonymous_id"]
        is_guest = pc.and_(pc.equal(user, ""), pc.not_equal(guest, ""))
        columns["user_id"] = pc.if_else(
            is_guest, pc.binary_join_element_wise(GUEST, guest, ""), user
        )
    columns["timestamp"] = parse_times(chunk.columns["timestamp"], settings, order)
    for name in config.context:
        columns[context_field(name)] = pc.utf8_trim_whitespace(text[name])
    for name in ("reward", "propensity", "position"):
        is_given = name in chunk.columns
        columns[name] = (
            as_numbers(text[name]) if is_given else np.full(len(blank), np.nan, np.float32)
        )
    # A position is only a hint, and logs use that name for other things too, so none is an error.
    position = columns["position"]
    columns["position"] = np.where(np.isfinite(position) & (position >= 0), position, np.nan)

    is_nobody = pc.binary_length(columns["user_id"]).to_numpy() == 0
    is_good = ~is_nobody | (columns["timestamp"] == INVALID)
    rejected, without_id = list(chunk.broken), int((~is_good).sum())
    for reason, is_bad in _faults(columns, config.context):
        rows = np.flatnonzero(is_bad & is_good)
        is_good[rows] = False
        if len(rows):
            rejected += [(reason, row) for row in _written_rows(chunk, rows)]
    return Rows(pa.table(columns, schema=schema).filter(is_good), rejected, without_id)


def item_faults(item_id: pa.Array, category: pa.Array) -> Iterator[tuple[str, np.ndarray]]:
    """Yields each reason to reject a row for its `item_id` or `category`, with a mask [rows]."""
    yield from _id_faults(item_id)
    too_many = pc.count_substring(category, CATEGORY_SEPARATOR).to_numpy() >= MAX_CATEGORIES
    yield f"an item has more than {MAX_CATEGORIES} categories", too_many
    too_long = pc.binary_length(category).to_numpy() > MAX_CATEGORY_BYTES
    yield f"an item's categories are longer than {MAX_CATEGORY_BYTES} bytes", too_long


def _event_types(text: pa.Array, settings: DataConfig) -> tuple[pa.Array, pa.Array]:
    """Each row's type, and whether that type has items."""
    distinct = pc.utf8_trim_whitespace(text).dictionary_encode()
    renamed = {old.casefold(): new for old, new in settings.rename_types.items()}
    names = [renamed.get(name.casefold(), name) for name in distinct.dictionary.to_pylist()]
    itemless = {name.casefold() for name in settings.itemless}
    has_item = [name.casefold() not in itemless for name in names]
    return pa.array(names).take(distinct.indices), pa.array(has_item).take(distinct.indices)


def _id_faults(ids: pa.Array) -> Iterator[tuple[str, np.ndarray]]:
    too_long = pc.binary_length(ids).to_numpy() > MAX_ID_BYTES
    yield f"an id is longer than {MAX_ID_BYTES} bytes", too_long
    yield "an id has lost digits to scientific notation", is_rounded(ids)
    if has_byte(ids, b"{"):
        yield "an id is an object", pc.match_substring_regex(ids, AN_OBJECT).to_numpy(False)


def _faults(columns: dict[str, pa.Array], context: list[str]) -> Iterator[tuple[str, np.ndarray]]:
    reward, propensity = columns["reward"], columns["propensity"]
    for name in ("event_type", *map(context_field, context)):
        too_long = pc.binary_length(columns[name]).to_numpy() > MAX_ID_BYTES
        yield f"{name} is longer than {MAX_ID_BYTES} bytes", too_long
    yield from _id_faults(columns["user_id"])
    yield from _id_faults(columns["event_id"])
    yield from item_faults(columns["item_id"], columns["category"])
    yield "timestamp is not a time between 1970 and 2200", columns["timestamp"] == INVALID
    yield "reward is not a number from -1e12 to 1e12", np.abs(reward) > _MAX_REWARD
    yield "propensity is not a number from 0 to 1", (propensity < 0) | (propensity > 1)


def _written_rows(chunk: Chunk, rows: np.ndarray) -> list[str]:
    """The rows as JSON, without those that are empty: spreadsheets leave them behind."""
    texts = {name: as_text(name, column.take(rows)) for name, column in chunk.columns.items()}
    table = pa.table({k: pc.utf8_slice_codeunits(v, 0, _SHOWN) for k, v in texts.items()})
    return [
        json.dumps(row, ensure_ascii=False)
        for row in table.to_pylist()
        if any(value.strip() for value in row.values())
    ]
