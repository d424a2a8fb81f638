"""Tables whose folders hold dead files beside the live ones: Delta, Iceberg and Hudi."""

import os
import tempfile
from urllib.parse import unquote

from intentrec.components.logs.columns import partitions
from intentrec.components.runtime import files
from intentrec.schemas.errors import InputError

_DELTA_LOG = "_delta_log"
# These reader features leave the data files as plain Parquet, or are checked one by one.
_HONOURED = {
    *("timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "typeWidening"),
    *("deletionVectors", "columnMapping"),
}


def live_files(paths: list[str]) -> list[str]:
    """Returns `paths` without those that a Delta table has dropped.

    Raises:
      InputError: if they belong to a table whose live rows cannot be told.
    """
    parents = {os.path.dirname(path) for path in paths if path.lower().endswith(".parquet")}
    for folder in sorted({root for parent in parents for root in _roots(parent)}):
        inside = files.join(folder, "")
        if _holds(folder, _DELTA_LOG, r"\d+\..*"):
            live, listed = _delta_files(folder), set(paths)
            for path in (path for path in live - listed if not files.exists(path)):
                raise InputError(f"the Delta table {folder} lacks its file {path}")
            paths = [path for path in paths if path in live or not path.startswith(inside)]
        elif _holds(folder, "metadata", r".*\.metadata\.json(\.gz)?"):
            raise _not_read(folder, "is an Iceberg table")
        elif _holds(folder, ".hoodie", "hoodie.properties"):
            raise _not_read(folder, "is a Hudi table")
    return paths


def _roots(folder: str) -> list[str]:
    """Where the table that holds `folder` could begin: above its partitions and Iceberg's data."""
    name, parent = os.path.basename(folder), os.path.dirname(folder)
    is_inner = (
        "=" in name or name in ("data", "intentrec-served") or (len(name) <= 4 and name.isalnum())
    )
    return [folder, *(_roots(parent) if is_inner and not parent.endswith(":") else [])]


def _holds(folder: str, child: str, pattern: str) -> bool:
    return bool(files.children(files.join(folder, child), pattern))


def _not_read(folder: str, why: str) -> InputError:
    return InputError(f"{folder} {why}, which is not read. Export its live rows as Parquet.")


def _delta_files(folder: str) -> set[str]:
    import pyarrow as pa
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    with tempfile.TemporaryDirectory() as copy:
        if not files.is_local(folder):  # Only Beam's file systems have the user's credentials.
            files.copy_tree(files.join(folder, _DELTA_LOG), files.join(copy, _DELTA_LOG))
        try:
            table = DeltaTable(folder if files.is_local(folder) else copy)
            features, settings = table.protocol().reader_features or [], table.metadata()
            unread = set(features) - _HONOURED
            if settings.configuration.get("delta.columnMapping.mode", "none") != "none":
                unread.add("columnMapping")
            if (
                not unread
                and "deletionVectors" in features
                and len(table.deletion_vectors().read_all())
            ):
                unread.add("deletionVectors")
            if unread:
                raise _not_read(folder, f"is a Delta table with {' and '.join(sorted(unread))}")
            paths = list(map(unquote, pa.table(table.get_add_actions())["path"].to_pylist()))
        except (DeltaError, OSError) as error:
            raise InputError(f"the Delta table {folder} cannot be read: {error}") from None
    for path in paths:
        if "://" in path or not set(settings.partition_columns) <= partitions(path).keys():
            raise _not_read(folder, "is a Delta table with files outside its partitions' folders")
    return {files.join(folder, path) for path in paths}
