"""Fills in the artifacts that a Kubeflow pod declares, from which the UI draws a run.

Kubeflow copies an artifact into every pod that reads it. So only the report is stored there, and
each of the others is a short file that names its folder.
"""

import json
from pathlib import Path
from typing import Any

from kfp import dsl

from intentrec.components.output.folder import REPORT, OutputFolder
from intentrec.components.runtime import files
from intentrec.pipeline.runners.pods import Run
from intentrec.schemas.metrics import AT, Metrics

# The outputs that steps have beside their TFX ones. The figures are Report's, since a refusal fails
# the Pusher, and Kubeflow keeps no outputs of a pod that failed.
ADDED_OUTPUTS = {"Report": {"metrics": dsl.Metrics}, "Pusher": {"version": dsl.Model}}


def write_outputs(executor_input: str, step: str, out: str, run_id: str) -> None:
    """Writes a finished step's artifacts and their metadata where Kubeflow collects them.

    Args:
      executor_input: Kubeflow's `ExecutorInput` for this pod, as JSON.
      step: the step's name.
      out: the output folder.
      run_id: Kubeflow's id for the run.
    """
    outputs, folder = json.loads(executor_input)["outputs"], OutputFolder(files.absolute(out))
    run, filled = files.find_record(folder.private(), Run), {}
    for name, listed in outputs.get("artifacts", {}).items():
        if name == "executor-logs":  # Kubeflow adds this one, and writes it itself.
            continue
        [artifact] = listed["artifacts"]
        metadata, content = _describe(step, name, folder, run if run and run.id == run_id else None)
        _write(dsl.Artifact(uri=artifact["uri"]).path, content or json.dumps(metadata).encode())
        filled[name] = {"artifacts": [artifact | {"metadata": metadata}]}
    _write(outputs["outputFile"], json.dumps({"artifacts": filled}).encode())


def _describe(
    step: str, name: str, folder: OutputFolder, run: Run | None
) -> tuple[dict[str, Any], bytes | None]:
    """Returns the metadata of the output `name`, and its content if it has any."""
    if run is None or step not in run.seconds:
        return {"skipped": "The round was over before this step."}, None
    if name == "version":
        version = folder.versions()[-1]
        return {"folder": folder.version_path(version), "version": version}, None
    parent = files.join(run.root, step, "page" if name == "metrics" else name)
    # A step that was retried has a folder for each try.
    own = files.join(parent, *map(str, files.numbered_children(parent)[-1:]))
    if name == "metrics":
        return _figures(files.read_record(own, Metrics)), None
    return {"folder": own}, files.read_bytes(files.join(own, REPORT)) if name == "page" else None


def _figures(metrics: Metrics) -> dict[str, float]:
    """The numbers that the UI tabulates, and compares between runs."""
    assert metrics.gate and metrics.evaluation
    figures: dict[str, float] = {"gate_passed": int(metrics.gate.passed)}
    figures |= metrics.data.model_dump(include={"rows_used", "rows_rejected", "new_events"})
    for ranker, accuracy in metrics.evaluation.accuracy.items():
        figures |= {f"{ranker}_{name}_at_{AT}": value for name, value in accuracy}
    return figures


def _write(path: str, content: bytes) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)
