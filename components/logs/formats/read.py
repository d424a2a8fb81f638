"""Reads a file of any format in chunks, with the columns under our names."""

import csv
import dataclasses
import errno
import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet

from intentrec.components.logs.columns import Wanted, partitions
from intentrec.components.logs.formats.chunks import Chunk
from intentrec.components.logs.formats.delimited import read_delimited
from intentrec.components.logs.formats.json_lines import read_json_lines
from intentrec.components.logs.formats.tf_examples import read_tf_examples
from intentrec.components.runtime import files
from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError

_CHUNK_ROWS = 200_000
# Hive's and Hadoop's files have no ending.
_PART, _PART_NAME = "part", r"(?:^|/)(?:part-[\w-]+(?:\.c\d+)?|\d{6,}(?:_\w+)?)$"
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_UNREADABLE = (OSError, EOFError, zlib.error, UnicodeError, csv.Error, pa.ArrowException)

type Reader = Callable[[IO[bytes], Wanted, bool], Iterator[Chunk]]


@contextmanager
def read_chunks(path: str, wanted: Wanted, header_only: bool = False) -> Iterator[Iterator[Chunk]]:
    """Opens a file of any format, and gives an iterator over its chunks.

    Args:
      path: the file, which may be gzipped.
      wanted: the columns to read.
      header_only: whether only to check the header, in the formats that have one.
    """
    with named_faults(path), files.open_file(path) as file:
        stream: Any = gzip.GzipFile(fileobj=file) if path.lower().endswith(".gz") else file
        constants = partition_columns(path, wanted)
        read = FORMATS.get(format_of(path), _read_part)
        chunks = read(stream, dataclasses.replace(wanted, elsewhere=tuple(constants)), header_only)
        yield (_with_constants(chunk, constants) for chunk in chunks)


def partition_columns(path: str, wanted: Wanted) -> dict[str, str]:
    """Returns the value of each `wanted` column that the folder names in `path` give."""
    found = partitions(path)
    return {name: found[column] for name, column in wanted.find(found).items()}


def _with_constants(chunk: Chunk, constants: dict[str, str]) -> Chunk:
    for name, value in constants.items() if chunk.columns else ():
        chunk.columns.setdefault(name, pa.repeat(value, len(chunk)))
    return chunk


@contextmanager
def named_faults(path: str) -> Iterator[None]:
    """Turns an error in reading or parsing the file at `path` into an InputError that names it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except _UNREADABLE as error:
        if getattr(error, "errno", None) in _DISK_FULL:  # A full disk is not the log's fault.
            raise
        raise InputError(f"{path} cannot be read, and may be cut off: {error}") from None


def check_header(path: str, config: Config) -> None:
    """Raises InputError if the file at `path` lacks a column that `config` requires."""
    with read_chunks(path, Wanted.of_log(config), header_only=True) as chunks:
        next(chunks, None)


def format_of(path: str) -> str:
    """Returns the key of `path` in FORMATS, "part" for a Hive or Hadoop part, or else ""."""
    name = path.lower().removesuffix(".gz")
    name = re.sub(r"_tfrecord-\d+-of-\d+$", ".tfrecord", name)  # As ExampleGen names them.
    unnamed = _PART if re.search(_PART_NAME, name) else ""
    return next((ending for ending in FORMATS if name.endswith(ending)), unnamed)


def _read_parquet(stream: IO[bytes], wanted: Wanted, header_only: bool) -> Iterator[Chunk]:
    file = pyarrow.parquet.ParquetFile(stream)
    matched = wanted.require(file.schema_arrow.names)
    if header_only:
        return
    for batch in file.iter_batches(_CHUNK_ROWS, columns=list(set(matched.values()))):
        yield Chunk({name: batch.column(found) for name, found in matched.items()})


def _read_part(stream: IO[bytes], wanted: Wanted, header_only: bool) -> Iterator[Chunk]:
    start = stream.read(4)
    stream.seek(0)
    ending = ".parquet" if start == b"PAR1" else ".json" if start.startswith(b"{") else ".csv"
    return FORMATS[ending](stream, wanted, header_only)


FORMATS: dict[str, Reader] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".json": read_json_lines,
    ".parquet": _read_parquet,
    ".tfrecord": read_tf_examples,
}
