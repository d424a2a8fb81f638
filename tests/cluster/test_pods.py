import json
import subprocess
from pathlib import Path

import tests.bucket
from intentrec.pipeline.cli.main import main
from intentrec.pipeline.experiments.simulator import simulate
from tests.kubeflow import PipelineRun, containers, read_spec
from tests.site import Site, days

LOG = simulate(users=300, items_per_topic=15, days=18)
QUICK = ["--set=training.max_passes=1", "--set=model.intent=none", "--set=model.width=16"]
QUICK += ["--set=rewards.click=1"]


def test_the_pods_publish_a_round_and_a_refusal_fails_the_next(tmp_path, environment):
    """The log, the output and the work folder are in the stand-in for Google's store."""
    site, file = Site(tmp_path, scheme="file://"), tmp_path / "pipeline.yaml"

    def run(name, log, start, *settings):
        site.write(name, log)
        arguments = ["file:///unused", "--image=a", "--out=file:///unused", "-o", str(file)]
        assert main(["compile", *arguments, *QUICK, *settings]) == 0
        places = {"logs": site.config().logs, "out": site.out.path}
        pods = PipelineRun(read_spec(file), tmp_path / "kubeflow", name, **places)
        statuses = list(map(start, pods.commands))
        metrics = json.loads((site.path / "metrics.json").read_text())
        assert statuses[:-1] == [0] * (len(metrics["seconds"]) - 1)
        report = pods.outputs("report")
        ndcg = metrics["evaluation"]["accuracy"].get("model", {}).get("ndcg")
        assert report["metrics"].metadata.get("model_ndcg_at_10") == ndcg
        assert report["metrics"].metadata["gate_passed"] == (metrics["verdict"] == "published")
        assert metrics["verdict"].capitalize() in Path(report["page"].path).read_text()
        return pods, (statuses[-1], metrics["start"], metrics["serving"]["version"])

    def as_a_pod(command):
        own = tmp_path / f"pod-{command[2]}"
        own.mkdir()
        return subprocess.run(command, cwd=own, env=environment | {"TMPDIR": str(own)}).returncode

    pods, outcome = run("first", days(LOG, 0, 15), as_a_pod, "--set=gate.enabled=false")
    assert outcome == (0, "cold", 1)
    assert pods.outputs("pusher")["version"].metadata["folder"] == site.out.version_path(1)
    for task in containers(read_spec(file)):
        for name, artifact in pods.outputs(task).items():
            assert Path(artifact.path).is_file()
            if name != "metrics":
                assert any(tests.bucket.on_disk(artifact.metadata["folder"]).iterdir())

    broken = days(LOG, 15, 18).assign(event_type="renamed")
    assert run("second", broken, lambda command: main(command[1:]))[1] == (3, "warm", 1)
