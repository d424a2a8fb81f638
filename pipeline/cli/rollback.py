"""`intentrec rollback`, and `intentrec resume`, which lifts its hold."""

import argparse

from intentrec.components.output.versions import resume, rollback
from intentrec.pipeline.cli.shared import DONE, folder_of


def rollback_command(options: argparse.Namespace) -> int:
    folder = folder_of(options)

    restored, serving = rollback(folder, options.version)
    print(
        f"Version {restored} serves"
        + ("." if serving == restored else f" again, as version {serving}.")
    )
    print("Publishing is held until `intentrec resume`.")
    return DONE


def resume_command(options: argparse.Namespace) -> int:
    folder = folder_of(options)

    print("The next round can publish again." if resume(folder) else "Publishing was not held.")
    return DONE
