import os
import time
from contextlib import suppress

import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from distributed import Client, LocalCluster, default_client
from tfx.orchestration.pipeline import Pipeline

from intentrec.components.events import shuffle
from intentrec.components.runtime.machine import usable_threads
from intentrec.components.runtime.workers import Workers
from intentrec.pipeline.experiments.simulator import simulate
from intentrec.pipeline.graph import DataSteps
from intentrec.pipeline.runners.beam import beam_args
from intentrec.pipeline.runners.local import run_steps
from intentrec.schemas.config import BeamConfig, Config
from tests.support import Prepared


def examples(root, config):
    steps = DataSteps(config, str(root / "out")).steps
    pipeline = Pipeline(
        "data", str(root), components=steps, beam_pipeline_args=beam_args(config.beam)
    )
    run_steps(pipeline, str(root), {}, lambda step: None)
    splits = sorted(root.glob("Behaviour/*examples/*/Split-*"))
    return [Prepared(root, config, None, None).examples(split) for split in splits]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("dask"))
    places = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": folder}
    with LocalCluster(n_workers=2, threads_per_worker=1, **places) as cluster:
        yield cluster
        with suppress(ValueError):  # Beam leaves a client open for each job.
            while True:
                default_client().close()


def on(cluster, **options):
    options = {"dask_client_address": cluster.scheduler_address} | options
    return BeamConfig(runner="DaskRunner", options=options)


def test_two_dask_workers_give_the_local_runners_examples(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(shuffle, "ROWS_PER_SHARD", 2_000)
    log, logs = simulate(users=150), tmp_path / "logs"
    logs.mkdir()
    for part in range(4):
        log[part::4].to_csv(logs / f"{part}.csv")
    local = examples(tmp_path / "local", Config(logs=str(logs)))
    beam = on(cluster, min_job_seconds="0")
    remote = examples(tmp_path / "dask", Config(logs=str(logs), beam=beam))
    with Client(cluster) as client:
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(done) == 2
    assert min(done.values()) > 0
    assert len(local) == 3
    assert all(local)
    assert remote == local


def test_only_work_that_would_take_long_goes_to_the_cluster(cluster, tmp_path):
    first, tasks = usable_threads(), range(usable_threads() * 3)

    def task(number):
        time.sleep(0.1)
        return number, os.getpid()

    def ran_here(**options):
        workers = Workers(PipelineOptions(beam_args(on(cluster, **options))), str(tmp_path))
        numbers, processes = zip(*workers.map(task, tasks), strict=True)
        assert list(numbers) == list(tasks)
        return [process == os.getpid() for process in processes]

    assert all(ran_here())
    assert ran_here(min_job_seconds="0.15") == [number < first for number in tasks]
