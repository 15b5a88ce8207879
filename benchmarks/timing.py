"""How every benchmark measures."""

import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def timed(work: Callable[..., T], *args: Any, **kwargs: Any) -> tuple[T, float]:
    started_s = time.perf_counter()
    return work(*args, **kwargs), time.perf_counter() - started_s


def best_s(work: Callable[[], object], budget_s: float = 0.5) -> float:
    """The best of three runs, or of as many as start within the budget."""
    times_s: list[float] = []
    while len(times_s) < 3 and sum(times_s) < budget_s:
        times_s.append(timed(work)[1])
    return min(times_s)


def peak_gib() -> float:
    """Of this process so far, on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def in_fresh_process(work: Callable[..., T], *args: Any) -> T:
    """So that its memory and its compiling are its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *args).result()
