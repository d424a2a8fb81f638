"""Reads and writes through Beam's file systems, so that a bucket works where a folder does."""

import glob
import shutil
import uuid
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
        FileSystems.delete([join(folder, "")])


def list_files(folder: str) -> list[str]:
    """The path of every file at any depth, relative to `folder`, in order."""
    [match] = FileSystems.match([join(glob.escape(folder), "**")])
    return sorted(entry.path[len(join(folder, "")) :] for entry in match.metadata_list)


def numbered_children(folder: str) -> list[int]:
    names = {path.partition("/")[0] for path in list_files(folder)}
    return sorted(int(name) for name in names if name.isascii() and name.isdigit())


def copy_tree(source: str, target: str) -> None:
    for path in list_files(source):
        with open_file(join(source, path)) as file, create_file(join(target, path)) as copy:
            shutil.copyfileobj(file, copy)


def rename(source: str, target: str) -> None:
    parent = FileSystems.split(target)[0]
    if not exists(parent):
        FileSystems.mkdirs(parent)
    FileSystems.rename([source], [target])


def read_bytes(path: str) -> bytes:
    with open_file(path) as file:
        return file.read()


def write_text(path: str, text: str) -> None:
    with create_file(path) as file:
        file.write(text.encode())


def replace_text(path: str, text: str) -> None:
    """A reader sees the old text or the new, and never a part of either."""
    folder, name = FileSystems.split(path)
    staged = join(folder, f".{name}.{uuid.uuid4().hex}")
    write_text(staged, text)
    rename(staged, path)


def read_table(path: str) -> pa.Table:
    return pa.ipc.open_stream(read_bytes(path)).read_all()


def write_table(path: str, table: pa.Table) -> None:
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with create_file(path) as file, pa.ipc.new_stream(file, table.schema, options=options) as out:
        out.write_table(table)


def read_record(folder: str, kind: type[Record]) -> Record:
    return kind.model_validate_json(read_bytes(join(folder, f"{kind.__name__}.json")))


def write_record(folder: str, record: BaseModel) -> None:
    write_text(join(folder, f"{type(record).__name__}.json"), record.model_dump_json())
