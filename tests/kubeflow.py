"""Reads a compiled pipeline with Kubeflow's own classes, and fills it in with its SDK's code."""

import graphlib
import json

import yaml
from google.protobuf import json_format
from kfp.local import executor_input_utils, executor_output_utils, placeholder_utils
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


class PipelineRun:
    """Each task's command, for a run with the parameters `given` and its artifacts under `root`."""

    def __init__(self, spec, root, run_id, **given):
        defaults = spec.root.input_definitions.parameters
        given = {k: json_format.MessageToDict(p.default_value) for k, p in defaults.items()} | given
        self.commands, self._tasks = [], {}
        for name, container in containers(spec).items():
            task, values = spec.root.dag.tasks[name], {}
            for key, source in task.inputs.parameters.items():
                constant = source.runtime_value.constant.string_value
                values[key] = given.get(
                    source.component_input_parameter,
                    constant.replace("{{$.pipeline_job_uuid}}", run_id),
                )
            component = pipeline_spec_pb2.ComponentSpec()
            component.CopyFrom(spec.components[task.component_ref.name])
            component.input_definitions.ClearField("artifacts")  # No command opens them.
            folder = str(root / run_id / name)
            inputs = executor_input_utils.construct_executor_input(component, values, folder, True)
            as_dict = executor_input_utils.executor_input_to_dict(inputs, component)
            command = [*container.command, *container.args]
            self.commands.append(
                placeholder_utils.replace_placeholders(
                    command, as_dict, "intentrec", name, str(root), run_id
                )
            )
            self._tasks[name] = inputs, component

    def outputs(self, task):
        """The artifacts that Kubeflow would record for a task that has run, by name."""
        return executor_output_utils.get_outputs_for_task(*self._tasks[task])


def settings_in(command):
    return json.loads(command[-1].removeprefix("--settings="))
