"""A lock that needs nothing of a file system but that a listing shows what was written before it.

Each claimant writes a file of its own, and then looks for anyone else's. Two that claim at once
may both give way, but never both go on. A claim that is not renewed runs out.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from intentrec.components.runtime import files

_RENEWALS = 10  # In the time that a claim lasts.


def holders(folder: str) -> set[str]:
    """The owners of the claims that have not run out."""
    return {owner for owner, until in _claims(folder).items() if until > time.time()}


def _claims(folder: str) -> dict[str, float]:
    owners = files.children(folder, r"\w+")
    return {owner: float(files.find_text(files.join(folder, owner)) or 0) for owner in owners}


@dataclass
class Lease:
    folder: str
    owner: str
    seconds: float
    outlasts: bool = False  # Whether it stays when `kept` ends, for the next process to claim.

    def claim(self) -> bool:
        """Takes it, or renews it, unless another owner has it."""
        self._write()
        for owner, until in _claims(self.folder).items():
            if owner == self.owner:
                continue
            if until > time.time():
                self.release()
                return False
            files.remove_file(files.join(self.folder, owner))
        return True

    def release(self) -> None:
        files.remove_file(files.join(self.folder, self.owner))

    @contextmanager
    def kept(self) -> Iterator["Lease"]:
        """Renews it meanwhile, and then releases it."""
        is_done = threading.Event()

        def renew() -> None:
            while not is_done.wait(self.seconds / _RENEWALS):
                with suppress(Exception):  # There are more tries before it runs out.
                    if files.exists(files.join(self.folder, self.owner)):
                        self._write()

        self._write()
        renewing = threading.Thread(target=renew, daemon=True)
        renewing.start()
        try:
            yield self
        finally:
            is_done.set()
            renewing.join()
            if not self.outlasts:
                self.release()

    def _write(self) -> None:
        files.replace_text(files.join(self.folder, self.owner), str(time.time() + self.seconds))
