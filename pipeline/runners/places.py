"""Checks that every machine of a round can reach the paths that it needs. It opens none of them."""

import posixpath
from pathlib import PurePosixPath

from apache_beam.io.filesystem import FileSystem
from apache_beam.io.filesystems import FileSystems

from intentrec.components.runtime import files
from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError


def check_work_folder(work: str) -> None:
    """Raises InputError unless the steps can share their working files in the folder `work`."""
    if not files.suits_tensorflow(work):
        raise InputError(
            f"the steps would share their files in {work}, which TensorFlow cannot open. "
            "Set cluster.work to a folder on a shared volume, or in gs://."
        )


def check_shared(config: Config, out: str) -> None:
    """Raises InputError unless each pod of a compiled pipeline would see the same files.

    Args:
      config: the settings, with paths as the pods see them.
      out: the output folder, likewise.
    """
    cluster = config.cluster
    paths = {"logs": config.logs, "items": config.items, "--out": out, "cluster.work": cluster.work}
    schemes = {system.scheme() for system in FileSystem.get_all_subclasses()}
    for name, path in paths.items():
        if path is None:
            continue
        if FileSystems.get_scheme(path) not in schemes:
            raise InputError(f"{name} is {path}, and Beam has no such file system")
        if not files.is_local(path):
            continue
        is_mounted = PurePosixPath(posixpath.normpath(path)).is_relative_to(cluster.mount)
        if not (cluster.volume and is_mounted):
            raise InputError(
                f"{name} is {path}, which is on no shared volume, so each pod would have its own. "
                f"Use a bucket, or set cluster.volume and use a path under {cluster.mount}."
            )
        if config.beam.runner == "DataflowRunner":
            raise InputError(
                f"{name} is {path}, but Dataflow's workers mount no volume. Use gs://."
            )
    check_work_folder(cluster.work or out)
