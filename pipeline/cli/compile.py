"""`intentrec compile`."""

import argparse
import os

from intentrec.pipeline.cli.progress import quiet_progress
from intentrec.pipeline.cli.shared import DONE
from intentrec.schemas.config import load_config


def compile_command(options: argparse.Namespace) -> int:
    config = load_config(options.source, options.set, is_here=False)
    with open(os.devnull, "w", encoding="utf-8") as log, quiet_progress(log):
        from intentrec.pipeline.runners.kubeflow import compile_pipeline

        compile_pipeline(config, options.out, options.image, options.file, options.vertex)
    needs = "" if options.vertex else " It needs Kubeflow Pipelines 2.5 or later."
    print(f"Wrote {options.file}. Its run parameters are logs, out and cold.{needs}")
    return DONE
