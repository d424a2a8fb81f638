"""How much of this machine a step may use."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import joblib
import psutil

_BYTES_PER_THREAD = 1 << 30  # Each thread holds one shard in memory.
# By the controller's name in /proc/self/cgroup, which is empty in version 2.
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


@cache
def usable_threads() -> int:
    """Returns one thread for each core in the container's quota, or fewer if memory is short."""
    return max(min(joblib.cpu_count(), usable_memory() // _BYTES_PER_THREAD), 1)


def usable_memory(root: Path = Path("/")) -> int:
    """Returns the machine's memory in bytes, or the container's limit if that is lower.

    Args:
      root: the folder that holds `proc` and `sys`.
    """
    limits = [psutil.virtual_memory().total]
    for file in _limit_files(root):
        with suppress(OSError, ValueError):  # A group without a limit has no file, or says "max".
            limits.append(int(file.read_text()))
    return min(limits)


def _limit_files(root: Path) -> Iterator[Path]:
    """A limit on any group above ours holds too. In a container, ours may be mounted as the top."""
    groups = root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller in _LIMIT_FILES:
            group = PurePosixPath(path.lstrip("/"))
            for folder in (group, *group.parents):
                yield root / "sys/fs/cgroup" / controller / folder / _LIMIT_FILES[controller]
