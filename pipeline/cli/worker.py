"""`intentrec worker`."""

import argparse
import sys

from intentrec.pipeline.cli.shared import folder_of
from intentrec.pipeline.runners.worker import serve_jobs


def worker_command(options: argparse.Namespace) -> int:
    folder = folder_of(options)

    print(f"Worker {options.index} is waiting for rounds on {options.out}.", file=sys.stderr)
    serve_jobs(folder, options.index)
