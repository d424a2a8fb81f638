"""How a Trainer hands its steps to workers on other machines: by files in the output folder.

Nothing here imports TensorFlow, which a worker must start afresh for each order.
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
    """Takes the checkpoint START in `folder` to END, and leaves an `Outcome` beside it."""

    FILE = "Order.json"

    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    config: Config
    catalog: str
    paths: list[str]
    recency: list[float]
    warm_batch_size: int
    steps: int | None  # Or until the score on `held_out` stops rising.
    held_out: list[str]
    seconds: float | None
    folder: str

    def report_path(self, worker: int) -> str:
        """Holds why the worker failed, or nothing if it has finished."""
        return files.join(self.folder, f"worker-{worker}-{self.id}")


class JobBoard:
    """Holds the order while its Trainer waits, and a lease for each party that is alive."""

    def __init__(self, folder: OutputFolder) -> None:
        self.path = folder.private("training")

    def lease(self, job: TrainingJob, party: int | str) -> Lease:
        return Lease(files.join(self.path, job.id), str(party), SILENT_SECONDS)

    def is_open(self, job: TrainingJob) -> bool:
        return "trainer" in holders(files.join(self.path, job.id))

    def job(self) -> TrainingJob | None:
        job = files.find_record(self.path, TrainingJob)
        return job if job and self.is_open(job) else None

    def place(self, job: TrainingJob) -> None:
        """Returns once every worker has finished it."""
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
