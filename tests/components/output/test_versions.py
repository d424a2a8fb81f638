import contextlib
import itertools
import json
import shutil
import subprocess
import sys
from unittest import mock

import pytest

from intentrec.components.logs.find import Found
from intentrec.components.logs.items import Items
from intentrec.components.output import pruning
from intentrec.components.output.history import round_numbers
from intentrec.components.output.start import choose_start
from intentrec.components.output.verdicts import quick_verdict
from intentrec.components.output.versions import restorable_versions, resume, rollback
from intentrec.components.runtime import files
from intentrec.pipeline.cli.main import main
from intentrec.pipeline.experiments.simulator import simulate
from intentrec.schemas.errors import InputError
from tests.site import Site, contents, days

LOG = simulate(users=40, items_per_topic=5)


def add_day(site, day, **settings):
    site.write(day, days(LOG, day, day + 1))
    return site.round(**settings)


@pytest.fixture(scope="module")
def three_rounds(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("three"))
    site.write("old", days(LOG, 0, 6))
    for day in (6, 7, 8):
        add_day(site, day)
    return site


@pytest.fixture
def site(three_rounds, tmp_path):
    return Site(shutil.copytree(three_rounds.path.parent, tmp_path / "site [1]"))


def graph(site, version=None):
    return (
        site.path / "serving" / str(version or site.out.versions()[-1]) / "saved_model.pb"
    ).read_text()


def test_each_rollback_goes_further_back_and_serves_as_the_highest_version(site):
    assert rollback(site.out) == (2, 4)
    assert graph(site) == graph(site, 2)
    assert rollback(site.out) == (1, 5)
    with pytest.raises(InputError, match=r"no earlier version.*1, 2, 3, 4, 5"):
        rollback(site.out)
    with pytest.raises(InputError, match="no version 9"):
        rollback(site.out, 9)
    assert rollback(site.out, 3) == (3, 6)
    assert rollback(site.out, 6) == (6, 6)
    assert json.loads((site.path / "metrics.json").read_text())["serving"]["version"] == 6


def test_after_resume_a_round_continues_from_the_restored_model(site):
    rollback(site.out)
    assert (
        quick_verdict(site.out, site.config(), Found([], []), Items(), cold=True).verdict == "held"
    )
    assert (resume(site.out), resume(site.out)) == (True, False)
    metrics = add_day(site, 9)
    assert (metrics.serving.version, metrics.data.new_events) == (5, len(days(LOG, 8, 10)))
    assert rollback(site.out) == (2, 6)  # Not 3, which was taken down.


@pytest.mark.parametrize("is_resumed", [False, True])
@pytest.mark.parametrize("passed", [False, True])
def test_a_rollback_holds_against_a_round_that_is_running(site, is_resumed, passed):
    site.write(9, days(LOG, 9, 10))
    site.begin()
    rollback(site.out)
    if is_resumed:
        resume(site.out)
    metrics = site.finish(passed)
    assert (metrics.verdict, metrics.serving.version, metrics.data.refused) == ("held", 4, [])
    assert len(list(site.path.glob("_intentrec/models/*"))) == 3


def test_a_version_number_is_never_used_twice(site):
    shutil.rmtree(site.path / "serving/3")
    assert add_day(site, 9).serving.version == 4


def test_pruning_keeps_the_newest_and_whatever_we_did_not_write(site, monkeypatch):
    monkeypatch.setattr(pruning, "ROUNDS_IN_HISTORY", 2)
    shutil.copytree(site.path / "serving/1", site.path / "serving/0")
    folders = [site.path, *(path for path in site.path.glob("_intentrec/*") if path.is_dir())]
    theirs = [
        folder / "notes.txt"
        for folder in (*folders, site.path / "serving", site.path / "serving/2")
    ]
    for path in theirs:
        path.write_text("mine")
    copy = contents(site.path / "serving/0")
    add_day(site, 9, output={"keep_versions": 2})
    assert list(restorable_versions(site.out)) == [0, 3, 4]
    assert not (site.path / "serving/1").exists()
    assert all(path.exists() for path in theirs)
    assert contents(site.path / "serving/0") == copy
    assert len(list(site.path.glob("_intentrec/models/*/checkpoint.npz"))) == 3
    assert round_numbers(site.out) == [3, 4]


def test_a_version_that_someone_else_put_there_means_a_cold_start_above_it(site):
    files.write_text(str(site.path / "serving/20/saved_model.pb"), "theirs")
    metrics = add_day(site, 9, output={"keep_versions": 1})
    assert (metrics.start, site.out.versions()) == ("cold", [20, 21])
    assert "no training state for version 20" in metrics.reason


class Killed(BaseException):
    pass


@pytest.mark.parametrize("action", ["publish", "rollback"])
def test_a_stop_at_any_write_leaves_a_whole_version_serving(site, tmp_path, monkeypatch, action):
    site.write(9, days(LOG, 9, 10))
    site.begin(output={"keep_versions": 2})
    saved, left = shutil.copytree(site.path, tmp_path / "saved"), [0]

    def stopping(call):
        def wrapped(path, *arguments, **options):
            left[0] -= str(site.path) in path
            if left[0] < 0:
                raise Killed
            return call(path, *arguments, **options)

        return wrapped

    for count in itertools.count():
        shutil.rmtree(site.path)
        shutil.copytree(saved, site.path)
        left[0] = count
        with monkeypatch.context() as patch, contextlib.suppress(Killed, RuntimeError):
            for name in ("create_file", "sync", "move_tree", "remove_file", "remove_tree"):
                patch.setattr(files, name, stopping(getattr(files, name)))
            site.finish() if action == "publish" else rollback(site.out)
        serving = site.out.now_serving()
        assert serving.version in restorable_versions(site.out)
        assert graph(site) == serving.model_id
        assert choose_start(site.out, site.config(), cold=False).warm
        pruning.prune(site.out, keep_versions=1)
        assert len(site.out.versions()) == len(list(site.path.glob("_intentrec/models/*"))) == 1
        if left[0] >= 0:
            break
    assert count > 6


def test_the_commands_are_quiet_and_light(site):
    program = (
        "import sys; from intentrec.pipeline.cli.main import main\n"
        "for name in ('rollback', 'history', 'resume'): assert not main([name, sys.argv[1]])\n"
        "assert not {'tensorflow', 'tfx'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, site.path], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("published") == 3
    assert "Serving: version 4 (round 2)" in done.stdout
    assert "held since the rollback to version 2" in done.stdout


def test_history_as_json(site, capsys):
    assert main(["history", str(site.path), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert [(one["round"], one["start"]) for one in found["rounds"]] == [
        (1, "cold"),
        (2, "warm"),
        (3, "warm"),
    ]
    assert (found["serving"], found["hold"]) == (found["versions"][-1], None)


@pytest.mark.parametrize("command", ["history", "rollback", "resume"])
def test_a_folder_that_is_not_ours_or_is_from_a_later_release_exits_2(
    site, tmp_path, capsys, command
):
    assert main([command, str(tmp_path / "typo")]) == 2
    assert not (tmp_path / "typo").exists()
    (site.path / "folder.json").write_text('{"format": 99}')
    assert main([command, str(site.path)]) == 2
    assert "a later release" in capsys.readouterr().err


def test_a_rollback_that_fails_leaves_the_hold_as_it_was(site, monkeypatch):
    def fail_to_roll_back():
        with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
            patch.setattr(files, "copy_tree", mock.Mock(side_effect=OSError("the disk is full")))
            rollback(site.out)

    fail_to_roll_back()
    assert site.out.hold() is None
    rollback(site.out)
    hold = site.out.hold()
    fail_to_roll_back()
    assert site.out.hold() == hold
