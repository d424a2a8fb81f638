"""Reads a file of any format in chunks, with the columns under our names."""

import bz2
import csv
import dataclasses
import errno
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from intentrec.components.logs.columns import Wanted, partitions
from intentrec.components.logs.find import reading_of
from intentrec.components.logs.formats.chunks import Chunk
from intentrec.components.logs.formats.delimited import read_delimited
from intentrec.components.logs.formats.json_objects import read_json
from intentrec.components.logs.formats.tf_examples import read_tf_examples
from intentrec.components.logs.nested import leaves, spread
from intentrec.components.runtime import files
from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.events import ID_COLUMNS

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_UNREADABLE = (
    *(OSError, EOFError, csv.Error, pa.ArrowException),
    *(zlib.error, lzma.LZMAError, zipfile.BadZipFile),
)
_TFRECORD = r"(?i)(\.tfrecord|_tfrecord-\d+-of-\d+)(\.gz)?$"  # The second is ExampleGen's.

type Reader = Callable[[IO[bytes], Wanted], Iterator[Chunk]]


@contextmanager
def read_chunks(path: str, wanted: Wanted) -> Iterator[Iterator[Chunk]]:
    """Opens the file at `path`, in any format, and gives its `wanted` columns chunk by chunk."""
    with named_faults(path), files.open_file(path) as file:
        stream = _decompressed(file)
        read = _reader_of(path, stream.peek(64)[:64])
        chunks: Iterator[Chunk] = (
            _with_partitions(chunk, path, wanted) for chunk in read(stream, wanted)
        )
        if wanted.query:
            chunks = _queried(chunks, wanted, read is read_delimited)
        yield (_selected(chunk, wanted) for chunk in chunks)


def first_chunk(path: str, wanted: Wanted, rows: int = 1_000) -> Chunk:
    """About the first `rows` rows of a file. It has no columns if the file is empty."""
    with read_chunks(path, dataclasses.replace(wanted, rows=rows)) as chunks:
        return next(chunks, Chunk({}))


def check_header(path: str, config: Config) -> None:
    """Raises InputError if the file at `path` lacks a column that `config` requires."""
    first_chunk(path, Wanted.of_log(reading_of(path, config)))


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


def _only_member(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    names = [n for n in archive.namelist() if not re.search(r"(?i)(^|/)([._]|readme)|/$", n)]
    if len(names) != 1 or archive.getinfo(names[0]).flag_bits & 1:
        raise InputError(f"a zip file must hold one table, with no password, and not {names[:5]}")
    return archive.open(names[0])


_COMPRESSIONS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"PK\x03\x04": _only_member,
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
    b"\x04\x22\x4d\x18": lambda file: pa.CompressedInputStream(file, "lz4"),
}


def _decompressed(file: IO[bytes]) -> io.BufferedReader:
    start = file.read(8)
    file.seek(0)
    opens = [open_ for magic, open_ in _COMPRESSIONS.items() if start.startswith(magic)]
    return io.BufferedReader(opens[0](file) if opens else file)  # type: ignore[arg-type]


def _reader_of(path: str, start: bytes) -> Reader:
    """Names say little of a file's format, so its first bytes decide where they can."""
    if start.startswith(b"PAR1") or re.search(r"(?i)\.(parquet|pq)$", path):
        return _read_parquet
    if re.search(_TFRECORD, path):
        return read_tf_examples
    is_json = re.match(rb'(\xef\xbb\xbf)?\s*(\{\s*"|\[\s*[{\]])', start)
    return read_json if is_json or re.search(r"(?i)json(l?)(\.\w+)?$", path) else read_delimited


def _read_parquet(stream: IO[bytes], wanted: Wanted) -> Iterator[Chunk]:
    file = pyarrow.parquet.ParquetFile(stream)
    names = file.schema_arrow.names
    needed = list(filter(wanted.needs, names))
    for batch in file.iter_batches(wanted.rows, columns=needed):
        yield Chunk(dict(zip(batch.schema.names, batch.columns, strict=True)), unread=names)


def _with_partitions(chunk: Chunk, path: str, wanted: Wanted) -> Chunk:
    present = wanted.find(chunk.columns)
    for name, value in partitions(path).items():
        if name not in chunk.columns and wanted.find([name]).keys().isdisjoint(present):
            chunk.columns[name] = pa.repeat(value, len(chunk))
    return chunk


def _queried(chunks: Iterator[Chunk], wanted: Wanted, has_null_ids: bool) -> Iterator[Chunk]:
    from intentrec.components.logs.query import run_query  # Only a query needs DuckDB.

    assert wanted.query
    for chunk in chunks:
        named = wanted.find(chunk.columns)
        as_text = [named[name] for name in (*ID_COLUMNS, "category") if name in named]
        for batch in run_query(wanted.query, chunk.columns, as_text, wanted.rows):
            chunk.columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            # The query may have made an id of a column that the reader did not know for one.
            for name, found in wanted.find(chunk.columns).items() if has_null_ids else ():
                ids = chunk.columns[found]
                if name in ID_COLUMNS and name not in named and ids.type == pa.string():
                    is_null = pc.is_in(ids, pa.array(wanted.null_ids, pa.string()))
                    chunk.columns[found] = pc.if_else(is_null, None, ids)
                    chunk.null_ids += is_null.true_count
            yield chunk
            chunk = Chunk({})


def _selected(chunk: Chunk, wanted: Wanted) -> Chunk:
    found = dict(leaf for column in chunk.columns.items() for leaf in leaves(*column))
    paths = wanted.require([*found, *(name for name in chunk.unread if not wanted.needs(name))])
    columns = {name: found[path] for name, path in paths.items()}
    if "timestamp" in wanted.required and len(chunk):
        columns = spread(columns, paths)
    return dataclasses.replace(chunk, columns=columns)
