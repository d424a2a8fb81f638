"""Finds the files of a log."""

import glob
import os
import re

from apache_beam.io.filesystems import FileSystems

from intentrec.components.logs.formats.read import FORMATS, format_of
from intentrec.components.runtime import files
from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError


def find_log_files(config: Config, leave_out: tuple[str, ...] = ()) -> list[str]:
    """Lists the files of `config.logs`, except for paths that start with one of `leave_out`.

    The items table is left out too, since it may lie in the log's folder.
    """
    items = find_files(config.items, what="items table") if config.items else []
    return find_files(config.logs, (*leave_out, *items))


def find_files(source: str, leave_out: tuple[str, ...] = (), what: str = "log") -> list[str]:
    """Returns the sorted paths of the tables that `source` names.

    Args:
      source: a file, a folder or a glob.
      leave_out: prefixes of the paths to skip in a folder or a glob.
      what: what to call the source in an error message.
    """
    is_local = files.is_local(source)
    if is_local:
        source = os.path.abspath(source)
    if is_local and os.path.isfile(source):
        found = [source]
    else:
        is_glob = glob.has_magic(source) and not files.exists(source)
        # Names that start with _ or . are markers or unfinished output, so they are skipped, but
        # only below the folder that the user named.
        named = len(os.path.dirname(re.split(r"[*?[]", source)[0])) if is_glob else len(source)
        pattern = source if is_glob else glob.escape(source)
        itself, inside = FileSystems.match([pattern, files.join(pattern, "**")])
        # Spark names a folder like a file, as in events.parquet.
        matches = [inside] if inside.metadata_list and not is_glob else [itself, inside]
        found = [
            entry.path
            for match in matches
            for entry in match.metadata_list
            if not re.search(r"/[._]", entry.path[max(named - 1, 0) :])
            and not entry.path.startswith(leave_out)
        ]
    if not found:
        raise InputError(f"there is no {what} at {source}")
    logs = sorted({path for path in found if format_of(path)})
    packed = [
        path
        for path in found
        if re.search(r"(?i)\.(zip|zst|bz2|xz|lz4|snappy|xlsx?|orc|avro|deflate)$", path)
    ]
    if packed or not logs:
        endings = ", ".join(FORMATS)
        raise InputError(
            f"{(packed or found)[0]}: its name must end in one of {endings}, gzipped or not"
        )
    return logs
