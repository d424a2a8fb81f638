"""Runs a training job with `tf.distribute`. As a program, it runs one worker's share of a job."""

import math
import sys
import tempfile

import numpy as np

from intentrec.components.events.catalogs import read_catalog
from intentrec.components.runtime import files
from intentrec.components.training.gpus import warn_of_unused_gpu
from intentrec.components.training.jobs import END, START, TrainingJob
from intentrec.models.training.loop import Outcome, Training
from intentrec.models.training.strategy import Strategy


def learn(training: Training, job: TrainingJob, logs: str) -> Outcome:
    """Runs `training` for as long as `job` says, and writes learning curves under `logs`."""
    seconds = job.seconds or math.inf
    if job.steps is None:
        return training.fit(job.held_out, seconds, logs)
    return training.run(job.steps, seconds, logs)


def learn_together(job: TrainingJob, strategy: Strategy) -> None:
    """Runs this worker's share of `job` under `strategy`. Worker 0 writes the results."""
    catalog, recency = read_catalog(job.catalog), np.array(job.recency)
    training = Training(catalog, job.config, job.paths, recency, job.warm_batch_size, strategy)
    training.checkpoint.restore(files.read_bytes(files.join(job.folder, START)))
    with tempfile.TemporaryDirectory() as unread:
        outcome = learn(training, job, unread if strategy.index else job.folder)
    if strategy.index == 0:
        files.write_bytes(files.join(job.folder, END), training.checkpoint.saved())
        files.write_record(job.folder, outcome)
    # Wait for all workers, since one that left early would look to the others as if it had died.
    strategy.mean(0)


if __name__ == "__main__":
    given = TrainingJob.model_validate_json(sys.stdin.read())
    warn_of_unused_gpu()
    learn_together(given, Strategy.of_workers(given.config.training.workers, int(sys.argv[1])))
