"""Times one system. SavedModels go through the session loader, as they do in TF Serving."""

import itertools
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

type Search = Callable[[slice], Any]
RECALL, SECONDS, K = 0.95, 4, 100


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6


def saved_model(
    folder: Path, inputs: dict[str, Any], name: str = "serving_default"
) -> Callable[[], Search]:
    import tensorflow as tf

    rows = len(inputs["queries"])
    controls = {"k": K, "exclude_seen": True, "explore": 2, "seed": 0, "categories": [""]}
    controls["exclude_ids"] = list(map(str, range(100)))
    inputs = inputs | {name: np.array([value] * rows) for name, value in controls.items()}
    inputs = {
        n: v.astype("S").astype(object) if v.dtype.kind == "U" else v for n, v in inputs.items()
    }

    def load() -> Search:
        session = tf.compat.v1.Session(graph=tf.Graph())
        with session.graph.as_default():
            signature = tf.compat.v1.saved_model.loader.load(
                session, ["serve"], str(folder)
            ).signature_def[name]
        outputs = [output.name for output in signature.outputs.values()]
        feeds = {tensor.name: inputs[key] for key, tensor in signature.inputs.items()}
        return lambda rows: session.run(
            outputs, {key: values[rows] for key, values in feeds.items()}
        )

    return load


def scann_index(work: Path, queries: np.ndarray) -> Callable[[], Search]:
    """A tree with quantised scores, searched and rescored as little as reaches RECALL."""
    from scann import scann_ops_pybind as scann

    with np.load(work / "vectors.npz") as saved:
        vectors, best = saved["vectors"], saved["best"]
    leaves = int(2 * len(vectors) ** 0.5)
    builder = scann.builder(vectors, K, "dot_product").tree(leaves, 1, 250_000)
    built = builder.score_ah(2, anisotropic_quantization_threshold=0.2).reorder(4 * K).build()
    probed = np.unique(np.geomspace(1, leaves / 8, 16).astype(int)).tolist()
    for rescored, probes in itertools.product((4 * K, 10 * K, 30 * K), probed):
        effort = {"leaves_to_search": probes, "pre_reorder_num_neighbors": rescored}
        found = built.search_batched(queries, **effort)[0]
        recall = np.mean([np.isin(a, b).mean() for a, b in zip(best, found, strict=True)])
        if recall >= RECALL:
            break
    figures["recall"] = recall
    (work / "ScaNN").mkdir(exist_ok=True)
    built.serialize(str(work / "ScaNN"))

    def load() -> Search:
        searcher = scann.load_searcher(str(work / "ScaNN"))
        return lambda rows: searcher.search_batched(queries[rows], **effort)

    return load


def latencies(search: Search, batch: int, requests: int) -> np.ndarray:
    times, deadline = list[float](), time.perf_counter() + SECONDS
    while time.perf_counter() < deadline and len(times) < 4 * requests:
        start, started = len(times) * batch % requests, time.perf_counter()
        search(slice(start, start + batch))
        times.append(time.perf_counter() - started)
    return np.array(times)


figures: dict[str, float] = {}
work, system = Path(sys.argv[1]), sys.argv[2]
inputs = dict(np.load(work / "inputs.npz"))
queries = inputs["queries"]
load = (
    scann_index(work, queries)
    if system == "ScaNN"
    else saved_model(work / system, inputs, *sys.argv[3:])
)
before, started = resident_mb(), time.perf_counter()
search = load()
search(slice(0, 1))  # The first request optimises the graph, so it counts as loading.
figures |= {"load_seconds": time.perf_counter() - started, "megabytes": resident_mb() - before}
single, batched = (latencies(search, batch, len(queries)) for batch in (1, 64))
figures |= {f"p{rank}_ms": 1000 * np.percentile(single, rank) for rank in (50, 99)}
print(
    json.dumps(figures | {"per_second_1": 1 / single.mean(), "per_second_64": 64 / batched.mean()})
)
