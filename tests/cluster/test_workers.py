"""Training with tf.distribute."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from intentrec.pipeline.experiments.simulator import simulate
from intentrec.pipeline.rounds import run_round
from intentrec.schemas.config import load_config
from tests.cluster.servers import free_addresses

SETTINGS = ["training.max_passes=3", "gate.enabled=false"]
ON_TWO_DEVICES = """
import sys, intentrec.models, tensorflow as tf
from intentrec.pipeline.cli.main import main

[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "log.parquet"
    simulate(users=600, items_per_topic=15).to_parquet(path)
    return str(path)


@pytest.fixture(scope="module")
def ndcg_alone(logs, tmp_path_factory):
    metrics = run_round(load_config(logs, SETTINGS), tmp_path_factory.mktemp("alone"))
    return metrics.evaluation.accuracy["model"].ndcg


def test_two_workers_reach_the_accuracy_of_one(logs, ndcg_alone, tmp_path, environment):
    out = tmp_path / "out"
    with ExitStack() as stack:
        for index in "01":
            worker = subprocess.Popen(["intentrec", "worker", out, index], env=environment)
            stack.callback(worker.kill)
        workers = f"training.workers={json.dumps(free_addresses(2))}"
        together = run_round(load_config(logs, [*SETTINGS, workers]), out)
    assert together.verdict == "published"
    assert len(list(out.glob("_intentrec/rounds/1/*/model_run/*/worker-[01]-*"))) == 4
    assert together.evaluation.accuracy["model"].ndcg == pytest.approx(ndcg_alone, rel=0.1)


def test_trainer_and_catch_up_share_two_devices_in_one_process(logs, ndcg_alone, tmp_path):
    """Logical CPUs stand in for GPUs. The round asks for a real one too, and must say so."""
    flags = [f"--set={setting}" for setting in (*SETTINGS, "cluster.resources.Trainer.gpus=1")]
    command = [sys.executable, "-c", ON_TWO_DEVICES, "run", logs, f"--out={tmp_path}", *flags]
    env = os.environ | {"CUDA_VISIBLE_DEVICES": "-1"}
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    assert done.returncode == 0, (tmp_path / "intentrec.log").read_text()[-5000:]
    assert len(list(tmp_path.glob("_intentrec/rounds/1/*/model_run/*/end.npz"))) == 2
    assert done.stdout.count("given a GPU, but TensorFlow cannot use it") == 1
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["evaluation"]["accuracy"]["model"]["ndcg"] == pytest.approx(ndcg_alone, rel=0.1)
