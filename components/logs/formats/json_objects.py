"""Reads JSON Lines and JSON arrays. Numbers are kept as text, so that long ids lose no digits."""

import io
import itertools
import json
import re
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa

from intentrec.components.logs.columns import Wanted
from intentrec.components.logs.formats.chunks import OBJECT, ROW_TOO_LONG, Chunk
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import MAX_ROW_BYTES

_BYTES_AT_ONCE, _CHUNK_BYTES = 1 << 16, 1 << 26
_DEEPEST, _MOST_KEYS = 12, 500  # Past these, a value is read as OBJECT.
_CONSTANTS = {"NaN": None, "Infinity": "Infinity", "-Infinity": "-Infinity"}
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=_CONSTANTS.get)
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]]*")

type _Some = tuple[list[dict[str, Any]], list[tuple[str, str]], int]  # Rows, broken lines, bytes.


def read_json(stream: IO[bytes], wanted: Wanted) -> Iterator[Chunk]:
    """Yields the columns of `stream` that are `wanted`, as text or as lists and structs of it."""
    text = io.TextIOWrapper(stream, encoding="utf-8-sig")
    start = text.read(_BYTES_AT_ONCE)
    is_array = re.match(r"\s*(\[|\{[ \t]*\n)", start)
    found, keys = (_array if is_array else _lines)(start, text), dict[str, None]()
    while True:
        rows, broken, size = list[dict[str, Any]](), list[tuple[str, str]](), 0
        while len(rows) < wanted.rows and size < _CHUNK_BYTES and (some := next(found, None)):
            rows += some[0]
            broken += some[1]
            size += some[2]
        if not rows and not broken:
            return
        keys.update(dict.fromkeys(itertools.chain.from_iterable(rows)))
        if not keys:
            raise InputError("JSON needs an array of objects, or one object on each line")
        columns = _fields(rows, filter(wanted.needs, keys), "", wanted, 0)
        yield Chunk(columns, broken, unread=list(keys))


def _lines(start: str, text: IO[str]) -> Iterator[_Some]:
    for block in itertools.chain([start], iter(partial(text.read, _BYTES_AT_ONCE), "")):
        rest = text.readline(MAX_ROW_BYTES)
        lines = list(filter(str.strip, (block + rest).split("\n")))
        if lines and len(lines[-1]) >= MAX_ROW_BYTES:
            raise InputError(ROW_TOO_LONG)
        broken: list[tuple[str, str]] = []
        yield _objects(lines, broken), broken, len(block) + len(rest)


def _objects(lines: list[str], broken: list[tuple[str, str]]) -> list[dict[str, Any]]:
    """Decodes all the lines in one call, which is faster, or one by one if any is broken."""
    try:
        rows = _DECODER.decode(f"[{','.join(lines)}]")
        if len(rows) == len(lines) and set(map(type, rows)) <= {dict}:
            return rows
    except (ValueError, RecursionError):
        pass
    if len(lines) > 1:
        return [row for line in lines for row in _objects([line], broken)]
    broken.append(("the line is not a JSON object", lines[0].rstrip()))
    return []


def _array(pending: str, text: IO[str]) -> Iterator[_Some]:
    """Decodes one object at a time, so that an array of any length fits in memory."""
    place = 0
    while True:
        place = _BETWEEN_OBJECTS.match(pending, place).end()  # type: ignore[union-attr]
        try:
            row, end = _DECODER.raw_decode(pending, place)
        except (ValueError, RecursionError):
            pending, place = pending[place:], 0
            more = text.read(max(len(pending), _BYTES_AT_ONCE))
            if len(pending) > MAX_ROW_BYTES or (pending and not more):
                raise InputError(f"the JSON is broken or cut off at {pending[:60]!r}") from None
            if not more:
                return
            pending += more
            continue
        if not isinstance(row, dict):
            raise InputError("JSON needs an array of objects, or one object on each line")
        yield [row], [], end - place
        place = end


def _fields(
    rows: list[dict[str, Any]], keys: Iterator[str], path: str, wanted: Wanted, depth: int
) -> dict[str, pa.Array]:
    return {
        _encodable(key): _column([row.get(key) for row in rows], path + key, wanted, depth + 1)
        for key in keys
    }


def _column(values: list[Any], path: str, wanted: Wanted, depth: int) -> pa.Array:
    """Arrow's own inference fails wherever rows disagree on a type, as real logs' rows do."""
    kinds = set(map(type, values)) - {type(None)}
    if dict in kinds:
        values = list(map(_unwrapped, values))
        kinds = set(map(type, values)) - {type(None)}
    if list in kinds and depth < _DEEPEST:
        lists = [v if isinstance(v, list) else [] if v is None else [v] for v in values]
        inner = _column(list(itertools.chain.from_iterable(lists)), path, wanted, depth + 1)
        return pa.ListArray.from_arrays(np.cumsum([0, *map(len, lists)], dtype=np.int32), inner)
    if dict in kinds and depth < _DEEPEST:
        rows = [value if isinstance(value, dict) else {} for value in values]
        keys = dict.fromkeys(itertools.chain.from_iterable(rows))
        needed = [key for key in keys if wanted.needs(f"{path}.{key}")]
        is_plain = kinds != {dict} and wanted.count_in([path])
        if 0 < len(needed) <= _MOST_KEYS and not is_plain:
            fields = _fields(rows, iter(needed), f"{path}.", wanted, depth)
            return pa.StructArray.from_arrays(fields.values(), list(fields))
    try:
        return pa.array(values if kinds <= {str} else list(map(_text, values)), pa.string())
    except UnicodeError:
        return pa.array([text and _encodable(text) for text in map(_text, values)], pa.string())


def _unwrapped(value: Any) -> Any:
    """MongoDB's exports wrap a value in its type, as in {"$oid": ...}."""
    while isinstance(value, dict) and len(value) == 1 and next(iter(value)).startswith("$"):
        [value] = value.values()
    return value


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value) if isinstance(value, bool) else OBJECT


def _encodable(text: str) -> str:
    """JSON allows half of a surrogate pair, which UTF-8 cannot hold. It keeps its escape."""
    return text.encode(errors="backslashreplace").decode()
