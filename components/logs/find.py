"""Finds the files of a log."""

import glob
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from apache_beam.io.filesystem import FileSystem
from apache_beam.io.filesystems import FileSystems

from intentrec.components.logs.lakehouse import live_files
from intentrec.components.runtime import files
from intentrec.schemas.config import Config, DataConfig
from intentrec.schemas.errors import InputError

SERVED = "intentrec-served"  # `intentrec serve` writes into the log's subfolder of this name.
# A table's ending may be followed by a rotation's number or date, and by a compression's ending.
# Hive's, Hadoop's and ExampleGen's parts have none.
_TABLE = re.compile(
    r"(\.(csv|tsv|jsonl?|ndjson|parquet|parq|pq|tfrecord)|_tfrecord-\d+-of-\d+"
    r"|/part-[\w-]+(\.c\d+)?|/\d{6,}(_\w+)?)([.-]\d[\d-]*)?(\.(gz|bz2|xz|zst|lz4|zip))?$",
    re.IGNORECASE,
)
_UNREADABLE = re.compile(r"\.(snappy|xlsx?|orc|avro|deflate|7z|rar|tar(\.\w+)?|tgz)$", re.I)
_NO_DATA = re.compile(
    r"/(readme|licen[cs]e)[^/]*$|\.(md|ya?ml|crc|py|html?|pdf)$|/intentrec\.log$", re.I
)


class Found(NamedTuple):
    """The `paths` of the tables at a source, and the files there that are `skipped`."""

    paths: list[str]
    skipped: list[str]


def find_log_files(config: Config, leave_out: tuple[str, ...] = ()) -> Found:
    """Lists the files of `config.logs`, except for paths that start with one of `leave_out`.

    The items table is left out too, since it may lie in the log's folder.
    """
    items = find_files(config.items, what="items table").paths if config.items else []
    return find_files(config.logs, (*leave_out, *items))


def find_files(source: str, leave_out: tuple[str, ...] = (), what: str = "log") -> Found:
    """Lists the tables that `source` names.

    Args:
      source: a file, a folder or a glob.
      leave_out: prefixes of the paths to skip in a folder or a glob.
      what: what to call the source in an error message.
    """
    source = files.absolute(source)
    if files.is_local(source) and os.path.isfile(source):
        found = [source]
    else:
        found = live_files([path for path in _listed(source) if not path.startswith(leave_out)])
    if not found:
        raise InputError(f"there is no {what} at {source}")
    for path in filter(_UNREADABLE.search, found):
        raise InputError(f"{path} is in a format that is not read. Save it as CSV or Parquet.")
    # Files with other endings are tables only where nothing else could be.
    others = [path for path in found if not _TABLE.search(path) and not _NO_DATA.search(path)]
    served, tables = (
        list(filter(is_served, found)),
        [p for p in found if _TABLE.search(p) and not is_served(p)],
    )
    tables = tables or [path for path in others if not path.lower().endswith(".log")] or others
    tables = tables or ([] if served else found)
    return Found(served + tables, sorted(set(others) - set(tables)))


def is_served(path: str) -> bool:
    """Whether `intentrec serve` wrote the file at `path`."""
    return bool(re.search(rf"/{SERVED}/[^/]*\.parquet$", path))


def reading_of(path: str, config: Config) -> Config:
    """The settings to read `path` with. Those for the team's own files do not apply to ours."""
    if not is_served(path):
        return config
    data = DataConfig(
        context=config.context, numeric_context=config.data.numeric_context, keep_point_zero=True
    )
    return Config(logs=config.logs, data=data)


def would_read(source: str, folder: str) -> bool:
    """Whether the log `source` would include Parquet files in the local `folder`."""
    source, path = files.absolute(source), os.path.join(folder, "0.parquet")
    if not glob.has_magic(source) or os.path.exists(source):
        source, path = os.path.realpath(source), os.path.realpath(path)
    return bool(files.is_local(source) and _listed(source, [path]) and live_files([path]) == [path])


def _listed(source: str, among: list[str] | None = None) -> list[str]:
    is_glob = glob.has_magic(source) and not files.exists(source)
    root = os.path.dirname(re.split(r"[*?[]", source)[0]) if is_glob else source
    pattern = source if is_glob else glob.escape(source)
    patterns = [pattern, files.join(pattern, "**")]
    if files.is_local(source):  # Beam's listing does not follow links.
        one, other = (re.compile(FileSystem.translate_pattern(own)) for own in patterns)
        paths = [
            path for path in among or _walk(root, set()) if one.match(path) or other.match(path)
        ]
    elif files.is_whole_bucket(source):
        paths = [files.join(source, path) for path in files.list_files(source)]
    else:
        itself, inside = (
            [entry.path for entry in m.metadata_list if not entry.path.endswith("/")]
            for m in FileSystems.match(patterns)
        )
        # Spark names a folder like a file, as in events.parquet.
        paths = inside if inside and not is_glob else itself + inside
    # Names that start with _ or . are markers or unfinished output, so they are skipped, but only
    # below the folder that the user named.
    return sorted({path for path in paths if not re.search(r"/[._]|/$", path[len(root) - 1 :])})


def _walk(folder: str, visited: set[str]) -> Iterator[str]:
    """Follows links to folders, but enters each folder once."""
    if not os.path.isdir(folder) or (real := os.path.realpath(folder)) in visited:
        return
    visited.add(real)
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: (entry.is_symlink(), entry.name))
    except PermissionError:
        raise InputError(f"the folder {folder} cannot be read") from None
    for entry in (
        entry for entry in entries if entry.name[0] not in "._" and entry.name != "lost+found"
    ):
        yield from _walk(entry.path, visited) if entry.is_dir() else [entry.path]
