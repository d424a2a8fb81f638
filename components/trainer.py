"""The `run_fn`s of the two stock Trainers: `train` up to the cutoff, and `catch_up` after it."""

import math
import os
import time
import uuid

import numpy as np
from tfx.components.trainer.fn_args_utils import FnArgs

from intentrec.components import files
from intentrec.components.catalog import read_catalog
from intentrec.models.recency import recency_weights
from intentrec.models.serving import Recommender
from intentrec.models.training import Outcome, Training
from intentrec.schemas.catalog import Catalog
from intentrec.schemas.config import Config
from intentrec.schemas.metrics import TrainingSummary

_CHECKPOINT = "checkpoint.npz"
_TRAINER_SHARE = 0.7  # Of training.max_seconds. CatchUp gets the rest.
_REPLAY_WEIGHT = 0.3
_CATCH_UP_PASSES = 0.75  # For each pass that was worth making before the cutoff.


def train(args: FnArgs) -> None:
    job = _Job(args)
    training = Training(
        job.catalog, job.config, _paths(args.train_files), recency_weights(job.catalog)
    )
    outcome = training.fit(
        _paths(args.eval_files), job.seconds * _TRAINER_SHARE, args.model_run_dir
    )
    job.finish(training, outcome)


def catch_up(args: FnArgs) -> None:
    job, base = _Job(args), os.path.dirname(args.base_model)
    is_fresh = job.catalog.ticks >= job.catalog.fresh_since
    recency = recency_weights(job.catalog) * np.where(is_fresh, 1, _REPLAY_WEIGHT)
    training = Training(job.catalog, job.config, _paths(args.train_files), recency)
    training.checkpoint.restore(files.join(base, _CHECKPOINT))
    passes = max(files.read_record(base, TrainingSummary).passes * _CATCH_UP_PASSES, 1)
    steps = math.ceil(passes * training.steps_per_pass)
    job.finish(
        training, training.run(steps, job.seconds * (1 - _TRAINER_SHARE), args.model_run_dir)
    )


def _paths(patterns: list[str]) -> list[str]:
    folders = [os.path.dirname(pattern) for pattern in patterns]
    return [files.join(folder, name) for folder in folders for name in files.list_files(folder)]


class _Job:
    def __init__(self, args: FnArgs) -> None:
        self._started, self._export = time.perf_counter(), args.serving_model_dir
        self.config = Config.model_validate_json(args.custom_config["config"])
        self.catalog: Catalog = read_catalog(args.transform_graph_path)
        self.seconds = self.config.training.max_seconds or math.inf

    def finish(self, training: Training, outcome: Outcome) -> None:
        """Writes the export, and beside it what a later Trainer needs."""
        model_id, folder = uuid.uuid4().hex, os.path.dirname(self._export)
        Recommender(
            training.policy, training.batches.trends, self.catalog, self.config, model_id
        ).export(self._export)
        training.checkpoint.save(files.join(folder, _CHECKPOINT))
        summary = TrainingSummary(
            model_id=model_id,
            steps=outcome.steps,
            passes=round(outcome.steps / training.steps_per_pass, 2),
            seconds=round(time.perf_counter() - self._started, 2),
            stopped_by=outcome.stopped_by,
            kl=outcome.kl if training.policy.intent and math.isfinite(outcome.kl) else None,
        )
        files.write_record(folder, summary)
