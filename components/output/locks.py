"""Who may write to an output folder. The system frees a lock when its process ends, however."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from filelock import BaseFileLock, FileLock, Timeout

from intentrec.schemas.errors import Busy

PRIVATE = "_intentrec"  # Teams have folders called models and cache, and may use --out . too.


def _lock(out: str, name: str) -> BaseFileLock:
    """The thread that holds it may take it again."""
    return FileLock(os.path.join(os.path.realpath(out), PRIVATE, f"{name}.lock"), is_singleton=True)


@contextmanager
def round_lock(out: str) -> Iterator[None]:
    """Held for a whole round. A second round does not wait, or a schedule could pile them up."""
    with ExitStack() as stack:
        try:
            stack.enter_context(_lock(out, "round").acquire(timeout=0))
        except Timeout:
            raise Busy(f"another round is running on {out}") from None
        yield


def serving_lock(out: str) -> BaseFileLock:
    """Held briefly by whatever changes the versions, the hold or the figures."""
    return _lock(out, "serving")
