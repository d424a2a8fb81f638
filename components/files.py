"""Reads and writes through Beam's file systems, so that a bucket works where a folder does."""

import glob
import os
import re
import shutil
from collections.abc import Callable, Iterable
from typing import IO, TypeVar

import pyarrow as pa
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems
from pydantic import BaseModel

Record = TypeVar("Record", bound=BaseModel)

join = FileSystems.join
exists = FileSystems.exists


def open_file(path: str) -> IO[bytes]:
    return FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)


def create_file(path: str) -> IO[bytes]:
    return FileSystems.create(path, compression_type=CompressionTypes.UNCOMPRESSED)


def remove_tree(folder: str) -> None:
    if exists(folder):
        _remove(join(folder, ""), shutil.rmtree)


def remove_file(path: str) -> None:
    if exists(path):
        _remove(path, os.remove)


def _remove(path: str, remove_local: Callable[[str], None]) -> None:
    if is_local(path):  # Beam would take the path for a glob, which could match other files.
        remove_local(path)
    else:
        FileSystems.delete([path])


def remove_files(folder: str, paths: Iterable[str]) -> None:
    """Removes `paths` under `folder` in their order, and then the folders that are empty."""
    for path in paths:
        remove_file(join(folder, path))
    if is_local(folder):
        for inner, _, _ in os.walk(folder, topdown=False):
            if not os.listdir(inner):
                os.rmdir(inner)


def is_local(path: str) -> bool:
    return FileSystems.get_scheme(path) is None


def stamp(path: str) -> str:
    """Changes whenever the file is written."""
    if is_local(path):
        status = os.stat(path)  # A tool can put the time of modification back, but not ctime.
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    found = FileSystems.get_filesystem(path).metadata(path)
    return f"{found.size_in_bytes} {found.last_updated_in_seconds}"


def file_sizes(folder: str) -> dict[str, int]:
    """Of every file at any depth, by its path relative to `folder`."""
    [match] = FileSystems.match([join(glob.escape(folder), "**")])
    prefix = len(join(folder, ""))
    return {entry.path[prefix:]: entry.size_in_bytes for entry in match.metadata_list}


def list_files(folder: str) -> list[str]:
    return sorted(file_sizes(folder))


def children(folder: str, pattern: str) -> list[str]:
    """The names in `folder` that match a regular expression."""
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
    """Or a power cut could keep a later rename and lose the bytes."""
    if is_local(path):
        with open(path, "rb") as file:
            os.fsync(file.fileno())


def rename(source: str, target: str) -> None:
    parent = FileSystems.split(target)[0]
    if not exists(parent):
        FileSystems.mkdirs(parent)
    FileSystems.rename([source], [target])


def read_bytes(path: str) -> bytes:
    with open_file(path) as file:
        return file.read()


def find_text(path: str) -> str | None:
    return read_bytes(path).decode() if exists(path) else None


def write_text(path: str, text: str) -> None:
    with create_file(path) as file:
        file.write(text.encode())


def replace_text(path: str, text: str) -> None:
    """A reader sees the old text or the new, and never a part. Writers must take turns."""
    folder, name = FileSystems.split(path)
    staged = join(folder, f".{name}.staged")
    write_text(staged, text)
    sync(staged)
    rename(staged, path)


def read_table(path: str) -> pa.Table:
    return pa.ipc.open_stream(read_bytes(path)).read_all()


def write_table(path: str, table: pa.Table) -> None:
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with create_file(path) as file, pa.ipc.new_stream(file, table.schema, options=options) as out:
        out.write_table(table)


def read_record(folder: str, kind: type[Record]) -> Record:
    return kind.model_validate_json(read_bytes(record_path(folder, kind)))


def find_record(folder: str, kind: type[Record]) -> Record | None:
    return read_record(folder, kind) if exists(record_path(folder, kind)) else None


def record_path(folder: str, kind: type[BaseModel]) -> str:
    return join(folder, f"{kind.__name__}.json")


def write_record(folder: str, record: BaseModel) -> None:
    replace_text(record_path(folder, type(record)), record.model_dump_json())
