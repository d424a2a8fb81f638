"""Reads JSON Lines. Numbers are kept as text, so that long ids lose no digits."""

import io
import itertools
import json
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import pyarrow as pa

from intentrec.components.logs.columns import Wanted
from intentrec.components.logs.formats.chunks import ROW_TOO_LONG, Chunk
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import CATEGORY_SEPARATOR, MAX_ROW_BYTES

_CHUNK_ROWS, _ROWS_AT_ONCE = 200_000, 500
_CONSTANTS = {"NaN": None, "Infinity": "Infinity", "-Infinity": "-Infinity"}
_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=_CONSTANTS.get).decode


def read_json_lines(stream: IO[bytes], wanted: Wanted, header_only: bool) -> Iterator[Chunk]:
    """Yields the `wanted` columns of `stream`. It ignores `header_only`, as JSON has no header."""
    text = io.TextIOWrapper(stream, encoding="utf-8-sig")
    lines = filter(str.strip, iter(partial(text.readline, MAX_ROW_BYTES), ""))
    keys: dict[str, None] = {}
    while True:
        rows: list[dict[str, Any]] = []
        broken: list[tuple[str, str]] = []
        while len(rows) < _CHUNK_ROWS and (some := list(itertools.islice(lines, _ROWS_AT_ONCE))):
            if max(map(len, some)) >= MAX_ROW_BYTES:
                raise InputError(f"{ROW_TOO_LONG}. JSON Lines needs one object on each line.")
            rows += _objects(some, broken)
        if not rows and not broken:
            return
        keys.update(dict.fromkeys(itertools.chain.from_iterable(rows)))
        if not keys:
            raise InputError("JSON Lines needs one object on each line")
        yield Chunk(
            {name: _column(rows, key) for name, key in wanted.require(keys).items()}, broken
        )


def _objects(lines: list[str], broken: list[tuple[str, str]]) -> list[dict[str, Any]]:
    """Decodes all the lines in one call, which is faster, or one by one if any is broken."""
    try:
        rows = _decode(f"[{','.join(lines)}]")
        if len(rows) == len(lines) and set(map(type, rows)) == {dict}:
            return rows
    except (ValueError, RecursionError):
        pass
    if len(lines) > 1:
        return [row for line in lines for row in _objects([line], broken)]
    broken.append(("the line is not a JSON object", lines[0].rstrip()))
    return []


def _column(rows: list[dict[str, Any]], key: str) -> pa.Array:
    values = [row.get(key) for row in rows]
    is_text = set(map(type, values)) <= {str, type(None)}
    return pa.array(values if is_text else list(map(_text, values)), pa.string())


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list):
        return CATEGORY_SEPARATOR.join(filter(None, map(_text, value)))
    return json.dumps(value)
