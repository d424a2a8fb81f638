"""Reads CSV and TSV, as people and spreadsheets save them."""

import csv
from collections import Counter
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from intentrec.components.logs.columns import Wanted
from intentrec.components.logs.formats.chunks import ROW_TOO_LONG, Chunk
from intentrec.components.logs.values.cells import has_byte
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import MAX_ROW_BYTES

_SEPARATORS = ",\t;|"
_HEADER_WITHIN_LINES = 50


class _Layout(NamedTuple):
    separator: str
    header: list[str]
    start: int  # The byte at which the rows begin.


def read_delimited(stream: IO[bytes], wanted: Wanted, header_only: bool) -> Iterator[Chunk]:
    """Yields the `wanted` columns of `stream`, or only checks the header if `header_only`."""
    layout = _find_layout(stream.read(1 << 16) + stream.readline(1 << 16), wanted)
    if layout is None:
        return
    separator, header, start = layout
    matched = wanted.require(header)
    if header_only:
        return
    stream.seek(start)
    if not stream.read(1):
        yield Chunk({name: pa.array([], pa.string()) for name in matched})
        return
    stream.seek(start)
    broken: list[str] = []
    is_spaced = all(name.startswith(" ") for name in header[1:])  # As in "a, b, c".
    for batch in _batches(stream, layout, broken):
        for column in batch.columns:
            _check_quotes(column, separator, len(header))
        columns = {
            name: _decode(batch.column(header.index(found))) for name, found in matched.items()
        }
        if is_spaced:
            columns = {name: pc.utf8_ltrim(column, " ") for name, column in columns.items()}
        yield Chunk(columns)
    _check_quotes(pa.array([line.encode() for line in broken], pa.binary()), separator, len(header))
    reason = "the row has too few or too many fields"
    yield Chunk({}, [(reason, line) for line in broken if line.strip(f' "{separator}')])


def _find_layout(head: bytes, wanted: Wanted) -> _Layout | None:
    """The header is the line with most of the wanted names, or else the first full row."""
    lines, layouts, start = head.splitlines(keepends=True)[:_HEADER_WITHIN_LINES], [], 0
    for line in lines:
        start += len(line)
        text = line.decode("utf-8-sig")[: csv.field_size_limit()]
        for separator in _SEPARATORS if text.strip() else "":
            layouts.append(_Layout(separator, next(csv.reader([text], delimiter=separator)), start))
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
    return best


def _batches(stream: IO[bytes], layout: _Layout, broken: list[str]) -> Iterator[pa.RecordBatch]:
    def set_aside(row: Any) -> str:
        broken.append(row.text)
        return "skip"

    names = [str(place) for place in range(len(layout.header))]
    try:
        yield from pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=MAX_ROW_BYTES, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=set_aside
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.binary()),
                null_values=[r"\N"],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid as error:
        if "straddl" in str(error):
            raise InputError(f"{ROW_TOO_LONG}, or has a quote that is not closed") from None
        raise


def _decode(column: pa.Array) -> pa.Array:
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid as error:
        raise UnicodeError from error


def _check_quotes(values: pa.Array, separator: str, width: int) -> None:
    """Refuses a quote that is never closed, which would silently swallow the rows after it."""
    if not has_byte(values, b"\n"):
        return
    row = rf"\n([^\n{separator}]*[{separator}]){{{width - 1}}}[^\n{separator}]*"
    swallowed = values.filter(pc.match_substring_regex(values, f"(?:{row}){{2}}|{row}\n$"))
    if len(swallowed):
        start = swallowed[0].as_py()[:60].decode(errors="replace")
        raise InputError(f"a quote is not closed, and takes in the rows after it, at {start!r}")
