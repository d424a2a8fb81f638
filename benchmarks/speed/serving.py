"""Whole requests beside TFRS's BruteForce and ScaNN, on the same trained embeddings."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
import tensorflow_recommenders as tfrs

from benchmarks.peers import install_peer
from benchmarks.product import catalog_in, training_on
from benchmarks.speed.ingest import time_data_steps
from intentrec.components.examples.cases import read_cases
from intentrec.components.serving.exported import Export
from intentrec.models.serving.recommender import Recommender
from intentrec.schemas.config import Config, ServingConfig

SIZES = (10_000, 100_000, 1_000_000)
K, REQUESTS, WIDTH = 100, 512, 50
_EVENTS_PER_USER, _ITEMS_PER_TOPIC, _TOPICS_PER_CATEGORY = 20, 200, 10


def made_up_log(items: int) -> pd.DataFrame:
    """Each user mixes two topics. Every item is chosen once, and popular ones far more often."""
    random, topics = np.random.default_rng(0), items // _ITEMS_PER_TOPIC
    everything = random.permuted(np.arange(items).reshape(topics, -1), axis=1).ravel()
    users = max(items * 3 // 2, 400_000) // _EVENTS_PER_USER
    own = (topics * random.random((users, 2)) ** 2).astype(int)
    topic = np.take_along_axis(own, random.integers(2, size=(users, _EVENTS_PER_USER)), 1)
    liked = topic * _ITEMS_PER_TOPIC + (_ITEMS_PER_TOPIC * random.random(topic.shape) ** 3).astype(
        int
    )
    item = np.append(everything, liked)
    user = np.arange(len(item)) // _EVENTS_PER_USER
    # Those who see to it that every item is chosen come well before the cutoff.
    day = random.random(user[-1] + 1)[user] * np.where(np.arange(len(item)) < items, 20, 30)
    time = 1_700_000_000_000 + day * 86_400_000 + np.arange(len(item)) % _EVENTS_PER_USER * 60_000
    category = item // (_ITEMS_PER_TOPIC * _TOPICS_PER_CATEGORY)
    return pd.DataFrame(
        {"user_id": user, "item_id": item, "timestamp": time.astype(np.int64), "category": category}
    )


def prepare(items: int, work: Path) -> dict[str, Any]:
    """Trains for one pass, and saves each system with its inputs. Returns the recalls."""
    work.mkdir(parents=True, exist_ok=True)
    made_up_log(items).to_parquet(work / "log.parquet")
    config, root = Config(logs=str(work / "log.parquet")), work / "round"
    time_data_steps(config, root)
    training, catalog = training_on(root, config), catalog_in(root)
    training.run(training.steps_per_pass, np.inf, str(work / "logs"))

    cases = read_cases(str(next(root.glob("Behaviour/test_cases/*")))).rewarded
    cases = cases.take(np.random.default_rng(0).permutation(len(cases))[:REQUESTS])
    requests = {name: np.array(cases[name].to_pylist()) for name in ("user_id", "request_time")}
    for name, filler in (("item_ids", ""), ("event_types", ""), ("timestamps", 0)):
        requests[name] = np.array(
            [([filler] * WIDTH + row)[-WIDTH:] for row in cases[name].to_pylist()]
        )

    found, replies = {}, {}
    for index in ("exact", "approximate"):
        chosen = config.model_copy(update={"serving": ServingConfig(index=index)})
        parts = training.policy, training.batches.trends, catalog, chosen
        recommender = Recommender(*parts, "benchmark", training.queries)
        recommender.export(str(work / index))
        queries = recommender.state({name: tf.constant(v) for name, v in requests.items()}).query
        batches = np.array_split(queries, REQUESTS // 32)
        found[index] = np.concatenate(
            [recommender.index.search(batch, tf.fill([len(batch)], K), None) for batch in batches]
        )
        replies[index] = Export(str(work / index)).rank(cases, K)

    vectors = recommender.vectors.numpy()[1:]
    brute_force = tfrs.layers.factorized_top_k.BruteForce(k=K)
    brute_force.index(tf.constant(vectors), tf.constant(catalog.items))
    search = tf.function(
        lambda queries: dict(zip(("scores", "ids"), brute_force(queries), strict=True))
    )
    signature = search.get_concrete_function(
        tf.TensorSpec([None, vectors.shape[1]], name="queries")
    )
    tf.saved_model.save(brute_force, str(work / "BruteForce"), signature)
    np.savez(work / "vectors.npz", vectors=vectors, best=found["exact"] - 1)
    np.savez(work / "inputs.npz", allow_pickle=False, queries=queries, **requests)
    return {
        **recommender.index_summary.model_dump(),
        "index recall": _recall(found["approximate"], found["exact"]),
        "reply recall": _recall(replies["approximate"], replies["exact"]),
    }


def _recall(found: Any, best: Any) -> float:
    return float(np.mean([len(set(a) & set(b)) / K for a, b in zip(found, best, strict=True)]))


def measure(work: Path, scann: Path) -> dict[str, Any]:
    """Each system in a process of its own, one after another."""
    worker = Path(__file__).with_name("serving_worker.py")
    systems = {
        "approximate": sys.executable,
        "approximate recommend": sys.executable,
        "exact": sys.executable,
        "BruteForce": sys.executable,
        "ScaNN": str(scann),
    }
    return {
        name: json.loads(
            subprocess.check_output([python, worker, work, *name.split()]).splitlines()[-1]
        )
        for name, python in systems.items()
    }


def run_serving(work: Path) -> Iterator[tuple[str, Any]]:
    scann = install_peer(work / "scann", "scann==1.4.2")
    for items in SIZES:
        index = prepare(items, work / str(items))
        yield f"{items:,}", {"index": index, "systems": measure(work / str(items), scann)}
