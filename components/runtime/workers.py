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
    """Runs one task per file or bucket. Rows travel through files, never through Beam's shuffle,
    which the local runner would hold in memory."""

    options: PipelineOptions
    folder: str  # Somewhere that every worker can write.

    def map(self, function: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
        """Returns each task's result, which must be small and fit JSON, in the tasks' order."""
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
    except InputError as error:  # Beam would retry it, then wrap it in a traceback.
        reply = {"error": str(error)}
    files.write_text(files.join(results, str(number)), json.dumps(reply))
