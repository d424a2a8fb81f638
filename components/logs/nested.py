"""Turns nested columns into flat ones, and a row with a list of items into an event for each."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from intentrec.components.logs.values.cells import LIST_ITEM, has_byte, is_list
from intentrec.schemas.errors import InputError
from intentrec.schemas.ids import A_LIST


def leaves(path: str, column: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """Yields each plain column inside `column`, or list of plain values, by its dotted path."""
    if pa.types.is_struct(column.type):
        for field, values in zip(column.type, column.flatten(), strict=True):
            yield from leaves(f"{path}.{field.name}", values)
    elif is_list(column) and pa.types.is_struct(column.type.value_type):
        offsets = np.append(0, _lengths(column).cumsum()).astype(np.int32)
        for inner, values in leaves(path, column.flatten()):
            yield inner, pa.ListArray.from_arrays(offsets, values)
    elif pa.types.is_map(column.type) and pa.types.is_string(column.type.key_type):
        for key in pc.unique(column.keys)[:1_000].to_pylist():
            yield from leaves(f"{path}.{key}", pc.map_lookup(column, key, "last"))
    else:
        yield path, column


def spread(columns: dict[str, pa.Array], paths: dict[str, str]) -> dict[str, pa.Array]:
    """Gives each element of a list in `item_id` a row. An empty list is an event with no item.

    Args:
      columns: the values [rows] of each of our columns.
      paths: the log's name for each. A list that is nested beside the items goes in step with
        them, and so does any other list but the categories.
    """
    items = _as_list(columns["item_id"])
    if not is_list(items):
        return columns
    lengths = _lengths(items)
    row = np.repeat(np.arange(len(lengths)), np.maximum(lengths, 1))
    element = pa.array(np.cumsum(lengths[row] > 0) - 1, mask=lengths[row] == 0)
    root, flat = paths["item_id"].partition(".")[0] + ".", {}
    for name, column in (columns | {"item_id": items}).items():
        if not is_list(column) or (name == "category" and not paths[name].startswith(root)):
            flat[name] = column.take(row)
        elif (_lengths(column) == lengths).all():
            flat[name] = column.flatten().take(element)
        else:
            raise InputError(f"the lists in {paths[name]} and {paths['item_id']} differ in length")
    return spread(flat, paths) if is_list(flat["item_id"]) else flat


def _lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def _as_list(items: pa.Array) -> pa.Array:
    if items.type != pa.string() or not has_byte(items, b"["):
        return items
    is_written = pc.match_substring_regex(items, A_LIST).to_pylist()
    lists = [
        _elements(text) if is_one else [text]
        for text, is_one in zip(items.to_pylist(), is_written, strict=True)
    ]
    return pa.array(lists, pa.list_(pa.string())) if any(is_written) else items


def _elements(text: str) -> list[str]:
    """NumPy writes numbers with no commas between them."""
    spaced = re.sub(r"(?<=\d) +(?=[-\d])", ",", text) if not re.search("['\"]", text) else text
    return ["".join(groups).strip() for groups in LIST_ITEM.findall(spaced[1:-1])]
