"""The `run_fn`s of the two stock Trainers: `train` up to the cutoff, and `catch_up` after it."""

import math
import os
import time
import uuid
from collections.abc import Sequence

import numpy as np
from tfx.components.trainer.fn_args_utils import FnArgs

from intentrec.components.events.catalogs import read_catalog
from intentrec.components.output.folder import CHECKPOINT, OutputFolder
from intentrec.components.runtime import files
from intentrec.components.serving.assets import write_assets
from intentrec.components.training.distributed import learn, learn_together
from intentrec.components.training.gpus import unused_gpu
from intentrec.components.training.jobs import END, START, JobBoard, TrainingJob
from intentrec.models.data.recency import recency_weights
from intentrec.models.metrics.surprise import KINDS
from intentrec.models.serving.recommender import Recommender
from intentrec.models.training.loop import Outcome, Training, unoptimised_graphs
from intentrec.models.training.profiles import describe_intents
from intentrec.models.training.strategy import mirrored_strategy
from intentrec.schemas.config import Config
from intentrec.schemas.folder import CatalogLink, Start
from intentrec.schemas.metrics import TrainingSummary

_TRAINER_SHARE = 0.7  # The Trainer's share of `training.max_seconds`. CatchUp gets the rest.
_REPLAY_WEIGHT = 0.3
# A cold CatchUp and a warm Trainer make these shares of the earlier training's passes.
_CATCH_UP_SHARE, _WARM_SHARE = 0.75, 0.4
_EVALUATED = (
    "serving_default",
    "log_probabilities",
)  # Only the Evaluator calls the Trainer's model.
_WARM_PASSES = (1, 3)


def train(args: FnArgs) -> None:
    """Trains up to the cutoff, and exports the model with its checkpoint and `TrainingSummary`.

    A cold round stops early on the validation slice. A warm round continues from the incumbent's
    checkpoint for a set number of passes.

    Args:
      args: the stock Trainer's arguments. The examples are Behaviour's `examples`, the base model
        is Incumbent's `model`, and `custom_config` holds `config` (the `Config` as JSON) and `out`
        (the output folder).

    Raises:
      InputError: if a training worker does not answer.
      RuntimeError: if a training worker fails.
    """
    job = _Job(args, "Trainer", _TRAINER_SHARE, _EVALUATED)
    start, recency = files.read_record(job.base, Start), recency_weights(job.catalog)
    if start.warm and start.state and start.incumbent:
        passes = float(np.clip(start.incumbent.passes * _WARM_SHARE, *_WARM_PASSES))
        job.run(recency, start.incumbent.batch_size, (start.state, passes))
    else:
        job.run(recency)


def catch_up(args: FnArgs) -> None:
    """Continues the Trainer's model on the newest events, and writes the same outputs as `train`.

    Args:
      args: as for `train`, but the examples are Behaviour's `fresh_examples`, and the base model is
        the Trainer's.

    Raises:
      InputError: if a training worker does not answer.
      RuntimeError: if a training worker fails.
    """
    job = _Job(args, "CatchUp", 1 - _TRAINER_SHARE)
    base, recency = files.read_record(job.base, TrainingSummary), recency_weights(job.catalog)
    if base.is_warm:
        job.run(recency, base.batch_size, (job.base, max(base.passes, 1)))
    else:
        recency *= np.where(job.catalog.ticks >= job.catalog.fresh_since, 1, _REPLAY_WEIGHT)
        job.run(recency, resume=(job.base, max(base.passes * _CATCH_UP_SHARE, 1)))


def _paths(patterns: list[str]) -> list[str]:
    folders = [os.path.dirname(pattern) for pattern in patterns]
    return [files.join(folder, name) for folder in folders for name in files.list_files(folder)]


class _Job:
    def __init__(
        self, args: FnArgs, step: str, share_of_time: float, signatures: Sequence[str] = ()
    ) -> None:
        self._signatures = signatures
        self._started, self._args, self._export = time.perf_counter(), args, args.serving_model_dir
        self.config = Config.model_validate_json(args.custom_config["config"])
        self._warning = unused_gpu(self.config, step)
        examples = os.path.dirname(os.path.dirname(args.train_files[0]))
        self._catalog_folder = files.read_record(examples, CatalogLink).folder
        self.catalog = read_catalog(self._catalog_folder)
        self.base, limit = os.path.dirname(args.base_model), self.config.training.max_seconds
        self._seconds = limit and limit * share_of_time

    @unoptimised_graphs()
    def run(
        self, recency: np.ndarray, warm_batch_size: int = 0, resume: tuple[str, float] | None = None
    ) -> None:
        """Trains, and writes the model.

        Args:
          recency: [TICKS], the weight of the events in each tick.
          warm_batch_size: the batch size to keep in a warm round, or 0 in a cold one.
          resume: a checkpoint's folder and the number of passes to make from it. Without it,
            training starts from scratch and stops early.
        """
        paths, steps = _paths(self._args.train_files), None
        training = Training(self.catalog, self.config, paths, recency, warm_batch_size)
        if resume:
            training.checkpoint.restore(files.read_bytes(files.join(resume[0], CHECKPOINT)))
            passes = min(resume[1], self.config.training.max_passes)
            steps = math.ceil(passes * training.steps_per_pass)
        else:
            training.head_start()
        job = TrainingJob(
            config=self.config,
            catalog=self._catalog_folder,
            paths=paths,
            recency=recency.tolist(),
            warm_batch_size=warm_batch_size,
            steps=steps,
            held_out=_paths(self._args.eval_files),
            seconds=self._seconds,
            folder=self._args.model_run_dir,
        )
        self._finish(training, self._learn(training, job))

    def _learn(self, training: Training, job: TrainingJob) -> Outcome:
        """Trains in this process, on several GPUs, or on workers.

        A distributed job receives and returns the weights as checkpoint files, so that only this
        process has to export the model.
        """
        mirrored = None if self.config.training.workers else mirrored_strategy()
        if not self.config.training.workers and not mirrored:
            return learn(training, job, job.folder)
        start, end = (files.join(job.folder, name) for name in (START, END))
        files.write_bytes(start, training.checkpoint.saved())
        if mirrored:
            learn_together(job, mirrored)
        else:
            JobBoard(OutputFolder(self._args.custom_config["out"])).place(job)
        training.checkpoint.restore(files.read_bytes(end))
        return files.read_record(job.folder, Outcome)

    def _finish(self, training: Training, outcome: Outcome) -> None:
        """Writes the export, and beside it what a later Trainer needs."""
        model_id, folder = uuid.uuid4().hex, os.path.dirname(self._export)
        policy, catalog, figures = training.policy, self.catalog, outcome.figures
        recommender = Recommender(
            policy,
            training.batches.trends,
            catalog,
            self.config,
            model_id,
            training.queries,
            self._signatures,
        )
        recommender.export(self._export)
        signatures = {name: specs for name, (_, specs) in recommender.signatures.items()}
        write_assets(self._export, signatures, catalog, self.config, model_id)
        intents = []
        if policy.intent and policy.settings.intent == "discrete":
            intents = describe_intents(policy.intent, training.sample(), catalog.event_types)
        files.write_bytes(files.join(folder, CHECKPOINT), training.checkpoint.saved())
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
            warning=self._warning,
        )
        files.write_record(folder, summary)
        files.write_record(folder, outcome.curves)
