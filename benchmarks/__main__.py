"""python -m benchmarks DATA WORK [PART ...]

Each part adds to WORK/results.json, from which the tables and the plots are then drawn.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.accuracy.cases import make_split
from benchmarks.accuracy.diversity import run_diversity
from benchmarks.accuracy.new_items import run_new_items
from benchmarks.accuracy.placements import run_placements
from benchmarks.accuracy.retraining import run_growth, run_replay
from benchmarks.accuracy.sasrec import REQUIREMENTS, run_peer
from benchmarks.accuracy.tasks import TASKS
from benchmarks.accuracy.trees import TREE_REQUIREMENTS, run_trees
from benchmarks.learning.ceiling import run_ceiling
from benchmarks.learning.enjoyment import run_enjoyment
from benchmarks.learning.experiments import run_latents
from benchmarks.learning.feedback import run_kuairand, run_returns
from benchmarks.learning.intents import run_intents
from benchmarks.learning.off_policy import run_off_policy
from benchmarks.learning.tastes import run_tastes
from benchmarks.peers import install_peer
from benchmarks.plots import draw_diversity, draw_replay, draw_speed
from benchmarks.product import run_product
from benchmarks.protocol.run import run_protocol
from benchmarks.report import tables
from benchmarks.safety.soak import run_soak
from benchmarks.speed.catalogue import run_catalogue
from benchmarks.speed.formats import run_formats
from benchmarks.speed.ingest import run_ingest
from benchmarks.speed.memory import run_memory_speed
from benchmarks.speed.scale import run_scale
from benchmarks.speed.server import run_server
from benchmarks.speed.serving import run_serving

SEEDS = (0, 1, 2)
# The peer's loss and length for each task.
SPEED_TASKS = {
    "trivago": ("sampled_softmax", 20),
    "kuairand": ("softmax", 20),
    "beauty": ("sampled_softmax", 20),
}
PEER_TIME = 10  # Times ours.
ABLATION_TASKS = ("gowalla",)
ABLATIONS = (
    *(f"model.without=[{part}]" for part in ("repeats", "trends", "neighbours", "categories")),
    "model.intent=none",
    "model.encoder=gru",
)
MEMORY_MODELS = ("model.encoder=memory", "model.kind=ka_memnn")

type Results = Iterator[tuple[str, Any]]


def accuracy(data: Path, work: Path) -> Results:
    for name in TASKS:
        split = make_split(name, data, work)
        rules = {rule: split.score(rankings) for rule, rankings in split.rules().items()}
        yield name, {"rules": rules, "runs": [run_product(split, [f"seed={n}"]) for n in SEEDS]}


def speed(data: Path, work: Path) -> Results:
    python = install_peer(work / "peer", *REQUIREMENTS)
    for name, (loss, length) in SPEED_TASKS.items():
        split = make_split(name, data, work)
        ours = run_product(split, ["seed=0"])
        curve = run_peer(python, split, loss, length, PEER_TIME * ours["seconds"], checkpoints=5)
        yield name, {"ours": ours, "peer": curve, "loss": loss, "length": length}


def boosted(data: Path, work: Path) -> Results:
    python = install_peer(work / "trees", *TREE_REQUIREMENTS)
    for name in TASKS:
        yield name, run_trees(python, make_split(name, data, work))


def new_items(data: Path, work: Path) -> Results:
    yield "beauty", run_new_items(data, work / "new-items")


def diversity(data: Path, work: Path) -> Results:
    yield from run_diversity(data, work)


def placements(data: Path, work: Path) -> Results:
    yield from run_placements(data, work / "placements")


def server(data: Path, work: Path) -> Results:
    yield from run_server(work / "server")


def ablation(data: Path, work: Path) -> Results:
    for name in ABLATION_TASKS:
        split = make_split(name, data, work)
        # Two at a time, since only their accuracy is reported.
        with ThreadPoolExecutor(2) as pool:
            runs = [pool.submit(run_product, split, [setting]) for setting in ABLATIONS]
        yield name, {setting: run.result() for setting, run in zip(ABLATIONS, runs, strict=True)}


def memory_accuracy(data: Path, work: Path) -> Results:
    for name in TASKS:
        split = make_split(name, data, work)
        yield name, {setting: run_product(split, [setting]) for setting in MEMORY_MODELS}


def memory_speed(data: Path, work: Path) -> Results:
    yield from run_memory_speed(data, work / "memory")


def protocol(data: Path, work: Path) -> Results:
    yield from run_protocol(data, work / "protocol")


def ingest(data: Path, work: Path) -> Results:
    yield from run_ingest(data, work / "ingest").items()


def formats(data: Path, work: Path) -> Results:
    yield from run_formats(data, work / "formats")


def scale(data: Path, work: Path) -> Results:
    yield from run_scale(data, work / "scale")


def catalogue(data: Path, work: Path) -> Results:
    yield from run_catalogue(work / "catalogue").items()


def replay(data: Path, work: Path) -> Results:
    yield from run_replay(data, work / "replay")


def growth(data: Path, work: Path) -> Results:
    yield from run_growth(data, work / "growth")


def soak(data: Path, work: Path) -> Results:
    yield from run_soak(data, work / "soak")


def off_policy(data: Path, work: Path) -> Results:
    yield from run_off_policy(data, work / "off-policy")


def tastes(data: Path, work: Path) -> Results:
    yield from run_tastes(work / "tastes")


def feedback(data: Path, work: Path) -> Results:
    yield "kuairand", run_kuairand(data, work / "feedback")
    yield "returns", run_returns(data, work / "feedback")


def enjoyment(data: Path, work: Path) -> Results:
    yield "variants", run_enjoyment()


def ceiling(data: Path, work: Path) -> Results:
    yield from run_ceiling(work / "ceiling")


def latents(data: Path, work: Path) -> Results:
    yield from run_latents(data, work / "latents")


def intents(data: Path, work: Path) -> Results:
    yield from run_intents(data, work / "intents")


def serving(data: Path, work: Path) -> Results:
    yield from run_serving(work / "serving")


PARTS: dict[str, Callable[[Path, Path], Results]] = {
    part.__name__: part
    for part in (
        *(ingest, catalogue, accuracy, speed, ablation, replay, growth, soak),
        *(boosted, new_items, diversity, placements, server),
        *(tastes, feedback, enjoyment, off_policy, ceiling, intents, latents, serving),
        *(memory_accuracy, memory_speed, protocol, formats, scale),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public logs")
    parser.add_argument("work", type=Path, help="a folder for rounds and results")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    options = parser.parse_args()
    if not (options.data / "globo").is_dir():
        parser.error("DATA must be laid out as docs/benchmarks.md says")
    if not set(options.parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    data, work = options.data.resolve(), options.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    path = work / "results.json"
    results = json.loads(path.read_text()) if path.exists() else {}
    for part in options.parts or PARTS:
        results[part] = {}
        for name, result in PARTS[part](data, work):
            results[part][name] = result
            path.write_text(json.dumps(results, indent=1))
    print(tables(results))
    if "speed" in results:
        draw_speed(results["speed"], work / "speed.png")
    if "diversity" in results:
        draw_diversity(results["diversity"], work / "diversity.png")
    if "replay" in results:
        draw_replay(results["replay"], work / "replay.png")


if __name__ == "__main__":
    main()
