"""Spreads a step's work over Beam's workers."""

import json
import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from pydantic_core import to_json

from intentrec.components.runtime import files
from intentrec.schemas.errors import InputError

_MOST_GROUPS = 1_000  # More tasks than this share their files of results.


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
        """Returns `function`'s result for each of `tasks`, in order, as JSON would hold it."""
        if not tasks:
            return []
        results, count = files.join(self.folder, f"results-{uuid.uuid4().hex}"), len(tasks)
        size = math.ceil(count / _MOST_GROUPS)
        groups = [(start, list(tasks[start : start + size])) for start in range(0, count, size)]
        with beam.Pipeline(options=self.options) as pipeline:
            _ = pipeline | beam.Create(groups) | beam.Map(_run, function=function, results=results)
        replies = [json.loads(files.read_bytes(files.join(results, str(n)))) for n, _ in groups]
        files.remove_tree(results)
        for reply in replies:
            if "error" in reply:
                raise InputError(reply["error"])
        return [result for reply in replies for result in reply["results"]]


def _run(group: tuple[int, list[Any]], function: Callable[[Any], Any], results: str) -> None:
    number, tasks = group
    reply: dict[str, Any]
    try:
        reply = {"results": list(map(function, tasks))}
    except InputError as error:  # If it escaped, Beam would retry it and wrap it in a traceback.
        reply = {"error": str(error)}
    files.write_bytes(files.join(results, str(number)), to_json(reply))
