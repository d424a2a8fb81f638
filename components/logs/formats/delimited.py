"""Reads CSV and TSV, as people and spreadsheets save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from typing import IO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from intentrec.components.logs.columns import Wanted
from intentrec.components.logs.formats.chunks import ROW_TOO_LONG, Chunk
from intentrec.components.logs.formats.quotes import TAB, check_closed, unquoted, whole_rows
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import ID_COLUMNS, MAX_ROW_BYTES

_SEPARATORS = (",", TAB, ";", "|", "::")
_HEAD_BYTES, _HEAD_LINES = 1 << 18, 50  # The header is looked for within these.
_SURE_NAMES = 3  # A line with this many of the wanted names is the header.
_ROW_BYTES = 80  # A typical row's, which sizes the blocks.
_LEAST_ROWS = 10  # Fewer say nothing of what a whole cell looks like.
_RAGGED, _CUT_OFF = "the row has too few or too many fields", "the file's last row is cut off"


class _Layout(NamedTuple):
    separator: str
    header: list[str]
    start: int  # The byte at which the rows begin.


def read_delimited(stream: IO[bytes], wanted: Wanted) -> Iterator[Chunk]:
    """Yields the columns of `stream` that are `wanted`, as text.

    It cuts the blocks itself, since Arrow's streaming reader can deadlock on a Python file.
    """
    pending = stream.read(_HEAD_BYTES)
    layout = _find_layout(pending, wanted)
    if layout is None:
        return
    pending = pending[layout.start :]
    while more := stream.read(max(wanted.rows * _ROW_BYTES, len(pending))):
        if end := whole_rows(pending, layout.separator) if len(pending) > _HEAD_BYTES else 0:
            yield _read_block(pending[:end], layout, wanted)
        elif len(pending) > MAX_ROW_BYTES:
            raise InputError(f"{ROW_TOO_LONG}, or has a quote that is not closed")
        pending = pending[end:] + more
    yield _read_last_block(pending, layout, wanted)


def _cells(line: str, separator: str) -> list[str]:
    if len(separator) > 1 or '"' not in line:
        return line.rstrip("\r\n").split(separator)
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator))


def _find_layout(head: bytes, wanted: Wanted) -> _Layout | None:
    """The header is the line with most of the wanted names, or else the first full row."""
    lines, layouts, start = head.splitlines(keepends=True), list[_Layout](), 0
    if len(head) == _HEAD_BYTES and len(lines) == 1:
        raise InputError(f"its first line is longer than {_HEAD_BYTES >> 10} KB")
    # The last line may end in the middle of a character.
    for line in lines[: min(len(lines) - 1, _HEAD_LINES) or 1]:
        start += len(line)
        text = line.decode("utf-8-sig")
        if not text.strip():
            continue
        opens_a_cell = bool(layouts) and text.count('"') % 2 and TAB not in text
        own = [_Layout(s, _cells(text, s), start) for s in _SEPARATORS if s in text or s == ","]
        layouts += own
        if opens_a_cell or any(wanted.count_in(layout.header) >= _SURE_NAMES for layout in own):
            break
    if not layouts:
        return None
    shapes = Counter((layout.separator, len(layout.header)) for layout in layouts)

    def likelihood(layout: _Layout) -> tuple[int, ...]:
        separator, cells, _ = layout
        is_full = sum(map(bool, cells)) > max(len(cells) / 2, 1)
        return wanted.count_in(cells), is_full, shapes[separator, len(cells)], len(cells)

    best = max(layouts, key=likelihood)
    if wanted.header and wanted.count_in(best.header) < max(wanted.count_in(wanted.header), 1):
        width = len(wanted.header)
        separator = max(_SEPARATORS, key=lambda separator: shapes[separator, width])
        if not shapes[separator, width]:
            raise InputError(f"data.header names {width} columns, but rows have {len(best.header)}")
        return _Layout(separator, wanted.header, 0)
    # RecBole's files give each column's type after its name.
    return best._replace(header=[re.sub(r":(token|float)(_seq)?$", "", n) for n in best.header])


def _read_last_block(block: bytes, layout: _Layout, wanted: Wanted) -> Chunk:
    """Sets aside a last row that its writer had not finished."""
    rest = block[whole_rows(block + b"\n", layout.separator) :] if layout.separator != TAB else b""
    if len(rest.strip().splitlines()) > 1:
        start = rest[:60].decode(errors="replace")
        raise InputError(f"a quote is not closed, and takes in the rows after it, at {start!r}")
    last = rest or block[max(block.rfind(b"\n"), block.rfind(b"\r")) + 1 :]
    if len(last) > MAX_ROW_BYTES:
        raise InputError(ROW_TOO_LONG)
    text = last.decode(errors="ignore")
    if not rest and text.encode() == last:
        chunk = _read_block(block, layout, wanted)
        cells = chunk.columns.get(layout.header[-1])
        if not text or cells is None or (_RAGGED, text) in chunk.broken or not _ends_short(cells):
            return chunk
    chunk = _read_block(block.removesuffix(last), layout, wanted)
    chunk.broken.append((_CUT_OFF, text))
    return chunk


def _ends_short(cells: pa.Array) -> bool:
    """Whether the last cell is like no other, and is the shortest or the start of another."""
    others, last = cells[:-1].fill_null(""), cells[-1].as_py() if len(cells) else None
    if len(others) < _LEAST_ROWS or last is None or pc.any(pc.equal(others, last)).as_py():
        return False
    lengths = pc.min_max(pc.utf8_length(others)).as_py()
    is_start = pc.any(pc.starts_with(others, last)).as_py() and lengths["min"] > len(last)
    return is_start or lengths["min"] == lengths["max"] > len(last)


def _read_block(block: bytes, layout: _Layout, wanted: Wanted) -> Chunk:
    separator, header, _ = layout
    if len(separator) > 1:
        block, separator = block.replace(separator.encode(), TAB.encode()), TAB

    def parse(has_quotes: bool, nulls: tuple[str, ...] = ()) -> tuple[list[pa.Array], list[str]]:
        return _parse(block, separator, len(header), has_quotes, nulls)

    # Most TSV has no quoting, so a quote there is text unless the rows then fall apart.
    has_quotes = separator != TAB
    cells, broken = parse(has_quotes)
    if not has_quotes and any('"' in line for line in broken):
        has_quotes = len((quoted := parse(True))[1]) < len(broken) and len(quoted[0][0]) > 0
        cells, broken = quoted if has_quotes else (cells, broken)
    matched = wanted.find(header)
    if has_quotes and b'"' in block:
        time = header.index(matched["timestamp"]) if "timestamp" in matched else None
        check_closed([*cells, pa.array(broken, pa.binary())], separator, len(header), time)
    ragged = [(_RAGGED, line) for line in broken if line.strip(f' "{separator}')]
    chunk = Chunk({}, ragged, unread=header)
    ids, nulls = {matched.get(name) for name in ID_COLUMNS}, pa.array(wanted.null_ids, pa.string())
    for place in (place for place, name in enumerate(header) if wanted.needs(name)):
        name, column = header[place], _decode(cells[place])
        if all(name.startswith(" ") for name in header[1:]):  # As in "a, b, c".
            column = pc.utf8_ltrim(column, " ")
        if name in ids and pc.any(is_null := pc.is_in(column, nulls)).as_py():
            if has_quotes and any(f'"{word}"'.encode() in block for word in wanted.null_ids):
                is_null = pc.and_(is_null, parse(True, tuple(wanted.null_ids))[0][place].is_null())
            chunk.null_ids += is_null.true_count
            column = pc.if_else(is_null, None, column)
        while name in chunk.columns:  # A first row of data, taken for a header, may repeat a value.
            name += " "
        chunk.columns[name] = column if has_quotes else unquoted(column)
    return chunk


def _parse(
    block: bytes, separator: str, width: int, has_quotes: bool, nulls: tuple[str, ...]
) -> tuple[list[pa.Array], list[str]]:
    """Returns each column as bytes, and the lines that have too few or too many fields."""
    names, broken = list(map(str, range(width))), list[str]()

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        broken.append(row.text)
        return "skip"

    table = pyarrow.csv.read_csv(
        pa.BufferReader(block + b"\n\n"),
        pyarrow.csv.ReadOptions(column_names=names, block_size=len(block) + 9, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            quote_char=has_quotes and '"',
            newlines_in_values=has_quotes,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.binary()),
            null_values=[r"\N", *nulls],
            strings_can_be_null=True,
            quoted_strings_can_be_null=not nulls,
        ),
    )
    return [column.combine_chunks() for column in table.columns], broken


def _decode(column: pa.Array) -> pa.Array:
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid as error:
        raise UnicodeError from error
