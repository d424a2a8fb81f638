"""Training with tf.distribute."""

import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from intentrec.pipeline.experiments.simulator import simulate
from intentrec.pipeline.rounds import run_round
from intentrec.schemas.config import Config

TWO_DEVICES = """
import sys, numpy as np, intentrec.models, tensorflow as tf
from intentrec.components.catalog import read_catalog
from intentrec.models.training.strategy import Team
from intentrec.models.training.loop import Training
from intentrec.schemas.config import Config

[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
catalog, logs, *paths = sys.argv[1:]
for team in (Team(), Team(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]))):
    config = Config(logs="", model={"encoder": "memory"})
    training = Training(read_catalog(catalog), config, paths, np.ones(2048), team=team)
    print(team.replicas, training.run(150, 600, logs).figures["policy_loss"])
"""


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return "{}:{}".format(*probe.getsockname())


def test_two_workers_reach_the_accuracy_of_one(tmp_path, environment):
    simulate().to_parquet(tmp_path / "log.parquet")
    logs, out = str(tmp_path / "log.parquet"), tmp_path / "two"
    alone = run_round(Config(logs=logs), tmp_path / "one")
    with ExitStack() as stack:
        for index in "01":
            worker = subprocess.Popen(["intentrec", "worker", out, index], env=environment)
            stack.callback(worker.kill)
        workers = [free_address(), free_address()]
        together = run_round(Config(logs=logs, training={"workers": workers}), out)
    assert together.verdict == "published"
    assert len(list(out.glob("_intentrec/rounds/1/*/model_run/*/worker-[01]-*"))) == 4
    one, two = (metrics.evaluation.accuracy["model"].ndcg for metrics in (alone, together))
    assert two == pytest.approx(one, rel=0.05)


def test_two_devices_learn_as_fast_as_one(shop, tmp_path):
    """Logical CPUs stand in for GPUs."""
    arguments = [shop.folder / "at_cutoff", tmp_path, *shop.paths()]
    done = subprocess.run(
        [sys.executable, "-c", TWO_DEVICES, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-5000:]
    losses = dict(map(str.split, done.stdout.splitlines()))
    assert float(losses["2"]) == pytest.approx(float(losses["1"]), rel=0.05)
