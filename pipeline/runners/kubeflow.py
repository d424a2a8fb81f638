"""`intentrec compile`: the round's graph as a Kubeflow pipeline, with a pod for each step.

TFX's own compiler is not used. It hands artifacts over by URIs that open-source Kubeflow expects to
copy itself, under types that Kubeflow refuses, and it cannot hold a lock from one pod to the next.
"""

import json
from typing import Any

import yaml

from intentrec.schemas.config import Config, Resources
from intentrec.schemas.errors import InputError

type Spec = dict[str, Any]
# This differs for every run, so no step is skipped even if caching is forced on.
_RUN_ID = "{{$.pipeline_job_uuid}}"
_TYPES = {"logs": "STRING", "out": "STRING", "cold": "BOOLEAN", "run": "STRING"}


def compile_pipeline(config: Config, out: str, image: str, file: str, vertex: bool) -> None:
    """Writes a round as a Kubeflow pipeline.

    Args:
      config: the settings.
      out: the default output folder, as the pods see it.
      image: the container image that has intentrec.
      file: the file to write, ending in .yaml or .json.
      vertex: whether to wrap the pipeline as a job for Vertex AI.
    """
    from intentrec.pipeline.graph import build_pipeline

    is_json = file.lower().endswith(".json")
    if not is_json and not file.lower().endswith((".yaml", ".yml")):
        raise InputError(f"-o {file}: its name must end in .yaml or .json")
    if config.cluster.volume and (vertex or is_json):
        raise InputError("cluster.volume needs open-source Kubeflow, and a file that ends in .yaml")
    options = {"sdk_container_image": image} | config.beam.options
    config = config.model_copy(update={"beam": config.beam.model_copy(update={"options": options})})
    steps = [node.id for node in build_pipeline(config, out, out).components]
    if unknown := sorted(config.cluster.resources.keys() - {"default", *steps}):
        raise InputError(f"cluster.resources names {unknown}, but takes default and {steps}")
    documents = [_pipeline_spec(steps, config, out, image)]
    if vertex:
        root = {"gcsOutputDirectory": f"{out.rstrip('/')}/_intentrec/vertex"}
        documents = [
            {"displayName": "intentrec", "pipelineSpec": documents[0], "runtimeConfig": root}
        ]
    elif config.cluster.volume:
        documents.append(_platform_spec(steps, config))
    text = json.dumps(documents[0], indent=1) if is_json else yaml.safe_dump_all(documents)
    try:
        with open(file, "w", encoding="utf-8") as target:
            target.write(text)
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}") from None


def _pipeline_spec(steps: list[str], config: Config, out: str, image: str) -> Spec:
    """The steps run one after another, since they share one database file."""
    components, executors, tasks = {}, {}, {}
    for previous, step in zip([None, *steps], steps, strict=False):
        name, names = step.lower(), ["out", "run"] if previous else list(_TYPES)
        arguments = [f"--{key}={{{{$.inputs.parameters['{key}']}}}}" for key in names]
        container = {
            "image": image,
            "command": ["intentrec", "step"],
            "args": [step, *arguments, *([] if previous else [f"--settings={_inert(config)}"])],
            "resources": _resources(config.cluster.resources_of(step)),
        }
        executors[f"exec-{name}"] = {"container": container}
        components[f"comp-{name}"] = {
            "executorLabel": f"exec-{name}",
            "inputDefinitions": {
                "parameters": {key: {"parameterType": _TYPES[key]} for key in names}
            },
        }
        given: Spec = {key: {"componentInputParameter": key} for key in names}
        tasks[name] = {
            "taskInfo": {"name": name},
            "componentRef": {"name": f"comp-{name}"},
            "dependentTasks": [previous.lower()] if previous else [],
            "cachingOptions": {"enableCache": False},
            "inputs": {"parameters": given | {"run": {"runtimeValue": {"constant": _RUN_ID}}}},
        }
    parameters = {
        key: {"parameterType": _TYPES[key], "defaultValue": value, "isOptional": True}
        for key, value in (("logs", config.logs), ("out", out), ("cold", False))
    }
    return {
        "pipelineInfo": {"name": "intentrec"},
        "schemaVersion": "2.1.0",
        "sdkVersion": "intentrec",
        "components": components,
        "deploymentSpec": {"executors": executors},
        "root": {"inputDefinitions": {"parameters": parameters}, "dag": {"tasks": tasks}},
    }


def _inert(config: Config) -> str:
    """Returns the settings as JSON, escaped so that Kubeflow and Kubernetes substitute nothing."""
    text = config.model_dump_json(exclude={"logs"}, exclude_defaults=True)
    return text.replace("{{", "{\\u007b").replace("$", "\\u0024")


def _resources(wanted: Resources) -> Spec:
    """Sets only limits, since Kubernetes then requests the same amounts."""
    limits: Spec = {"cpuLimit": wanted.cpu, "memoryLimit": wanted.memory_gb}
    if wanted.gpus:
        limits["accelerator"] = {"type": wanted.gpu_type, "count": str(wanted.gpus)}
    return {name: value for name, value in limits.items() if value}


def _platform_spec(steps: list[str], config: Config) -> Spec:
    cluster = config.cluster
    executors = {
        f"exec-{step.lower()}": {
            "pvcMount": [{"constant": cluster.volume, "mountPath": cluster.mount}]
        }
        for step in steps
    }
    return {"platforms": {"kubernetes": {"deploymentSpec": {"executors": executors}}}}
