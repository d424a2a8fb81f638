"""What the intent module learns: of the hidden intent, of y, and of which moments surprise it."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score

from benchmarks.accuracy.cases import make_split
from benchmarks.product import catalog_in, task_settings, training_on
from intentrec.components.serving.exported import Export
from intentrec.models.layers.intent import LatentIntent, Moments
from intentrec.pipeline.experiments.closed_loop import run_loop, with_histories
from intentrec.pipeline.experiments.compare import run_comparison
from intentrec.schemas.catalog import Catalog
from intentrec.schemas.comparison import load_variants
from intentrec.schemas.config import ModelConfig, load_config

SEEDS, USERS = 3, 1_200
SEARCHES = "data.searches=[search for item, search for destination, search for poi]"


def run_latents(data: Path, work: Path) -> Iterator[tuple[str, Any]]:
    yield "probe", probe(work / "probe")
    split = make_split("trivago", data, work)
    variants = load_variants(
        str(split.train_path), [SEARCHES, *task_settings(split)], ["model.intent=gaussian,discrete"]
    )
    yield "surprise", run_comparison(variants, work / "out", SEEDS).model_dump()["variants"]


def probe(work: Path) -> dict[str, float]:
    """Of a model that learned day 0: what its prior knows of the hidden intent, and of y."""
    shutil.rmtree(work, ignore_errors=True)
    config = load_config("simulated")
    log = run_loop(config, str(work), 1, USERS)
    slates = log[(log.day == 1) & (log.event_type == "impression")]
    slates = slates.drop_duplicates(["user_id", "timestamp"])
    is_first = ~(slates.groupby("user_id").timestamp.diff() < 3_600_000)
    export, figures = Export(str(work / "out/serving/1")), {}
    for name, some in (("any slate", slates), ("after a visit's first", slates[~is_first])):
        requests = some.sample(frac=1, random_state=0).drop_duplicates("user_id")
        prior = export.call("intent", with_histories(requests, log))
        scores = cross_val_score(
            LogisticRegression(C=100, max_iter=1000),
            np.concatenate([prior["mean"], prior["stddev"]], 1),
            requests.intent,
            groups=requests.user_id,
            cv=GroupKFold(5),
        )
        figures[f"probe's accuracy, {name}"] = scores.mean()
        figures[f"commonest intent's share, {name}"] = requests.intent.value_counts(
            normalize=True
        ).max()

    root = work / "out/_intentrec/rounds/1"
    training = training_on(root, config)
    training.checkpoint.restore(next(root.glob("Trainer/model/*/checkpoint.npz")).read_bytes())
    paths = sorted(map(str, root.glob("Behaviour/examples/*/Split-eval/*")))
    records = list(tf.data.TFRecordDataset(paths).as_numpy_iterator())
    moments = training.batches(
        records, tf.ones(len(records)), tf.fill([2], np.float64(0.5))
    ).moments
    assert training.policy.intent
    learned = [batch.moments for _ in range(3) for batch in training.sample()]
    return figures | beside_blind(training.policy.intent, catalog_in(root), learned, moments)


def beside_blind(
    intent: LatentIntent, catalog: Catalog, learned: list[Moments], held_out: Moments
) -> dict[str, float]:
    """How well `intent` predicts y, beside a module that is trained for longer and sees no x."""

    def without_x(moments: Moments) -> Moments:
        return moments._replace(x=0 * moments.x)

    blind, figures = LatentIntent(catalog, ModelConfig()), {}
    for _ in range(2):
        blind.head_start(list(map(without_x, learned)), 0.005)
    for name, module, moments in (
        ("with", intent, held_out),
        ("without", blind, without_x(held_out)),
    ):
        prior = module.prior(moments.x, moments.clock, moments.context)
        noise = tf.random.stateless_normal([50, *prior[0].shape], [0, 0])
        guess = np.mean([module.decoder(prior.sample(draw)).mean for draw in noise], 0)
        errors = np.square(guess - moments.y).mean(1)
        figures[f"squared error on y, {name} x"] = np.average(errors, weights=moments.y_known)
        bounds = [module.losses_of(moments, prior).elbo for _ in range(20)]
        figures[f"ELBO of y, {name} x"] = np.mean(bounds)
    return {name: float(value) for name, value in figures.items()}
