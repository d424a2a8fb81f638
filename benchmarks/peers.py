"""Installs the systems that we are measured beside, each in an environment of its own."""

import subprocess
import sys
from pathlib import Path


def install_peer(environment: Path, *arguments: str) -> Path:
    """Returns its Python. PyTorch and TFX do not agree on the versions of their dependencies."""
    python = environment / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *arguments], check=True)
    return python
