"""Importing this loads TensorFlow and TFX with their start-up messages thrown away."""

import importlib
import os

from intentrec.pipeline.cli.progress import redirected

with open(os.devnull, "w", encoding="utf-8") as _nowhere, redirected(_nowhere):
    for _name in (
        *("intentrec.pipeline.graph", "intentrec.pipeline.runners.local"),
        *("intentrec.pipeline.rounds", "intentrec.components.report.plots", "sklearn.cluster"),
    ):
        importlib.import_module(_name)
