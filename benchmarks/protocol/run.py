"""Scores every model on each log. Baselines are tuned on the first seed's validation cases."""

import itertools
import json
import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.peers import install_peer
from benchmarks.protocol.fit import fit_and_score
from benchmarks.protocol.logs import LOGS, read_sessions, write_sessions
from benchmarks.protocol.ours import Ours
from benchmarks.protocol.selection import largest_weights
from benchmarks.protocol.sessions import Sessions
from intentrec.schemas.config import ModelConfig

SEEDS = (0, 1, 2)
BASELINES = ("BPR", "FPMC", "FOSSIL", "HRM", "SHAN")
GRID = tuple(itertools.product((0.005, 0.025), (0.0003, 0.003, 0.03)))  # Adam's rate, and L2.
# Our models are not tuned for each log. Each is the product's default but for these settings.
VARIANTS: dict[str, dict[str, Any]] = {
    "KA-MemNN as published": {
        "loss": "pairwise",
        "readout": "last_hop",
        "dropout": 0,
        "without": ["categories", "trends", "repeats"],
    },
    "KA-MemNN": {},
    "S-MemNN": {"ablation": "s"},
    "average pooling": {"pooling": "average"},
}
_RATE, _PATIENCE = 0.015, 3


def run_protocol(data: Path, work: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields a log's name and its results so far, after each model.

    Args:
      data: the folder of public logs.
      work: a folder for the sessions and for RecBole's environment.
    """
    work.mkdir(parents=True, exist_ok=True)
    python = install_peer(work / "recbole", "torch==2.13.0", "recbole==1.2.1")
    with subprocess.Popen(
        [python, "-m", "protocol.baselines"],
        cwd=Path(__file__).parents[1],
        # Or PyTorch spends most of a step on mapping memory.
        env=os.environ | {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TOP_PAD_": str(2**28)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as peer:
        for name in LOGS:
            paths, log = [work / f"{name}-{seed}.npz" for seed in SEEDS], read_sessions(name, data)
            for seed, path in zip(SEEDS, paths, strict=True):
                write_sessions(log, seed, path)
            results: dict[str, Any] = {}
            for model in BASELINES:
                tried = {point: _run_baseline(model, paths[0], point, 0, peer) for point in GRID}
                best = max(GRID, key=lambda point: tried[point]["validation"])
                others = [_run_baseline(model, paths[seed], best, seed, peer) for seed in SEEDS[1:]]
                results[model] = {"settings": best, "runs": [tried[best], *others]}
                yield name, results
            for model in VARIANTS:
                results[model] = {"runs": [run_variant(model, paths[seed], seed) for seed in SEEDS]}
                yield name, results


def run_variant(name: str, path: Path, seed: int) -> dict[str, float]:
    """Trains one of our models, and returns its measures and how selective its attention is.

    Args:
      name: a key of `VARIANTS`.
      path: a file that `write_sessions` wrote.
      seed: the seed of the training.
    """
    sessions = Sessions.load(path)
    model = Ours(sessions, ModelConfig(kind="ka_memnn", **VARIANTS[name]), _RATE, seed)
    measures = fit_and_score(model, sessions, seed, _PATIENCE)
    attention = model.attention(sessions.test)
    return measures | (largest_weights(attention) if attention else {})


def _run_baseline(
    model: str, path: Path, point: Sequence[float], seed: int, peer: Any
) -> dict[str, float]:
    print(json.dumps([model, str(path), *point, seed]), file=peer.stdin, flush=True)
    return json.loads(peer.stdout.readline())
