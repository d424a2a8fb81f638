"""Reads and writes through Beam's file systems, so that a bucket works where a folder does."""

import glob
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

import pyarrow as pa
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions

from intentrec.components.runtime.s3 import mend_client
from intentrec.schemas.records import Record

# Some of Beam's file systems cannot open a file until they have options.
FileSystems.set_options(PipelineOptions([]))
mend_client()
join = FileSystems.join


def exists(path: str) -> bool:
    """Whether `path` is a file, or a folder on a disk. A bucket has no folders."""
    return not is_whole_bucket(path) and FileSystems.exists(path)


def is_whole_bucket(path: str) -> bool:
    """Whether `path` is a URL with no key, such as s3://logs, which Beam refuses to look up."""
    return re.fullmatch(r"\w+://[^/]+/?", path) is not None


def suits_tensorflow(path: str) -> bool:
    """Whether TensorFlow can open `path`. It knows fewer file systems than Beam does."""
    return FileSystems.get_scheme(path) in (None, "file", "gs")


def open_file(path: str) -> IO[bytes]:
    return FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)


def create_file(path: str) -> IO[bytes]:
    return FileSystems.create(path, compression_type=CompressionTypes.UNCOMPRESSED)


def remove_tree(folder: str) -> None:
    if not is_local(folder):  # The closing slash stands for every object under it, markers too.
        FileSystems.delete([join(folder, "")])
    elif exists(folder):
        shutil.rmtree(folder)


def remove_file(path: str) -> None:
    if is_local(path):  # Beam would take the path for a glob, which could match other files.
        Path(path).unlink(missing_ok=True)
    elif exists(path):
        FileSystems.delete([path])


def remove_files(folder: str, paths: Iterable[str]) -> None:
    """Removes `paths` under `folder` in their order, and then the folders that are empty."""
    for path in paths:
        remove_file(join(folder, path))
    if is_local(folder):
        for inner, _, _ in os.walk(folder, topdown=False):
            if not os.listdir(inner):
                os.rmdir(inner)
    elif not list_files(folder):  # TF Serving would take a marker that was left for a version.
        remove_tree(folder)


def is_local(path: str) -> bool:
    return FileSystems.get_scheme(path) is None


def absolute(path: str | os.PathLike[str]) -> str:
    return os.path.abspath(path) if is_local(str(path)) else str(path).rstrip("/")


def stamp(path: str) -> str:
    """Returns text that changes whenever the file at `path` is written."""
    if is_local(path):
        # ctime is included because a program can restore mtime, but not ctime.
        status = os.stat(path)
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    found = FileSystems.get_filesystem(path).metadata(path)
    return f"{found.size_in_bytes} {found.last_updated_in_seconds}"


def file_sizes(folder: str) -> dict[str, int]:
    """Returns the size in bytes of every file under `folder`, by its relative path."""
    if is_local(folder):  # Beam's listing fails if a file is deleted while it runs.
        sizes = {}
        for inner, _, names in os.walk(folder):
            for path in (os.path.join(inner, name) for name in names):
                with suppress(FileNotFoundError):
                    sizes[os.path.relpath(path, folder)] = os.path.getsize(path)
        return sizes
    [match] = FileSystems.match([join(glob.escape(folder), "**")])
    prefix = len(join(folder, ""))
    # An object whose name ends in a slash only marks a folder. TensorFlow and consoles write them.
    entries = (entry for entry in match.metadata_list if not entry.path.endswith("/"))
    return {entry.path[prefix:]: entry.size_in_bytes for entry in entries}


def list_files(folder: str) -> list[str]:
    return sorted(file_sizes(folder))


def children(folder: str, pattern: str) -> list[str]:
    """Lists the names in `folder` that match the regular expression `pattern`."""
    names = {path.partition("/")[0] for path in list_files(folder)}
    return sorted(name for name in names if re.fullmatch(pattern, name))


def numbered_children(folder: str) -> list[int]:
    return sorted(map(int, children(folder, "0|[1-9][0-9]*")))


def copy_tree(source: str, target: str) -> None:
    for path in list_files(source):
        copy_file(join(source, path), join(target, path))


def copy_file(source: str, target: str) -> None:
    with open_file(source) as file, create_file(target) as copy:
        shutil.copyfileobj(file, copy)
    sync(target)


def sync(path: str) -> None:
    """Flushes `path` to disk, so that a power cut after a rename cannot lose its contents."""
    if is_local(path):
        with open(path, "rb") as file:
            os.fsync(file.fileno())


def move_tree(source: str, target: str, first: str, last: str) -> None:
    """Moves the folder `source` to `target`, which on a disk is one atomic rename.

    In a bucket the files appear one by one, starting with the relative path `first` and ending with
    `last`.
    """
    if is_local(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.rename(source, target)
        return
    for path in sorted(list_files(source), key=lambda path: (path != first, path == last)):
        FileSystems.rename([join(source, path)], [join(target, path)])


def read_bytes(path: str) -> bytes:
    with open_file(path) as file:
        return file.read()


def find_text(path: str) -> str | None:
    """Returns the text at `path`, or None if it is missing or is deleted while being read."""
    try:
        return read_bytes(path).decode() if exists(path) else None
    except Exception:  # Each file system raises its own kind of error for a missing file.
        if exists(path):
            raise
        return None


def write_bytes(path: str, content: bytes) -> None:
    with create_file(path) as file:
        file.write(content)


def write_text(path: str, text: str) -> None:
    write_bytes(path, text.encode())


def replace_bytes(path: str, content: bytes) -> None:
    """Writes `content` to `path` so that a reader sees either the whole old file or the new one.

    Only one process may write to a path at a time.
    """
    if not is_local(path):  # An object appears only when it is whole.
        write_bytes(path, content)
        return
    folder, name = os.path.split(path)
    staged = join(folder, f".{name}.staged")
    write_bytes(staged, content)
    sync(staged)
    os.replace(staged, path)


def replace_text(path: str, text: str) -> None:
    replace_bytes(path, text.encode())


def read_table(path: str, first: int = 0) -> pa.Table:
    """Reads a table from `write_table`: its `first` few columns, or by default all of them."""
    options = pa.ipc.IpcReadOptions(included_fields=list(range(first)))
    return pa.ipc.open_stream(read_bytes(path), options=options).read_all()


def write_table(path: str, table: pa.Table) -> None:
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with create_file(path) as file, pa.ipc.new_stream(file, table.schema, options=options) as out:
        out.write_table(table)


def read_record[R: Record](folder: str, kind: type[R]) -> R:
    return kind.model_validate_json(read_bytes(record_path(folder, kind)))


def find_record[R: Record](folder: str, kind: type[R]) -> R | None:
    """Reads the record of type `kind` from `folder`, or returns None if there is none."""
    text = find_text(record_path(folder, kind))
    return None if text is None else kind.model_validate_json(text)


def record_path(folder: str, kind: type[Record]) -> str:
    return join(folder, kind.FILE)


def write_record(folder: str, record: Record) -> None:
    replace_text(record_path(folder, type(record)), record.model_dump_json())
