"""The compiled pipeline and the manifests. tests/cluster runs whole rounds in processes."""

import json
import re
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from google.protobuf import json_format
from kfp import components
from kfp.kubernetes import kubernetes_executor_config_pb2
from kfp.pipeline_spec import pipeline_spec_pb2

from intentrec.pipeline.cli.main import main
from intentrec.pipeline.experiments.simulator import simulate
from intentrec.pipeline.graph import build_steps
from intentrec.pipeline.runners.beam import beam_args
from intentrec.schemas.config import BeamConfig, Config
from intentrec.schemas.errors import InputError
from tests.kubeflow import commands, containers, read_spec
from tests.site import Site

DEPLOY = Path(__file__).parents[2] / "deploy"
STEPS = {step.id.lower() for step in build_steps(Config(logs="log"), "out")}


def compiled(file, source, *arguments):
    assert main(["compile", str(source), "--image=team/rec:1", "-o", str(file), *arguments]) == 0
    return file


def test_kubeflows_own_sdk_takes_the_pipeline(tmp_path):
    hostile = "{{workflow.uid}} $(HOME)"
    (tmp_path / "a.yaml").write_text(
        (DEPLOY / "intentrec.yaml").read_text().replace("/data/l", "l")
    )
    settings = [
        "--out=/data/out",
        "--set=cluster.resources.Trainer.gpus=2",
        f"--set=rewards.{hostile}=1",
    ]
    file = compiled(tmp_path / "pipeline.yaml", tmp_path / "a.yaml", *settings)
    loaded, spec = components.load_component_from_file(str(file)), read_spec(file)
    inputs = {name: wanted.default for name, wanted in loaded.component_spec.inputs.items()}
    assert inputs == {"logs": "logs", "out": "/data/out", "cold": False}
    assert not re.search(rf"(?i)resolver|{tmp_path}|{DEPLOY.parent}", file.read_text())
    assert not any(task.caching_options.enable_cache for task in spec.root.dag.tasks.values())

    pods = containers(spec)
    assert pods.keys() == STEPS
    assert {pod.image for pod in pods.values()} == {"team/rec:1"}
    trainer, split = pods["trainer"].resources, pods["split"].resources
    assert (trainer.accelerator.count, trainer.cpu_limit, trainer.memory_limit) == (2, 8, 16)
    assert (split.accelerator.count, split.cpu_limit, split.memory_limit) == (0, 2, 8)
    mounts = loaded.platform_spec.platforms["kubernetes"].deployment_spec.executors
    assert len(mounts) == len(STEPS)
    for mount in map(json_format.MessageToDict, mounts.values()):
        found = json_format.ParseDict(
            mount, kubernetes_executor_config_pb2.KubernetesExecutorConfig()
        )
        assert [(m.constant, m.mount_path) for m in found.pvc_mount] == [("intentrec", "/data")]
    first = next(commands(spec, "1"))
    assert not re.search(r"{{|\$", " ".join(first))
    assert json.loads(first[-1].partition("=")[2])["rewards"][hostile] == 1


def test_the_form_for_vertex_is_a_pipeline_job(tmp_path, capfd):
    file = compiled(tmp_path / "job.json", "far://logs/*.csv", "--out=far://out", "--vertex")
    job = json_format.Parse(file.read_text(), pipeline_spec_pb2.PipelineJob())
    inner = json_format.MessageToDict(job.pipeline_spec)
    assert (
        containers(json_format.ParseDict(inner, pipeline_spec_pb2.PipelineSpec())).keys() == STEPS
    )
    assert job.runtime_config.gcs_output_directory.startswith("far://out/")
    arguments = ["compile", "log.csv", "--image=a", "--out=out", "-o", str(file)]
    assert main([*arguments, "--set=cluster.resources.Trainor.cpu=1"]) == 2
    assert "names ['Trainor']" in capfd.readouterr().err


def test_the_lock_spans_a_rounds_pods_and_a_verdict_ends_it(tmp_path, capfd):
    site = Site(tmp_path)
    site.write("log", simulate(users=20))
    site.round()
    site.write("copy", simulate(users=20))  # So that only Split can tell that nothing is new.
    spec = read_spec(compiled(tmp_path / "pipeline.yaml", "elsewhere", f"--out={site.path}"))
    one, other = ([c[1:] for c in commands(spec, run, logs=str(site.logs))] for run in "ab")
    assert main(one[0]) == 0
    assert main(other[0]) == main(["run", str(site.logs), "--out", str(site.path)]) == 1
    assert capfd.readouterr().err.count("another round is running") == 2
    assert main(other[1]) == 2
    assert set(map(main, one[1:])) == {0}
    metrics = json.loads((site.path / "metrics.json").read_text())
    assert (metrics["verdict"], list(metrics["seconds"])) == (
        "unchanged",
        ["Incumbent", "Ingest", "Split"],
    )
    assert main(["rollback", str(site.path), "1"]) == 0
    assert main(other[0]) == 3


def test_beams_runner_and_options_are_settings():
    options = {"sdk_container_image": "rec:1", "experiments": ["a", "b"], "x": True, "y": False}
    found = beam_args(BeamConfig(runner="DataflowRunner", options=options))
    assert " ".join(found) == (
        "--runner=DataflowRunner --sdk_container_image=rec:1 --experiments=a --experiments=b --x"
    )
    with pytest.raises(InputError, match="sdk_container_image"):
        beam_args(BeamConfig(runner="FlinkRunner"))


@pytest.mark.parametrize("path", sorted(DEPLOY.glob("kubernetes/*.yaml")), ids=lambda p: p.name)
def test_the_manifests_follow_kubernetes_schemas(path):
    for manifest in yaml.safe_load_all(path.read_text()):
        kubernetes_validate.validate(manifest, "1.33", strict=True)
