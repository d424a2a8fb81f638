"""How much of this machine a step may use."""

import joblib
import psutil

_BYTES_PER_THREAD = 1 << 30  # Each holds a bucket.


def usable_threads() -> int:
    """One for each core, within a container's quota too."""
    return max(min(joblib.cpu_count(), psutil.virtual_memory().total // _BYTES_PER_THREAD), 1)
