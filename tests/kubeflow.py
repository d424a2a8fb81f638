"""Reads a compiled pipeline with Kubeflow's own classes, and fills it in as its driver does."""

import graphlib
import json

import yaml
from google.protobuf import json_format
from kfp.pipeline_spec import pipeline_spec_pb2


def read_spec(path):
    return json_format.ParseDict(
        next(yaml.safe_load_all(path.read_text())), pipeline_spec_pb2.PipelineSpec()
    )


def containers(spec):
    """By task, in the graph's order."""
    deployment = json_format.ParseDict(
        json_format.MessageToDict(spec.deployment_spec),
        pipeline_spec_pb2.PipelineDeploymentConfig(),
    )
    tasks = spec.root.dag.tasks
    order = graphlib.TopologicalSorter({name: task.dependent_tasks for name, task in tasks.items()})
    labels = {
        name: spec.components[tasks[name].component_ref.name].executor_label for name in tasks
    }
    return {name: deployment.executors[labels[name]].container for name in order.static_order()}


def commands(spec, run_id, **given):
    defaults = spec.root.input_definitions.parameters
    given = {k: json_format.MessageToDict(p.default_value) for k, p in defaults.items()} | given
    for name, container in containers(spec).items():
        arguments = list(container.args)
        for key, source in spec.root.dag.tasks[name].inputs.parameters.items():
            value = given.get(source.component_input_parameter)
            if source.HasField("runtime_value"):
                value = {"{{$.pipeline_job_uuid}}": run_id}[
                    source.runtime_value.constant.string_value
                ]
            text = value if isinstance(value, str) else json.dumps(value)
            arguments = [
                a.replace(f"{{{{$.inputs.parameters['{key}']}}}}", text) for a in arguments
            ]
        yield [*container.command, *arguments]
