"""`intentrec run --every`: stays up, and starts a round whenever the log has changed.

Each round is a process of its own, forked from one that has already imported TFX. So it starts at
once, gives the model that a separate command would, and leaves no memory behind.
"""

import argparse
import multiprocessing
import signal
import sys
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime

from intentrec.components.logs.find import find_files, find_log_files
from intentrec.components.output.folder import OutputFolder
from intentrec.components.output.history import latest_round
from intentrec.components.runtime import files
from intentrec.pipeline.cli.shared import BAD_INPUT, DONE, REFUSED, exit_status, folder_of
from intentrec.schemas.config import load_config
from intentrec.schemas.errors import InputError

_POLL_SECONDS = 0.2
_LOOKING_SHARE = 0.05  # At most this share of the time goes on listing the log.
_RETRY_SECONDS = 30  # A round that failed is tried again no sooner, unless something changes.


def run_every(options: argparse.Namespace) -> int:
    """Runs rounds until SIGTERM or SIGINT. A round that is stopped midway changes nothing."""
    folder, stop = folder_of(options), threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([f"{__package__}.preload", __name__])
    handled, retry_at = None, float("inf")
    while not stop.is_set():
        started, state = time.monotonic(), _state(options, folder)
        if state == handled and started < retry_at:
            stop.wait(max(_POLL_SECONDS, (time.monotonic() - started) / _LOOKING_SHARE))
            continue
        process = processes.Process(target=_one_round, args=(options,))
        process.start()
        while process.is_alive():
            process.join(_POLL_SECONDS)
            if stop.is_set():
                process.kill()
        is_settled = process.exitcode in (DONE, BAD_INPUT, REFUSED)
        handled, retry_at = state, float("inf") if is_settled else started + _RETRY_SECONDS
        if process.exitcode == REFUSED and (latest := latest_round(folder)) and latest.restored:
            handled = None  # That refusal left its events for the next round.
        if not stop.is_set():
            now = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"
            print(f"{now}: the round's status was {process.exitcode}. Waiting.", file=sys.stderr)
        stop.wait(started + options.every - time.monotonic())
    return DONE


def _one_round(options: argparse.Namespace) -> None:
    from intentrec.pipeline.cli.run import run_once

    sys.exit(exit_status(run_once, options))


def _state(options: argparse.Namespace, folder: OutputFolder) -> object:
    """Something that differs whenever a round might end otherwise."""
    try:
        config = load_config(options.source, options.set)
        paths = find_log_files(config, folder.own_paths).paths
        paths += find_files(config.items).paths if config.items else []
    except (InputError, OSError) as error:
        return str(error)
    stamps = {}
    for path in paths:
        with suppress(OSError):  # It was removed just now.
            stamps[path] = files.stamp(path)
    return config.model_dump_json(), stamps, folder.hold()
