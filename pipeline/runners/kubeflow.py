"""`intentrec compile`: the round's graph as a Kubeflow pipeline, with a pod for each step.

It is built with the kfp SDK. TFX's own compiler hands artifacts over by URIs that open-source
Kubeflow expects to copy itself, under types that Kubeflow refuses, and it cannot hold a lock from
one pod to the next.
"""

import json
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToDict
from kfp import compiler, dsl, kubernetes
from kfp.dsl.base_component import BaseComponent
from tfx.dsl.components.base.base_node import BaseNode

from intentrec.components.runtime import files
from intentrec.pipeline.graph import build_pipeline
from intentrec.pipeline.runners.outputs import ADDED_OUTPUTS
from intentrec.pipeline.runners.places import check_shared
from intentrec.schemas.config import Config, Resources
from intentrec.schemas.errors import InputError

# Kubeflow's type for each of TFX's. Any other is a plain Artifact.
_ARTIFACT_TYPES = {
    "Model": dsl.Model,
    "Examples": dsl.Dataset,
    "intentrec.Events": dsl.Dataset,
    "intentrec.Cases": dsl.Dataset,
    "intentrec.Page": dsl.HTML,
}


def compile_pipeline(config: Config, out: str, image: str, file: str, vertex: bool) -> None:
    """Writes a round as a Kubeflow pipeline.

    Args:
      config: the settings.
      out: the default output folder, as the pods see it.
      image: the container image that has intentrec.
      file: the file to write, ending in .yaml or .json.
      vertex: whether to wrap the pipeline as a job for Vertex AI.

    Raises:
      InputError: if the pipeline could not run, or the file cannot be written.
    """
    is_json = file.endswith(".json")
    if not is_json and not file.endswith((".yaml", ".yml")):
        raise InputError(f"-o {file}: its name must end in .yaml or .json")
    if config.cluster.volume and (vertex or is_json):
        raise InputError("cluster.volume needs open-source Kubeflow, and a file that ends in .yaml")
    if len(image.split()) != 1:
        raise InputError(f"--image takes an image's name, not {image!r}")
    check_shared(config, out)
    options = {"sdk_container_image": image} | config.beam.options
    config = config.model_copy(update={"beam": config.beam.model_copy(update={"options": options})})
    steps = build_pipeline(config, out, "unused").components
    names = [step.id for step in steps]
    if unknown := sorted(config.cluster.resources.keys() - {"default", *names}):
        raise InputError(f"cluster.resources names {unknown}, but takes default and {names}")
    if vertex:
        _check_vertex(config, out, names)
    pipeline = _pipeline(steps, config, out, image)
    try:
        if vertex:
            Path(file).write_text(_vertex_job(pipeline, out), encoding="utf-8")
        else:
            compiler.Compiler().compile(pipeline, file)
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}") from None


def _check_vertex(config: Config, out: str, steps: list[str]) -> None:
    if not out.startswith("gs://"):
        raise InputError(f"--vertex needs an output folder in gs://, not {out}")
    for wanted in map(config.cluster.resources_of, steps):
        if wanted.gpus and "/" in wanted.gpu_type:
            raise InputError(f"--vertex needs a gpu_type such as NVIDIA_L4, not {wanted.gpu_type}")


def _vertex_job(pipeline: BaseComponent, out: str) -> str:
    job = {
        "displayName": "intentrec",
        "pipelineSpec": MessageToDict(pipeline.pipeline_spec),
        "runtimeConfig": {"gcsOutputDirectory": files.join(out, "_intentrec", "vertex")},
    }
    return json.dumps(job, indent=1)


def _pipeline(steps: list[BaseNode], config: Config, default_out: str, image: str) -> BaseComponent:
    @dsl.pipeline(name="intentrec", description="One round. Needs Kubeflow Pipelines 2.5 or later.")
    def pipeline(logs: str = config.logs, out: str = default_out, cold: bool = False) -> None:
        tasks: dict[str, dsl.PipelineTask] = {}
        previous = None
        for step in steps:
            # The id differs for every run, so no step is skipped even if caching is forced on.
            given: dict[str, Any] = {"out": out, "run": dsl.PIPELINE_JOB_ID_PLACEHOLDER}
            given |= {} if previous else {"logs": logs, "cold": cold}
            for name, channel in step.inputs.items():
                given[name] = tasks[channel.producer_component_id].outputs[channel.output_key]
            task = _component(step, image, None if previous else _inert(config))(**given)
            task.set_display_name(step.id).set_caching_options(False)
            _set_limits(task, config.cluster.resources_of(step.id))
            if config.cluster.volume:
                kubernetes.mount_pvc(task, config.cluster.volume, config.cluster.mount)
            if previous:  # The steps take turns, since they share one database file.
                task.after(previous)
            previous = tasks[step.id] = task

    return pipeline


def _component(step: BaseNode, image: str, settings: str | None) -> BaseComponent:
    """Declares `step`'s pod, with its TFX artifacts. Only the first step is given `settings`."""
    parameters = {"out": str, "run": str} | ({"logs": str, "cold": bool} if settings else {})
    inputs, outputs = (
        {name: _ARTIFACT_TYPES.get(own.type_name, dsl.Artifact) for name, own in channels.items()}
        for channels in (step.inputs, step.outputs)
    )
    outputs |= ADDED_OUTPUTS.get(step.id, {})
    annotations = (
        parameters
        | {name: dsl.Input[kind] for name, kind in inputs.items()}
        | {name: dsl.Output[kind] for name, kind in outputs.items()}
    )

    def container(*values: object) -> dsl.ContainerSpec:
        flags = [f"--{name}={value}" for name, value in zip(parameters, values, strict=False)]
        flags += ["--executor-input", dsl.PIPELINE_TASK_EXECUTOR_INPUT_PLACEHOLDER]
        flags += [f"--settings={settings}"] if settings else []
        return dsl.ContainerSpec(image, ["intentrec", "step"], [step.id, *flags])

    # The SDK reads a component's name, inputs and outputs from its function.
    function: Any = container
    function.__name__ = step.id.lower()
    function.__signature__ = Signature(
        [
            Parameter(n, Parameter.POSITIONAL_OR_KEYWORD, annotation=a)
            for n, a in annotations.items()
        ]
    )
    return dsl.container_component(function)


def _inert(config: Config) -> str:
    """Returns the settings as JSON, escaped so that Kubeflow and Kubernetes substitute nothing."""
    text = config.model_dump_json(exclude={"logs"}, exclude_defaults=True)
    return text.replace("{{", "{\\u007b").replace("$", "\\u0024")


def _set_limits(task: dsl.PipelineTask, wanted: Resources) -> None:
    """Sets only limits, since Kubernetes then requests the same amounts."""
    if wanted.cpu:
        task.set_cpu_limit(f"{wanted.cpu:g}")
    if wanted.memory_gb:
        task.set_memory_limit(f"{wanted.memory_gb:g}G")
    if wanted.gpus:
        task.set_accelerator_type(wanted.gpu_type).set_accelerator_limit(wanted.gpus)
