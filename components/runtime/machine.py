"""How much of this machine a step may use."""

from functools import cache

import joblib
import psutil

_BYTES_PER_THREAD = 1 << 30  # Each thread holds one shard in memory.


@cache
def usable_threads() -> int:
    """Returns one thread for each core in the container's quota, or fewer if memory is short."""
    return max(min(joblib.cpu_count(), psutil.virtual_memory().total // _BYTES_PER_THREAD), 1)
