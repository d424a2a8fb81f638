"""`intentrec worker`: one of `training.workers`. It takes its part in each round's training."""

import subprocess
import sys
import time
from contextlib import suppress
from typing import NoReturn

from intentrec.components import training
from intentrec.components.output.folder import OutputFolder
from intentrec.components.runtime import files
from intentrec.components.training.jobs import POLL_SECONDS, JobBoard, TrainingJob


def serve_jobs(folder: OutputFolder, index: int) -> NoReturn:
    """Takes part in each job posted in `folder`, as worker `index` (from 0), until killed."""
    board, done = JobBoard(folder), ""
    while True:
        job = board.job()
        if job and job.id != done and index < len(job.config.training.workers):
            done = job.id
            with board.lease(job, index).kept():
                status = _carry_out(board, job, index)
                if status is not None:
                    failure = f"exit status {status}. See its log." if status else ""
                    files.replace_text(job.report_path(index), failure)
        time.sleep(POLL_SECONDS)


def _carry_out(board: JobBoard, job: TrainingJob, index: int) -> int | None:
    """The exit status, or None if the Trainer has stopped waiting."""
    command = [sys.executable, "-m", f"{training.__name__}.distributed", str(index)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as process:
        assert process.stdin
        try:
            with process.stdin:
                process.stdin.write(job.model_dump_json())
            while board.is_open(job):
                with suppress(subprocess.TimeoutExpired):
                    return process.wait(POLL_SECONDS)
            return None
        finally:
            process.kill()
