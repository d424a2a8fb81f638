from distributed import Client, LocalCluster
from tfx.orchestration.pipeline import Pipeline

from intentrec.components.events import shuffle
from intentrec.pipeline.experiments.simulator import simulate
from intentrec.pipeline.graph import DataSteps
from intentrec.pipeline.runners.beam import beam_args
from intentrec.pipeline.runners.local import run_steps
from intentrec.schemas.config import Config
from tests.support import Prepared


def examples(root, config):
    steps = DataSteps(config, str(root / "out")).steps
    pipeline = Pipeline(
        "data", str(root), components=steps, beam_pipeline_args=beam_args(config.beam)
    )
    run_steps(pipeline, str(root), {}, lambda step: None)
    splits = sorted(root.glob("Behaviour/*examples/*/Split-*"))
    return [Prepared(root, config, None, None).examples(split) for split in splits]


def test_two_dask_workers_give_the_local_runners_examples(tmp_path, monkeypatch):
    monkeypatch.setattr(shuffle, "ROWS_PER_SHARD", 2_000)
    log, logs = simulate(users=300), tmp_path / "logs"
    logs.mkdir()
    for part in range(4):
        log[part::4].to_csv(logs / f"{part}.csv")
    local = examples(tmp_path / "local", Config(logs=str(logs)))
    places = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with LocalCluster(n_workers=2, threads_per_worker=1, **places) as cluster:
        beam = {
            "runner": "DaskRunner",
            "options": {"dask_client_address": cluster.scheduler_address},
        }
        remote = examples(tmp_path / "dask", Config(logs=str(logs), beam=beam))
        with Client(cluster) as client:
            done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(done) == 2
    assert min(done.values()) > 5
    assert len(local) == 3
    assert all(local)
    assert remote == local
