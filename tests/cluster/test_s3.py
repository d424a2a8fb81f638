"""The life of an output folder on a real S3 server. The tests share it, and run in order."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import boto3
import pandas as pd
import pytest

from intentrec.components.output.folder import GRAPH, OutputFolder
from intentrec.components.output.leases import holders
from intentrec.components.output.locks import serving_lock
from intentrec.components.output.pruning import prune
from intentrec.components.runtime import files
from intentrec.pipeline.cli.main import main
from intentrec.pipeline.experiments.simulator import simulate
from intentrec.pipeline.rounds import run_round
from intentrec.schemas.config import load_config
from tests.cluster.servers import free_addresses, running
from tests.site import days

LOG = simulate(users=300, items_per_topic=15, days=18)
# Both are whole buckets, with no key.
LOGS, OUT = "s3://logs", OutputFolder("s3://out")
RUN = ["run", LOGS, "--out", OUT.path]
QUICK = ["rewards.click=1", "training.max_passes=1", "model.intent=none", "model.width=16"]
UNGATED = [*QUICK, "gate.enabled=false"]
INTENTREC = os.path.join(os.path.dirname(sys.executable), "intentrec")

# It dies when two of a version's files are in place. Its locks run out sooner than real ones.
KILLED_WHILE_PUBLISHING = """
import itertools, os, signal, sys
from apache_beam.io.filesystems import FileSystems
from intentrec.components.output import locks
from intentrec.pipeline.cli.main import main

locks._LEASE_SECONDS, rename, moved = 3, FileSystems.rename, itertools.count()

def dying(sources, targets):
    if next(moved) == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    rename(sources, targets)

FileSystems.rename = dying
main(sys.argv[1:])
"""


@pytest.fixture(scope="module", autouse=True)
def s3(tmp_path_factory):
    folder, [address] = tmp_path_factory.mktemp("minio"), free_addresses(1)
    user, password = "made-up-user", "made-up-password"
    server = {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password}
    server |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    client = {
        "AWS_ENDPOINT_URL": f"http://{address}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": user,
        "AWS_SECRET_ACCESS_KEY": password,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    arguments = ["server", folder / "data", "--address", address]
    ready = f"http://{address}/minio/health/cluster"
    with (
        pytest.MonkeyPatch.context() as patch,
        running("minio", arguments, folder, ready, env=server),
    ):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in client.items():
            patch.setenv(name, value)
        s3 = boto3.Session().client("s3")
        for bucket in ("logs", "out", "other"):
            s3.create_bucket(Bucket=bucket)
        yield s3


def flags(settings):
    return [f"--set={setting}" for setting in settings]


def add_to_log(name, log):
    files.write_bytes(f"{LOGS}/events/{name}.parquet", log.to_parquet())


def outcome():
    metrics = json.loads(files.read_bytes(OUT.metrics))
    return metrics["verdict"], metrics["start"], metrics["serving"]["version"]


def test_files_of_any_size_come_back_and_markers_are_not_files(s3):
    s3.put_object(Bucket="other", Key="sizes/folder/")
    sizes = {"empty": 0, "small": 1, "in_parts": 11 << 20}
    for name, size in sizes.items():
        content = os.urandom(size)
        files.write_bytes(f"s3://other/sizes/{name}", content)
        assert files.read_bytes(f"s3://other/sizes/{name}") == content
    assert files.file_sizes("s3://other/sizes") == sizes
    files.remove_tree("s3://other/sizes")
    assert s3.list_objects_v2(Bucket="other")["KeyCount"] == 0


def test_a_first_round_publishes_and_keeps_another_out():
    add_to_log("first", days(LOG, 0, 12))
    others = []

    def start_another(step):
        if step == "Ingest":
            others.append(subprocess.run([INTENTREC, *RUN], capture_output=True, text=True))

    run_round(load_config(LOGS, UNGATED), OUT.path, start_another)
    assert outcome() == ("published", "cold", 1)
    assert [other.returncode for other in others] == [1]
    assert "another round is running" in others[0].stderr


def test_places_that_cannot_work_are_refused(capfd):
    assert main(["run", LOGS, "--out=s3://missing"]) == 2
    assert "cannot write to s3://missing" in capfd.readouterr().err
    assert main(["run", "s3://other", "--out=s3://other/out"]) == 2
    assert "there is no log at s3://other" in capfd.readouterr().err
    assert main(["run", LOGS, "--out=s3://other/out", "--set=cluster.work=s3://other/work"]) == 2
    assert "which TensorFlow cannot open" in capfd.readouterr().err


def test_a_second_round_starts_warm_and_recommends(tmp_path):
    add_to_log("second", days(LOG, 12, 15))
    assert main([*RUN, *flags(UNGATED)]) == 0
    assert outcome() == ("published", "warm", 2)
    assert b"step " in files.read_bytes(f"{OUT.path}/intentrec.log")
    assert main(["recommend", OUT.path, LOGS, "-o", str(tmp_path / "all.parquet")]) == 0
    assert set(pd.read_parquet(tmp_path / "all.parquet").user_id) == set(days(LOG, 0, 15).user_id)


def test_a_refusal_leaves_the_version_that_serves():
    add_to_log("broken", days(LOG, 15, 18).assign(event_type="renamed"))
    assert main([*RUN, *flags(QUICK)]) == 3
    assert outcome() == ("refused", "warm", 2)


def test_a_rollback_serves_the_first_model_again():
    assert main(["rollback", OUT.path]) == main(["history", OUT.path]) == 0
    assert OUT.versions() == [1, 2, 3]
    assert OUT.now_serving().model_id == OUT.version_record(1).model_id


def test_a_takedown_that_is_killed_changes_nothing_and_the_next_publishes(tmp_path):
    files.write_text("s3://other/items.csv", "item_id,available\ntoys-1,false\n")
    arguments, before = [*RUN, *flags([*QUICK, "items=s3://other/items.csv"])], OUT.now_serving()
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_PUBLISHING, *arguments])
    assert killed.returncode == -signal.SIGKILL
    wreck = files.list_files(OUT.version_path(4))
    assert len(wreck) == 2
    assert GRAPH not in wreck
    assert OUT.now_serving() == before
    assert main(["mirror", OUT.path, str(tmp_path)]) == 0
    assert sorted(os.listdir(tmp_path)) == ["1", "2", "3"]

    while holders(OUT.private("leases", "round")):
        time.sleep(0.2)
    assert main(arguments) == 3  # The rollback still holds new models, but not a takedown.
    assert files.numbered_children(OUT.serving) == [1, 2, 3, 5]
    assert OUT.now_serving().model_id == before.model_id
    assert OUT.now_serving().unavailable_items == 1
    assert main(["resume", OUT.path]) == 0
    assert OUT.hold() is None


def test_a_mirror_follows_the_versions(tmp_path):
    (tmp_path / "9").mkdir()
    (tmp_path / "9/someone_elses").touch()
    assert main(["mirror", OUT.path, str(tmp_path)]) == 0
    prune(OUT, keep_versions=2)
    assert main(["mirror", OUT.path, str(tmp_path)]) == 0
    assert sorted(os.listdir(tmp_path)) == ["2", "3", "5", "9"]
    assert files.file_sizes(str(tmp_path / "5")) == files.file_sizes(OUT.version_path(5))


def test_of_those_that_claim_at_once_one_at_a_time_has_the_lock():
    inside, seen = [], []

    def work(_):
        with serving_lock("s3://other/locked"):
            inside.append(1)
            time.sleep(0.1)
            seen.append(len(inside))
            inside.pop()

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(work, range(3)))
    assert seen == [1] * 3


def test_compare_writes_its_figures():
    arguments = [f"{LOGS}/events/first.parquet", "--out=s3://other/compared", *flags(QUICK)]
    assert main(["compare", *arguments, "--vary=model.dropout=0,0.3", "--seeds=2"]) == 0
    comparison = json.loads(files.read_bytes("s3://other/compared/comparison.json"))
    assert (len(comparison["variants"]), comparison["seeds"]) == (2, [0, 1])
