"""Starts real servers on loopback. `make test-cluster` installs them."""

import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import requests

PROGRAMS = Path(sys.prefix, "programs/bin")
_START_SECONDS = 120


def free_addresses(count):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.socket()) for _ in range(count)]
        for probe in probes:
            probe.bind(("127.0.0.1", 0))
        return ["{}:{}".format(*probe.getsockname()) for probe in probes]


def direct_session():
    session = requests.Session()
    session.trust_env = False  # Or a proxy's settings could take the requests elsewhere.
    return session


@contextmanager
def running(program, arguments, folder, ready_url, session=None, env=None):
    """Runs `program` for the length of the block, which starts once `ready_url` answers 200."""
    assert (PROGRAMS / program).exists(), f"run `make test-cluster`, which installs {program}"
    session, log = session or direct_session(), folder / f"{program}.log"
    deadline = time.monotonic() + _START_SECONDS

    def is_ready():
        with suppress(OSError):
            return session.get(ready_url, timeout=5).ok

    command, env = [PROGRAMS / program, *arguments], {"HOME": str(folder)} | (env or {})
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env=env) as process,
    ):
        try:
            while not is_ready():
                assert process.poll() is None, log.read_text()[-3000:]
                assert time.monotonic() < deadline, log.read_text()[-3000:]
                time.sleep(0.2)
            yield
        finally:
            process.kill()
