"""Rounds across processes. They take too long for `make test`: see `make test-cluster`."""

import os
import sys
from pathlib import Path

import pytest


@pytest.fixture
def environment(tmp_path):
    """For a process that finds `intentrec` as a pod would, and knows the stand-in buckets."""
    (tmp_path / "sitecustomize.py").write_text("import tests.bucket")
    return os.environ | {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join([str(tmp_path), str(Path(__file__).parents[2])]),
    }
