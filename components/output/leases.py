"""A lock for any file system whose listings show every file that was written before them.

Each claimant writes a file of its own, and then looks for anyone else's. Two that claim at once may
both give way, but they never both succeed. A claim that is not renewed expires.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from intentrec.components.runtime import files

_RENEWALS = 10  # How many times a claim is renewed within its lifetime.


def holders(folder: str) -> set[str]:
    """Returns the owners of the claims in `folder` that have not expired."""
    return {owner for owner, until in _claims(folder).items() if until > time.time()}


def _claims(folder: str) -> dict[str, float]:
    owners = files.children(folder, r"\w+")
    return {owner: float(files.find_text(files.join(folder, owner)) or 0) for owner in owners}


@dataclass
class Lease:
    """One owner's claim on a lock.

    Args:
      folder: the lock's folder, which holds a file for each claim.
      owner: the claimant's name, in letters, digits and underscores.
      seconds: how long the claim lasts unless it is renewed.
    """

    folder: str
    owner: str
    seconds: float
    outlasts: bool = False  # Whether it stays when `kept` ends, for the next process to claim.

    def claim(self) -> bool:
        """Takes or renews the lease. Returns False if another owner has it."""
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
        """Renews the lease while the block runs, and then releases it unless it `outlasts`."""
        is_done = threading.Event()

        def renew() -> None:
            while not is_done.wait(self.seconds / _RENEWALS):
                # A failed renewal is tried again before the claim expires.
                with suppress(Exception):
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
