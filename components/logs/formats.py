"""Reads CSV, TSV, JSON Lines and Parquet in chunks, with the columns under our names."""

import csv
import errno
import gzip
import io
import itertools
import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from intentrec.components import files
from intentrec.components.logs.columns import plain, require_columns
from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import CATEGORY_SEPARATOR

_SEPARATORS = ",\t;|"
_HEADER_WITHIN_LINES = 50
_CHUNK_BYTES = 16 << 20
_CHUNK_ROWS = 200_000
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_UNREADABLE = (OSError, EOFError, zlib.error, UnicodeError, csv.Error, pa.ArrowException)


@dataclass
class Chunk:
    columns: dict[str, pa.Array]
    broken: list[tuple[str, str]] = field(default_factory=list)  # Lines, each after its reason.


Reader = Callable[[IO[bytes], Config, bool], Iterator[Chunk]]


@contextmanager
def read_chunks(path: str, config: Config, header_only: bool = False) -> Iterator[Iterator[Chunk]]:
    with named_faults(path), files.open_file(path) as file:
        stream: Any = gzip.GzipFile(fileobj=file) if path.lower().endswith(".gz") else file
        yield FORMATS[format_of(path)](stream, config, header_only)


@contextmanager
def named_faults(path: str) -> Iterator[None]:
    """Any fault in the file, or in what the caller makes of it, is reported under its name."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except _UNREADABLE as error:
        if getattr(error, "errno", None) in _DISK_FULL:  # That is no fault of the log's.
            raise
        raise InputError(f"{path} cannot be read, and may be cut off: {error}") from None


def check_header(path: str, config: Config) -> None:
    with read_chunks(path, config, header_only=True) as chunks:
        next(chunks, None)


def format_of(path: str) -> str:
    name = path.lower().removesuffix(".gz")
    return next((ending for ending in FORMATS if name.endswith(ending)), "")


def _read_delimited(stream: IO[bytes], config: Config, header_only: bool) -> Iterator[Chunk]:
    lines = (stream.read(1 << 16) + stream.readline(1 << 16)).splitlines(keepends=True)
    candidates = [
        (number, separator, next(csv.reader([line.decode("utf-8-sig")], delimiter=separator), []))
        for number, line in enumerate(lines[:_HEADER_WITHIN_LINES])
        if line.strip()
        for separator in _SEPARATORS
    ]
    if not candidates:
        return
    wanted = set(map(plain, config.log_columns.values()))
    number, separator, header = max(
        candidates, key=lambda found: (len(wanted & set(map(plain, found[2]))), len(found[2]) > 1)
    )
    matched = require_columns(header, config)
    if header_only:
        return
    start = sum(map(len, lines[: number + 1]))
    stream.seek(start)
    if not stream.read(1):
        yield Chunk({name: pa.array([], pa.string()) for name in matched})
        return
    stream.seek(start)
    broken: list[str] = []

    def set_aside(row: Any) -> str:
        broken.append(row.text)
        return "skip"

    names = [str(place) for place in range(len(header))]
    reader = pyarrow.csv.open_csv(
        stream,
        pyarrow.csv.ReadOptions(column_names=names, block_size=_CHUNK_BYTES, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.binary())),
    )
    is_spaced = all(name.startswith(" ") for name in header[1:])  # As in "a, b, c".
    for batch in reader:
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


def _decode(column: pa.Array) -> pa.Array:
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid as error:
        raise UnicodeError from error


def _check_quotes(values: pa.Array, separator: str, width: int) -> None:
    """A quote that is never closed would swallow the rows after it, and nobody would know."""
    if not len(values) or b"\n" not in values.buffers()[2].to_pybytes():
        return
    row = rf"\n([^\n{separator}]*[{separator}]){{{width - 1}}}[^\n{separator}]*"
    swallowed = values.filter(pc.match_substring_regex(values, f"(?:{row}){{2}}|{row}\n$"))
    if len(swallowed):
        start = swallowed[0].as_py()[:60].decode(errors="replace")
        raise InputError(f"a quote is not closed, and takes in the rows after it, at {start!r}")


def _read_json_lines(stream: IO[bytes], config: Config, header_only: bool) -> Iterator[Chunk]:
    # Numbers stay as they were written: 2^63 + 1 survives no numeric type.
    decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None).decode
    lines = filter(str.strip, io.TextIOWrapper(stream, encoding="utf-8-sig"))
    keys: dict[str, None] = {}
    while block := list(itertools.islice(lines, _CHUNK_ROWS)):
        rows, broken = [], []
        for line in block:
            try:
                row = decode(line)
            except (ValueError, RecursionError):
                row = None
            if isinstance(row, dict):
                rows.append(row)
            else:
                broken.append(("the line is not a JSON object", line.rstrip()))
        keys.update(dict.fromkeys(itertools.chain.from_iterable(rows)))
        if not keys:
            raise InputError("JSON Lines needs one object on each line")
        columns = {
            name: pa.array([_json_text(row.get(found)) for row in rows], pa.string())
            for name, found in require_columns(keys, config).items()
        }
        yield Chunk(columns, broken)


def _json_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list):
        return CATEGORY_SEPARATOR.join(filter(None, map(_json_text, value)))
    return json.dumps(value)


def _read_parquet(stream: IO[bytes], config: Config, header_only: bool) -> Iterator[Chunk]:
    file = pyarrow.parquet.ParquetFile(stream)
    matched = require_columns(file.schema_arrow.names, config)
    if header_only:
        return
    for batch in file.iter_batches(_CHUNK_ROWS, columns=list(set(matched.values()))):
        yield Chunk({name: batch.column(found) for name, found in matched.items()})


FORMATS: dict[str, Reader] = {
    ".csv": _read_delimited,
    ".tsv": _read_delimited,
    ".jsonl": _read_json_lines,
    ".ndjson": _read_json_lines,
    ".json": _read_json_lines,
    ".parquet": _read_parquet,
}
