"""`intentrec compile`, `worker` and `mirror`, which take rounds and models to other machines."""

import argparse
import os
import sys

from intentrec.pipeline.cli.progress import quiet_progress
from intentrec.pipeline.cli.shared import DONE, folder_of
from intentrec.schemas.config import load_config
from intentrec.schemas.errors import InputError


def compile_command(options: argparse.Namespace) -> int:
    config = load_config(options.source, options.set, is_here=False)
    with open(os.devnull, "w", encoding="utf-8") as log, quiet_progress(log):
        from intentrec.pipeline.runners.kubeflow import compile_pipeline

        compile_pipeline(config, options.out, options.image, options.file, options.vertex)
    needs = "" if options.vertex else " It needs Kubeflow Pipelines 2.5 or later."
    print(f"Wrote {options.file}. Its run parameters are logs, out and cold.{needs}")
    return DONE


def worker_command(options: argparse.Namespace) -> int:
    from intentrec.pipeline.runners.worker import serve_jobs

    folder = folder_of(options)
    print(f"Worker {options.index} is waiting for rounds on {options.out}.", file=sys.stderr)
    serve_jobs(folder, options.index)


def mirror_command(options: argparse.Namespace) -> int:
    from intentrec.components.output.mirror import mirror_versions
    from intentrec.components.runtime import files

    if not files.is_local(options.target):
        raise InputError(f"FOLDER must be on this machine, not {options.target}")
    folder = folder_of(options)
    folder.require_rounds()
    for version in mirror_versions(folder, options.target):
        print(f"Copied version {version}.")
    return DONE
