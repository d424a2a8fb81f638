"""Spreads a step's work over Beam's workers."""

import json
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from intentrec.components.runtime import files
from intentrec.schemas.errors import InputError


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
        """Returns `function`'s result for each of `tasks`, in order. Each must be small JSON."""
        if not tasks:
            return []
        results = files.join(self.folder, f"results-{uuid.uuid4().hex}")
        with beam.Pipeline(options=self.options) as pipeline:
            _ = (
                pipeline
                | beam.Create(list(enumerate(tasks)))
                | beam.Map(_run_task, function=function, results=results)
            )
        replies = [
            json.loads(files.read_bytes(files.join(results, str(number))))
            for number in range(len(tasks))
        ]
        files.remove_tree(results)
        for reply in replies:
            if "error" in reply:
                raise InputError(reply["error"])
        return [reply["result"] for reply in replies]


def _run_task(numbered: tuple[int, Any], function: Callable[[Any], Any], results: str) -> None:
    number, task = numbered
    try:
        reply = {"result": function(task)}
    except InputError as error:  # If it escaped, Beam would retry it and wrap it in a traceback.
        reply = {"error": str(error)}
    files.write_text(files.join(results, str(number)), json.dumps(reply))
