"""`intentrec mirror`."""

import argparse

from intentrec.components.output.mirror import mirror_versions
from intentrec.components.runtime import files
from intentrec.pipeline.cli.shared import DONE, folder_of
from intentrec.schemas.errors import InputError


def mirror_command(options: argparse.Namespace) -> int:
    if not files.is_local(options.target):
        raise InputError(f"FOLDER must be on this machine, not {options.target}")
    folder = folder_of(options)
    folder.require_rounds()
    for version in mirror_versions(folder, options.target):
        print(f"Copied version {version}.")
    return DONE
