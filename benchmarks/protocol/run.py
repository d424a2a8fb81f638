"""Tunes every model alike on the first seed's validation cases, then scores it on three seeds."""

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
from benchmarks.protocol.sessions import Sessions
from intentrec.schemas.config import ModelConfig

SEEDS = (0, 1, 2)
GRID = tuple(itertools.product((0.005, 0.025), (0.0003, 0.01)))  # Adam's rate, and the L2 weight.
BASELINES = ("BPR", "FPMC", "FOSSIL", "HRM", "SHAN")
PAPER, BLEND = "KA-MemNN", "softmax loss and blend"
_WEIGHT_L2 = 0.0001
_AS_PUBLISHED: dict[str, Any] = {"loss": "pairwise", "readout": "last_hop", "dropout": 0}
# These take the rate and the weight that were best for PAPER.
VARIANTS: dict[str, dict[str, Any]] = {
    **{f"{name.upper()}-MemNN": {"ablation": name} for name in ("gc", "nc", "l", "s", "ls")},
    **{f"{name} pooling": {"pooling": name} for name in ("average", "max")},
    **{f"K = {width}": {"width": width} for width in (16, 32)},
    "softmax loss": {"loss": "softmax"},
}


def run_protocol(data: Path, work: Path) -> Iterator[tuple[str, dict[str, Any]]]:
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
            for model in (PAPER, BLEND, *BASELINES, *VARIANTS):
                grid = [results[PAPER]["settings"]] if model in VARIANTS else GRID
                tried = {point: _run(model, paths[0], point, 0, peer) for point in grid}
                best = max(grid, key=lambda point: tried[point]["validation"])
                others = [_run(model, paths[seed], best, seed, peer) for seed in SEEDS[1:]]
                results[model] = {"settings": best, "runs": [tried[best], *others]}
                yield name, results


def _run(model: str, path: Path, point: Sequence[float], seed: int, peer: Any) -> dict[str, float]:
    rate, l2 = point
    if model in BASELINES:
        print(json.dumps([model, str(path), rate, l2, seed]), file=peer.stdin, flush=True)
        return json.loads(peer.stdout.readline())
    changed = {} if model == BLEND else _AS_PUBLISHED | VARIANTS.get(model, {})
    settings, sessions = (
        ModelConfig(kind="ka_memnn", embedding_l2=l2, weight_l2=_WEIGHT_L2, **changed),
        Sessions.load(path),
    )
    return fit_and_score(Ours(sessions, settings, rate, seed), sessions, seed, 3)
