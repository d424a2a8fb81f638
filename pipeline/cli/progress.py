"""Keeps the terminal quiet: one line of progress there, and the libraries' output in a file."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from rich.console import Console


@contextmanager
def quiet_progress(log: IO[str]) -> Iterator[Callable[[str], None]]:
    """Sends all output to the file `log`, and yields a function to call as each step starts."""
    with redirected(log) as terminal:
        console = Console(file=terminal, highlight=False, markup=False)
        step, started = "Starting", time.perf_counter()

        def report() -> None:
            console.print(f"{step:<22}{time.perf_counter() - started:6.1f} s", style="dim")

        with console.status(step) as status:

            def on_step(name: str) -> None:
                nonlocal step, started
                report()
                step, started = name, time.perf_counter()
                status.update(name)

            yield on_step
            report()


def _is_news(record: logging.LogRecord) -> bool:
    """Drops the messages that TFX repeats for every pair of steps and for every input."""
    return not str(record.msg).startswith(("Skipping component", "ArtifactQuery."))


@contextmanager
def redirected(log: IO[str]) -> Iterator[IO[str]]:
    """Redirects stdout and stderr to `log`, and yields a stream to the terminal.

    It swaps the file descriptors, since TensorFlow's C++ code bypasses `sys.stderr`.
    """
    streams = (sys.stdout, sys.stderr)
    saved = [os.dup(descriptor) for descriptor in (1, 2)]
    logging.basicConfig(
        stream=log, level=logging.INFO, format="%(asctime)s %(name)s: %(message)s", force=True
    )
    logging.getLogger("absl").addFilter(_is_news)
    try:
        for descriptor, stream in enumerate(streams, 1):
            stream.flush()
            os.dup2(log.fileno(), descriptor)
        with open(saved[1], "w", closefd=False, encoding="utf-8") as terminal:
            yield terminal
    finally:
        for descriptor, stream in enumerate(streams, 1):
            with suppress(OSError):  # The log's disk may be full.
                stream.flush()
            os.dup2(saved[descriptor - 1], descriptor)
            os.close(saved[descriptor - 1])
        logging.basicConfig(handlers=[logging.NullHandler()], force=True)
