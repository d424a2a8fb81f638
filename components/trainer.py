"""The `run_fn`s of the two stock Trainers: `train` up to the cutoff, and `catch_up` after it."""

import math
import os
import time
import uuid

import numpy as np
from tfx.components.trainer.fn_args_utils import FnArgs

from intentrec.components import files
from intentrec.components.assets import write_assets
from intentrec.components.catalog import read_catalog
from intentrec.components.output.folder import CHECKPOINT
from intentrec.models.profiles import describe_intents
from intentrec.models.recency import recency_weights
from intentrec.models.serving.recommender import Recommender
from intentrec.models.surprise import KINDS
from intentrec.models.training import Outcome, Training
from intentrec.schemas.catalog import Catalog
from intentrec.schemas.config import Config
from intentrec.schemas.folder import Start
from intentrec.schemas.metrics import TrainingSummary

_TRAINER_SHARE = 0.7  # Of training.max_seconds. CatchUp gets the rest.
_REPLAY_WEIGHT = 0.3
# Of the passes that were worth making from a cold start.
_CATCH_UP_SHARE, _WARM_SHARE = 0.75, 0.4
_WARM_PASSES = (1, 3)


def train(args: FnArgs) -> None:
    job = _Job(args)
    start, seconds = files.read_record(job.base, Start), job.seconds * _TRAINER_SHARE
    if start.warm and start.state and start.incumbent:
        passes = float(np.clip(start.incumbent.passes * _WARM_SHARE, *_WARM_PASSES))
        training = job.warm_training(start.incumbent.batch_size)
        job.continue_from(start.state, training, passes, seconds)
        return
    training = Training(job.catalog, job.config, job.paths, recency_weights(job.catalog))
    job.finish(training, training.fit(_paths(args.eval_files), seconds, args.model_run_dir))


def catch_up(args: FnArgs) -> None:
    job = _Job(args)
    base, seconds = files.read_record(job.base, TrainingSummary), job.seconds * (1 - _TRAINER_SHARE)
    if base.is_warm:
        training, passes = job.warm_training(base.batch_size), base.passes
    else:
        is_fresh = job.catalog.ticks >= job.catalog.fresh_since
        recency = recency_weights(job.catalog) * np.where(is_fresh, 1, _REPLAY_WEIGHT)
        training = Training(job.catalog, job.config, job.paths, recency)
        passes = base.passes * _CATCH_UP_SHARE
    job.continue_from(job.base, training, max(passes, 1), seconds)


def _paths(patterns: list[str]) -> list[str]:
    folders = [os.path.dirname(pattern) for pattern in patterns]
    return [files.join(folder, name) for folder in folders for name in files.list_files(folder)]


class _Job:
    def __init__(self, args: FnArgs) -> None:
        self._started, self._export = time.perf_counter(), args.serving_model_dir
        self.config = Config.model_validate_json(args.custom_config["config"])
        self.catalog: Catalog = read_catalog(args.transform_graph_path)
        self.seconds = self.config.training.max_seconds or math.inf
        self.paths, self.base = _paths(args.train_files), os.path.dirname(args.base_model)
        self._logs = args.model_run_dir

    def warm_training(self, batch_size: int) -> Training:
        recency = recency_weights(self.catalog)
        return Training(self.catalog, self.config, self.paths, recency, batch_size)

    def continue_from(self, folder: str, training: Training, passes: float, seconds: float) -> None:
        training.checkpoint.restore(files.join(folder, CHECKPOINT))
        steps = math.ceil(min(passes, self.config.training.max_passes) * training.steps_per_pass)
        self.finish(training, training.run(steps, seconds, self._logs))

    def finish(self, training: Training, outcome: Outcome) -> None:
        """Writes the export, and beside it what a later Trainer needs."""
        model_id, folder = uuid.uuid4().hex, os.path.dirname(self._export)
        policy, catalog, figures = training.policy, self.catalog, outcome.figures
        recommender = Recommender(
            policy, training.batches.trends, catalog, self.config, model_id, training.queries
        )
        recommender.export(self._export)
        signatures = {name: specs for name, (_, specs) in recommender.signatures.items()}
        write_assets(self._export, signatures, catalog, self.config, model_id)
        intents = []
        if policy.intent and policy.settings.intent == "discrete":
            intents = describe_intents(policy.intent, training.sample(), catalog.event_types)
        training.checkpoint.save(files.join(folder, CHECKPOINT))
        summary = TrainingSummary(
            model_id=model_id,
            correction=policy.settings.correction,
            is_warm=training.is_warm,
            batch_size=training.batch_size,
            steps=outcome.steps,
            passes=round(outcome.steps / training.steps_per_pass, 2),
            seconds=round(time.perf_counter() - self._started, 2),
            stopped_by=outcome.stopped_by,
            kl=figures.get("kl"),
            surprise={kind: figures[kind] for kind in KINDS if kind in figures},
            intents=intents,
            index=recommender.index_summary,
        )
        files.write_record(folder, summary)
        files.write_record(folder, outcome.curves)
