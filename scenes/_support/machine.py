"""What this machine gives the process, and the time and memory that its work takes."""

import os
import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def cores() -> int:
    """Those that the process may use, which under a batch system are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def timed(work: Callable[..., T], *args: Any, **kwargs: Any) -> tuple[T, float]:
    started_s = time.perf_counter()
    return work(*args, **kwargs), time.perf_counter() - started_s


def peak_memory_mib() -> float | None:
    """Of this process so far. Windows does not say."""
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
