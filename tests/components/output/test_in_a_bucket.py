"""Publishing and locking where nothing is atomic but the writing of one object."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from intentrec.components.output.folder import OutputFolder
from intentrec.components.output.leases import Lease
from intentrec.components.output.locks import claim_round, round_lock, serving_lock
from intentrec.components.output.pruning import sweep_versions
from intentrec.components.output.versions import publish, restorable_versions, rollback
from intentrec.components.runtime import files
from intentrec.pipeline.experiments.simulator import simulate
from intentrec.schemas.errors import Busy
from tests.bucket import Bucket
from tests.site import Site, days

LOG = simulate(users=40, items_per_topic=5)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("bucket"), scheme="bucket://")
    for day in (6, 7, 8):
        site.write(day, days(LOG, 0 if day == 6 else day, day + 1))
        site.latest = site.round(output={"keep_versions": 2})
    return site


def test_rounds_start_warm_prune_and_roll_back(site):
    assert (site.latest.start, site.latest.data.files_parsed) == ("warm", 1)
    assert site.out.versions() == [2, 3]
    assert rollback(site.out) == (2, 4)


def test_folder_markers_are_not_files_and_go_with_their_folder(site, tmp_path):
    (tmp_path / "export/assets").mkdir(parents=True)
    (tmp_path / "export/variables").mkdir()
    (tmp_path / "export/variables/data").touch()
    export = f"bucket://{tmp_path}/export"
    assert files.exists(f"{export}/assets/")
    assert files.list_files(export) == ["variables/data"]
    files.copy_tree(export, str(tmp_path / "copy"))
    assert (tmp_path / "copy/variables/data").is_file()
    assert not files.exists(f"{site.out.version_path(1)}/")  # It was pruned.


@pytest.mark.parametrize("moved", range(4))
def test_a_publisher_that_dies_leaves_nothing_that_loads(site, monkeypatch, moved):
    before, rename, count = site.out.now_serving(), Bucket.rename, iter(range(moved))

    def dying(self, sources, targets):
        if next(count, None) is None:
            raise KeyboardInterrupt
        rename(self, sources, targets)

    monkeypatch.setattr(Bucket, "rename", dying)
    with pytest.raises(KeyboardInterrupt):
        publish(site.out, site.out.version_path(before.version), "other")
    number = int(files.read_bytes(site.out.private("highest_version")))
    wreck = files.list_files(site.out.version_path(number))
    assert len(wreck) == moved
    assert "saved_model.pb" not in wreck
    assert site.out.now_serving() == before
    sweep_versions(site.out)
    assert files.numbered_children(site.out.serving) == list(restorable_versions(site.out))
    monkeypatch.undo()
    assert publish(site.out, site.out.version_path(before.version), before.model_id) > number


def test_only_one_thread_at_a_time_has_the_lock(tmp_path):
    folder, inside, seen = OutputFolder(f"bucket://{tmp_path}"), [], []

    def work(_):
        with serving_lock(folder.path), serving_lock(folder.path):
            inside.append(1)
            time.sleep(0.05)
            seen.append(len(inside))
            inside.pop()

    with ThreadPoolExecutor(5) as threads:
        list(threads.map(work, range(5)))
    assert seen == [1] * 5


@pytest.mark.parametrize("scheme", ["", "bucket://"])
def test_a_lease_lasts_while_it_is_renewed_and_no_longer(tmp_path, scheme):
    out = f"{scheme}{tmp_path}"
    with claim_round(out, "a", 1, is_new=True).kept() as lease:
        time.sleep(1.2)
        assert not Lease(lease.folder, "b", 60).claim()
        lease.outlasts = True  # As if its pod had been killed.
    with pytest.raises(Busy), round_lock(out):
        pass
    time.sleep(1)
    with round_lock(out), ThreadPoolExecutor() as other, pytest.raises(Busy):
        other.submit(claim_round, out, "b", 60, is_new=True).result()
