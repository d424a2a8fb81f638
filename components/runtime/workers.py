"""Spreads a step's work over Beam's workers."""

import argparse
import json
import math
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
from pydantic_core import to_json

from intentrec.components.runtime import files
from intentrec.components.runtime.machine import usable_threads
from intentrec.schemas.config import LOCAL_RUNNER
from intentrec.schemas.errors import InputError

_MOST_GROUPS = 1_000  # More tasks than this share their files of results.


class JobOptions(PipelineOptions):
    """Our own option among Beam's."""

    @classmethod
    def _add_argparse_args(cls, parser: argparse.ArgumentParser) -> None:
        about = "Work that this process would finish sooner starts no job on a cluster."
        parser.add_argument("--min_job_seconds", type=float, default=300, help=about)


@dataclass(frozen=True)
class Workers:
    """Runs one task for each file or shard, on Beam.

    Rows travel through files, because the local runner would hold Beam's shuffle in memory.

    Args:
      options: Beam's options, which choose the runner.
      folder: where the tasks' results are collected.
    """

    options: PipelineOptions
    folder: str  # Every worker must be able to write here.

    def map(self, function: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
        """Returns `function`'s result for each of `tasks`, in order, as JSON would hold it.

        A job on a cluster takes minutes to start. So the first few tasks run in this process, and
        their pace shows whether the rest are worth a job.
        """
        least = self.options.view_as(JobOptions).min_job_seconds
        if not least or self.options.view_as(StandardOptions).runner in (None, LOCAL_RUNNER):
            return self._job(function, tasks, self.options)[0]
        threads = usable_threads()
        changes = {"runner": LOCAL_RUNNER, "direct_num_workers": threads}
        here = PipelineOptions([], **self.options.get_all_options(drop_default=True) | changes)
        first, rest = tasks[:threads], tasks[threads:]
        results, seconds_each = self._job(function, first, here)
        is_large = seconds_each * len(rest) / threads >= least
        return results + self._job(function, rest, self.options if is_large else here)[0]

    def _job(
        self, function: Callable[[Any], Any], tasks: Sequence[Any], options: PipelineOptions
    ) -> tuple[list[Any], float]:
        """Runs one Beam job. Returns the results, and the mean seconds that a task took."""
        if not tasks:
            return [], 0
        results, count = files.join(self.folder, f"results-{uuid.uuid4().hex}"), len(tasks)
        size = math.ceil(count / _MOST_GROUPS)
        groups = [(start, list(tasks[start : start + size])) for start in range(0, count, size)]
        with beam.Pipeline(options=options) as pipeline:
            _ = pipeline | beam.Create(groups) | beam.Map(_run, function=function, results=results)
        replies = [json.loads(files.read_bytes(files.join(results, str(n)))) for n, _ in groups]
        files.remove_tree(results)
        for reply in replies:
            if "error" in reply:
                raise InputError(reply["error"])
        seconds = sum(reply["seconds"] for reply in replies)
        return [result for reply in replies for result in reply["results"]], seconds / count


def _run(group: tuple[int, list[Any]], function: Callable[[Any], Any], results: str) -> None:
    (number, tasks), started = group, time.monotonic()
    reply: dict[str, Any]
    try:
        reply = {"results": list(map(function, tasks)), "seconds": time.monotonic() - started}
    except InputError as error:  # If it escaped, Beam would retry it and wrap it in a traceback.
        reply = {"error": str(error)}
    files.write_bytes(files.join(results, str(number)), to_json(reply))
