"""How a Trainer hands its steps to workers on other machines: by files in the output folder.

Nothing here imports TensorFlow, which a worker must start afresh for each job.
"""

import time
import uuid

from pydantic import Field

from intentrec.components.output.folder import OutputFolder
from intentrec.components.output.leases import Lease, holders
from intentrec.components.runtime import files
from intentrec.schemas.config import Config
from intentrec.schemas.errors import InputError
from intentrec.schemas.records import Record

POLL_SECONDS, SILENT_SECONDS = 1, 300
START, END = "start.npz", "end.npz"


class TrainingJob(Record):
    """A request to train from the checkpoint START, and write END and an `Outcome` beside it.

    Args:
      id: tells this job from earlier ones.
      config: the round's settings.
      catalog: the catalog's folder.
      paths: the files of training examples.
      recency: [TICKS], how much an event in each tick counts.
      warm_batch_size: in a warm round, the batch size of its checkpoint; otherwise 0.
      steps: how many steps to train for.
      held_out: the files of validation examples.
      seconds: the time limit, or None for no limit.
      folder: where the checkpoints and the outcome are kept.
    """

    FILE = "Order.json"

    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    config: Config
    catalog: str
    paths: list[str]
    recency: list[float]
    warm_batch_size: int
    steps: int | None  # None trains until the score on `held_out` stops rising.
    held_out: list[str]
    seconds: float | None
    folder: str

    def report_path(self, worker: int) -> str:
        """The file in which `worker` says why it failed. It is empty if the worker succeeded."""
        return files.join(self.folder, f"worker-{worker}-{self.id}")


class JobBoard:
    """Holds a job in `folder` while its Trainer waits, and a lease for each live participant."""

    def __init__(self, folder: OutputFolder) -> None:
        self.path = folder.private("training")

    def lease(self, job: TrainingJob, party: int | str) -> Lease:
        """Returns the lease that shows `party`, a worker's index or "trainer", to be alive."""
        return Lease(files.join(self.path, job.id), str(party), SILENT_SECONDS)

    def is_open(self, job: TrainingJob) -> bool:
        return "trainer" in holders(files.join(self.path, job.id))

    def job(self) -> TrainingJob | None:
        job = files.find_record(self.path, TrainingJob)
        return job if job and self.is_open(job) else None

    def place(self, job: TrainingJob) -> None:
        """Posts `job`, and returns once every worker has finished it."""
        files.remove_tree(self.path)
        with self.lease(job, "trainer").kept():
            files.write_record(self.path, job)
            heard = dict.fromkeys(range(len(job.config.training.workers)), time.time())
            while heard:
                time.sleep(POLL_SECONDS)
                alive = holders(files.join(self.path, job.id))
                for worker in list(heard):
                    failure = files.find_text(job.report_path(worker))
                    if failure:
                        raise RuntimeError(f"training worker {worker} failed: {failure}")
                    if failure is not None:
                        del heard[worker]
                    elif str(worker) not in alive and time.time() - heard[worker] > SILENT_SECONDS:
                        raise InputError(
                            f"training worker {worker} does not answer. Start it with "
                            f"`intentrec worker DIR {worker}`, or empty training.workers."
                        )
