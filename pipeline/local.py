"""Runs a TFX pipeline on this machine, one step at a time."""

import gc
import os
import time
from collections.abc import Callable

from tfx.dsl.compiler import compiler, constants
from tfx.orchestration import metadata
from tfx.orchestration.local.local_dag_runner import LocalDagRunner
from tfx.orchestration.pipeline import Pipeline
from tfx.orchestration.portable import runtime_parameter_utils

BEAM_ARGS = (
    "--runner=FnApiRunner",  # Beam's default would download a binary.
    # Threads that open no port. Arrow, NumPy and TensorFlow release the GIL.
    f"--direct_num_workers={min(os.cpu_count() or 1, 8)}",  # Each holds a bucket in memory.
    "--sdk_container_image=unused",  # Or TFX spends 2 s a step on packaging itself for workers.
)


def run_steps(
    pipeline: Pipeline, root: str, seconds: dict[str, float], on_step: Callable[[str], None]
) -> None:
    """Fills in `seconds` as it goes, for a step that raises too."""
    database = os.path.join(root, "metadata.sqlite")
    pipeline.metadata_connection_config = metadata.sqlite_metadata_connection_config(database)
    compiled = compiler.Compiler().compile(pipeline)
    run_id = {constants.PIPELINE_RUN_ID_PARAMETER_NAME: os.path.basename(root)}
    runtime_parameter_utils.substitute_runtime_parameter(compiled, run_id)
    steps = [node.pipeline_node for node in compiled.nodes]
    for step in steps:
        # TFX's runner has no hook between steps, so it runs once for each and skips the rest.
        for other in steps:
            other.execution_options.skip.SetInParent()
        step.execution_options.ClearField("skip")
        on_step(step.node_info.id)
        started = time.perf_counter()
        gc.freeze()  # Or tracing spends a tenth of its time on collections that walk all of TFX.
        try:
            LocalDagRunner().run_with_ir(compiled)
        finally:
            gc.unfreeze()
            seconds[step.node_info.id] = round(time.perf_counter() - started, 2)
        if step.node_info.type.name.endswith("Trainer"):
            gc.collect()  # Or the next step would freeze its graphs, and they would never be freed.
