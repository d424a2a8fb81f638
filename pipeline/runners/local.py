"""Runs a TFX pipeline in this process, one step at a time."""

import gc
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tfx.dsl.compiler import compiler, constants
from tfx.orchestration import metadata
from tfx.orchestration.local.local_dag_runner import LocalDagRunner
from tfx.orchestration.pipeline import Pipeline
from tfx.orchestration.portable import runtime_parameter_utils

from intentrec.components.runtime import files

_DATABASE = "metadata.sqlite"


def run_steps(
    pipeline: Pipeline,
    root: str,
    seconds: dict[str, float],
    on_step: Callable[[str], None],
    only: str | None = None,
) -> None:
    """Runs a pipeline's steps in order.

    Args:
      pipeline: the pipeline to run.
      root: the folder of its artifacts and its metadata database.
      seconds: filled in with each step's duration by name, even for a step that raises.
      on_step: called with each step's name as it starts.
      only: the name of the one step to run, or None for all of them.
    """
    with _database(root, is_shared=only is not None) as database:
        pipeline.metadata_connection_config = metadata.sqlite_metadata_connection_config(database)
        compiled = compiler.Compiler().compile(pipeline)
        run_id = {constants.PIPELINE_RUN_ID_PARAMETER_NAME: os.path.basename(root)}
        runtime_parameter_utils.substitute_runtime_parameter(compiled, run_id)
        steps = [node.pipeline_node for node in compiled.nodes]
        for step in (step for step in steps if only in (None, step.node_info.id)):
            # TFX's runner has no hook between steps, so it runs once for each and skips the rest.
            for other in steps:
                other.execution_options.skip.SetInParent()
            step.execution_options.ClearField("skip")
            on_step(step.node_info.id)
            started = time.perf_counter()
            # Without this, tracing spends a tenth of its time in garbage collections that walk
            # TFX's objects.
            gc.freeze()
            try:
                LocalDagRunner().run_with_ir(compiled)
            finally:
                gc.unfreeze()
                seconds[step.node_info.id] = round(time.perf_counter() - started, 2)
            if step.node_info.type.name.endswith("Trainer"):
                # Free the Trainer's graphs now, before the next step freezes them in memory.
                gc.collect()


@contextmanager
def _database(root: str, is_shared: bool) -> Iterator[str]:
    """Yields a path for the metadata database, which SQLite needs to be on a local disk.

    A shared database is copied here, and is copied back only if the step succeeds.
    """
    shared = files.join(root, _DATABASE)
    if files.is_local(root) and not is_shared:
        yield shared
        return
    with tempfile.TemporaryDirectory() as folder:
        own = os.path.join(folder, _DATABASE)
        if files.exists(shared):
            files.copy_file(shared, own)
        yield own
        files.replace_bytes(shared, files.read_bytes(own))
