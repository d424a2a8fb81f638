"""Copies an output folder's versions to a local folder, for a server that cannot read a bucket."""

import os

from intentrec.components.output.folder import ASSETS, OutputFolder
from intentrec.components.runtime import files
from intentrec.schemas.folder import VersionRecord


def mirror_versions(folder: OutputFolder, target: str) -> list[int]:
    """Gives `target` the whole versions of `folder`, and removes those of ours that it has lost.

    Args:
      folder: the output folder, which is only read.
      target: a local folder, to be TF Serving's model base path.

    Returns:
      The versions that were copied.
    """
    records, present = folder.version_records(), files.numbered_children(target)
    # The newest goes first, or the server would load each older one on the way.
    missing = sorted(records.keys() - set(present), reverse=True)
    # The server ignores a name that is not a number.
    staged = os.path.join(target, ".intentrec-staged")
    for version in missing:
        files.remove_tree(staged)
        # The record lists the files, so a version that is pruned meanwhile fails and stays staged.
        for path in {*records[version].files, files.record_path(ASSETS, VersionRecord)}:
            source = files.join(folder.version_path(version), path)
            files.copy_file(source, os.path.join(staged, path))
        os.rename(staged, os.path.join(target, str(version)))
    for version in set(present) - records.keys() if records else ():
        path = os.path.join(target, str(version))
        if files.find_record(os.path.join(path, ASSETS), VersionRecord):
            files.remove_tree(path)
    return missing
