import json
import subprocess

import tests.shard  # noqa: F401
from intentrec.pipeline.cli.main import main
from intentrec.pipeline.experiments.simulator import simulate
from tests.kubeflow import commands, read_spec
from tests.site import Site, days

LOG = simulate(users=300, items_per_topic=15, days=18)


def test_two_rounds_publish_and_a_refusal_fails_the_third(tmp_path, environment):
    site, file = Site(tmp_path, scheme="file://"), tmp_path / "pipeline.yaml"
    assert main(["compile", "unused", "--image=a", "--out=unused", "-o", str(file)]) == 0

    def run(number, log, start):
        site.write(number, log)
        places = {"logs": site.config().logs, "out": site.out.path}
        statuses = list(map(start, commands(read_spec(file), f"run-{number}", **places)))
        metrics = json.loads((site.path / "metrics.json").read_text())
        assert statuses[:-1] == [0] * (len(metrics["seconds"]) - 1) == [0] * 14
        return statuses[-1], metrics["verdict"], metrics["start"], metrics["serving"]["version"]

    def as_a_pod(command):
        own = tmp_path / f"pod-{len(list(tmp_path.glob('pod-*')))}"
        own.mkdir()
        return subprocess.run(command, cwd=own, env=environment | {"TMPDIR": str(own)}).returncode

    assert run(1, days(LOG, 0, 12), as_a_pod) == (0, "published", "cold", 1)
    assert run(2, days(LOG, 12, 15), as_a_pod) == (0, "published", "warm", 2)
    broken = days(LOG, 15, 18).assign(event_type="impression", item_id="toys-1")
    assert run(3, broken, lambda command: main(command[1:])) == (3, "refused", "warm", 2)
