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
from tests.kubeflow import PipelineRun, containers, read_spec, settings_in
from tests.site import Site

DEPLOY = Path(__file__).parents[2] / "deploy"
STEPS = {step.id.lower() for step in build_steps(Config(logs="log"), "out")}


def compiled(file, source, *arguments):
    assert main(["compile", str(source), "--image=team/rec:1", "-o", str(file), *arguments]) == 0
    return file


def test_kubeflows_own_sdk_takes_the_pipeline(tmp_path):
    hostile = "{{workflow.uid}} $(HOME)"
    settings = [
        "--out=/data/out",
        "--set=cluster.resources.Trainer.gpus=2",
        f"--set=rewards.{hostile}=1",
    ]
    file = compiled(tmp_path / "pipeline.yaml", DEPLOY / "intentrec.yaml", *settings)
    loaded, spec = components.load_component_from_file(str(file)), read_spec(file)
    inputs = {name: wanted.default for name, wanted in loaded.component_spec.inputs.items()}
    assert inputs == {"logs": "/data/logs", "out": "/data/out", "cold": False}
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
    first = PipelineRun(spec, tmp_path, "1").commands[0]
    assert not re.search(r"{{|\$", " ".join(first))
    assert settings_in(first)["rewards"][hostile] == 1

    source = spec.root.dag.tasks["gate"].inputs.artifacts["model"].task_output_artifact
    assert (source.producer_task, source.output_artifact_key) == ("catchup", "model")
    shown = spec.components["comp-report"].output_definitions.artifacts
    assert {name: own.artifact_type.schema_title for name, own in shown.items()} == {
        "page": "system.HTML",
        "metrics": "system.Metrics",
    }


def test_the_form_for_vertex_is_a_pipeline_job(tmp_path):
    file = compiled(tmp_path / "job.json", "gs://logs/*.csv", "--out=gs://out", "--vertex")
    job = json_format.Parse(file.read_text(), pipeline_spec_pb2.PipelineJob())
    inner = json_format.MessageToDict(job.pipeline_spec)
    assert (
        containers(json_format.ParseDict(inner, pipeline_spec_pb2.PipelineSpec())).keys() == STEPS
    )
    assert job.runtime_config.gcs_output_directory.startswith("gs://out/")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("/data/logs --out=/data/out", "logs is /data/logs, which is on no shared volume"),
        ("/data/logs --out=out --set=cluster.volume=a", "--out is out, which"),
        ("/data/logs --out=/data/../out --set=cluster.volume=a", "no shared volume"),
        ("/database/logs --out=/data/out --set=cluster.volume=a", "no shared volume"),
        ("gs://a/logs --out=gs://a/out --set=items=items.csv", "items is items.csv"),
        ("far://logs --out=gs://a/out", "no such file system"),
        ("s3://a/logs --out=s3://a/out", "Set cluster.work"),
        (
            "/data/l --out=gs://a --set=cluster.volume=a --set=beam.runner=DataflowRunner",
            "mount no volume",
        ),
        ("gs://a/logs --out=gs://a/out --set=cluster.resources.Trainor.cpu=1", "['Trainor']"),
        ("gs://a --out=gs://b --vertex --set=cluster.resources.Trainer.gpus=1", "NVIDIA_L4"),
        ("gs://a --out=s3://b --vertex --set=cluster.work=gs://c", "an output folder in gs://"),
        ("gs://a --out=gs://b --image=", "an image's name"),
    ],
)
def test_a_pipeline_that_could_not_run_is_refused(tmp_path, capfd, arguments, message):
    """Compiling opens none of these paths."""
    file = tmp_path / "pipeline.yaml"
    assert main(["compile", "--image=a", "-o", str(file), *arguments.split()]) == 2
    assert message in capfd.readouterr().err
    assert not file.exists()


def test_a_server_that_fills_in_no_run_id_is_named_as_too_old(tmp_path, capfd):
    flags = [f"--out={tmp_path}", "--logs=log", "--settings={}"]
    assert main(["step", "Incumbent", "--run={{$.pipeline_job_uuid}}", *flags]) == 2
    assert "2.5 or later" in capfd.readouterr().err


def test_the_lock_spans_a_rounds_pods_and_a_verdict_ends_it(tmp_path, capfd):
    site = Site(tmp_path)
    site.write("log", simulate(users=20))
    site.round()
    site.write("copy", simulate(users=20))  # So that only Split can tell that nothing is new.
    volume = ["--set=cluster.volume=a", f"--set=cluster.mount={tmp_path}"]
    spec = read_spec(compiled(tmp_path / "a.yaml", site.logs, f"--out={site.path}", *volume))
    runs = [PipelineRun(spec, tmp_path, name) for name in "ab"]
    one, other = ([command[1:] for command in run.commands] for run in runs)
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
    assert "skipped" in runs[0].outputs("trainer")["model"].metadata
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
