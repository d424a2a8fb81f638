"""Who may write to an output folder.

One process on a disk takes a lock, which the system frees however the process ends. In a bucket,
and from one of a round's pods to the next, there is a lease instead.
"""

import os
import random
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from filelock import BaseFileLock, FileLock, Timeout

from intentrec.components.output.leases import Lease, holders
from intentrec.components.runtime import files
from intentrec.schemas.errors import Busy

# This name cannot clash with a user's own folders, such as models or cache, under --out .
PRIVATE = "_intentrec"
_LEASE_SECONDS = 300  # How long a process that was killed keeps others out of a bucket.
_taken: set[tuple[int, str]] = set()


@contextmanager
def round_lock(out: str) -> Iterator[None]:
    """Locks the output folder `out` for a whole round.

    A second round raises Busy at once, since scheduled rounds would pile up if they waited.
    """
    with _lock(out, "round", waits=False):
        if files.is_local(out) and holders(_leases(out, "round")):
            raise _busy(out)
        yield


def serving_lock(out: str) -> AbstractContextManager[None]:
    """Locks `out` briefly to change its versions, hold or metrics. It waits if it must."""
    return _lock(out, "serving", waits=True)


def server_lock(out: str) -> BaseFileLock:
    """The lock that `intentrec serve` holds on the local folder `out`."""
    return FileLock(os.path.join(out, PRIVATE, "server.lock"))


def claim_round(out: str, owner: str, seconds: float, is_new: bool) -> Lease:
    """Claims the output folder for a round whose steps are separate processes, or raises Busy.

    Args:
      out: the output folder.
      owner: the round's name, which is the same for all its steps.
      seconds: how long the claim lasts unless it is renewed.
      is_new: whether this is the first step, in which case `owner` must not have a claim yet.
    """
    lease = Lease(_leases(out, "round"), owner, seconds)
    with _lock(out, "round", waits=False) if files.is_local(out) else ExitStack():
        if (is_new and owner in holders(lease.folder)) or not lease.claim():
            raise _busy(out)
    return lease


def _busy(out: str) -> Busy:
    return Busy(f"another round is running on {out}")


def _leases(out: str, name: str) -> str:
    return files.join(out, PRIVATE, "leases", name)


@contextmanager
def _lock(out: str, name: str, waits: bool) -> Iterator[None]:
    """Takes the lock `name`. It is reentrant: the thread that holds it may take it again."""
    key = threading.get_ident(), _leases(out, name)
    with ExitStack() as stack:
        if files.is_local(out):
            path = os.path.join(os.path.realpath(out), PRIVATE, f"{name}.lock")
            try:
                stack.enter_context(FileLock(path, is_singleton=True).acquire(-1 if waits else 0))
            except Timeout:
                raise _busy(out) from None
        elif key not in _taken:
            lease = Lease(key[1], uuid.uuid4().hex, _LEASE_SECONDS)
            while not lease.claim():
                if not waits:
                    raise _busy(out)
                time.sleep(random.uniform(0.1, 1))
            stack.enter_context(lease.kept())
            _taken.add(key)
            stack.callback(_taken.remove, key)
        yield
