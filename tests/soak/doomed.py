"""Rounds that meet a fate in one step. Each runs in a process of its own."""

import os
import resource
import shutil
import signal
import sys
import threading
import time
from pathlib import Path

from intentrec.components.runtime import files
from intentrec.pipeline.cli import main as cli
from intentrec.pipeline.runners import local


def _before(step, action):
    """Takes the earlier steps' artifacts from an earlier round that got this far, to save time."""
    run_steps, run = local.run_steps, local.LocalDagRunner.run_with_ir

    def watched(pipeline, root, seconds, on_step):
        saved = Path(root).parents[3] / "before"
        if (saved / step).exists():
            shutil.copytree(saved / step, root, dirs_exist_ok=True)
            local.LocalDagRunner.run_with_ir = lambda *_: None

        def started(name):
            on_step(name)
            if os.path.exists(root) and not (saved / name).exists():
                shutil.copytree(root, saved / name)
            if step in seconds:  # It was over before the fate could strike.
                os.kill(os.getpid(), signal.SIGKILL)
            if name == step:
                local.LocalDagRunner.run_with_ir = run
                action(Path(root, step))

        run_steps(pipeline, root, seconds, started)

    local.run_steps = watched


def _kill_at_first_output(folder):
    def watch():
        while not any(names for _, _, names in os.walk(folder)):
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def _kill_while_copying_the_export(folder):
    copy_file = files.copy_file

    def dying(source, target):
        copy_file(source, target)
        if target.endswith("saved_model.pb"):
            os.kill(os.getpid(), signal.SIGKILL)

    files.copy_file = dying


def killed(arguments, step):
    _before(step, _kill_while_copying_the_export if step == "Pusher" else _kill_at_first_output)
    sys.exit(cli.main(arguments))


def _leave_no_room(folder):
    """TFX's database can still grow a little, but no library can write an export."""
    limit = folder.with_name("metadata.sqlite").stat().st_size + 50_000
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))


def out_of_space(arguments, step):
    _before(step, _leave_no_room)
    sys.exit(cli.main(arguments))


def stalled(arguments, step, has_stalled):
    _before(step, lambda folder: (has_stalled.set(), time.sleep(120)))
    sys.exit(cli.main(arguments))
