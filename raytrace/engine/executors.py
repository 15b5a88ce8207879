"""Running a tracer's tasks: on this machine's threads, or on the cluster that is in use."""

import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from raytrace.engine.cluster import CLIENT, run_on_cluster
from raytrace.engine.sources import Source
from raytrace.engine.tracer import TilePaths, Tracer, load_kernels
from scenes._support.progress import Progress

T = TypeVar("T")

_SAMPLE_TILES = 8


def run(
    tracer: Tracer,
    reduce: Callable[[TilePaths], T],
    progress: Progress | None = None,
    done: Collection[tuple[int, int]] = (),
) -> Iterator[tuple[int, int, T]]:
    """Yield the AP, the tile and the reduced paths of every task that is not `done`, in any order."""
    aps, tiles = range(len(tracer.site.aps)), range(len(tracer.tiles))
    work = {ap: left for ap in aps if (left := [tile for tile in tiles if (ap, tile) not in done])}
    client = CLIENT.get()
    results = (
        run_on_cluster(client, tracer, reduce, work) if client else _run_on_threads(tracer, reduce, work)
    )
    for count, result in enumerate(results, len(done) + 1):
        yield result
        if progress:
            progress(count, len(aps) * len(tiles))


def _run_on_threads(
    tracer: Tracer, reduce: Callable[[TilePaths], T], work: dict[int, list[int]]
) -> Iterator[tuple[int, int, T]]:
    load_kernels()
    aps, threads = list(work), tracer.threads
    # Trees are large, so only as many are held as keep the threads busy.
    ahead = -(-2 * threads // len(tracer.tiles))
    pool = ThreadPoolExecutor(threads)

    def task(ap: int, source: Future[Source], tile: int) -> tuple[int, int, T]:
        return ap, tile, reduce(tracer.trace(ap, source.result(), tile))

    try:
        sources = deque(pool.submit(tracer.source, ap) for ap in aps[:ahead])
        pending: deque[Future[tuple[int, int, T]]] = deque()
        for place, ap in enumerate(aps):
            source = sources.popleft()
            # The next tree goes first, so that it grows while this one's tiles keep the other threads busy.
            sources += [pool.submit(tracer.source, later) for later in aps[place + ahead : place + ahead + 1]]
            pending += [pool.submit(task, ap, source, tile) for tile in work[ap]]
            while len(pending) > (2 * threads if sources else 0):
                yield pending.popleft().result()
    except BaseException:
        tracer.stop.set()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def estimate_s(tracer: Tracer) -> float:
    """How long this machine would take over all tasks, from one AP's tree and a sample of its tiles."""
    load_kernels()
    distances_m = np.linalg.norm(tracer.aps_m - tracer.aps_m.mean(axis=0), axis=1)
    ap = int(np.argsort(distances_m)[len(distances_m) // 2])  # Neither central nor in a corner
    by_distance = np.argsort(
        [np.linalg.norm(tracer.points_m[rows[0]] - tracer.aps_m[ap]) for rows in tracer.tiles]
    )
    sample = [part[len(part) // 2] for part in np.array_split(by_distance, _SAMPLE_TILES) if len(part)]
    started_s = time.perf_counter()
    source = tracer.source(ap)
    grown_s = time.perf_counter()
    for tile in sample:
        tracer.trace(ap, source, tile)
    tiles_s = (time.perf_counter() - grown_s) * len(tracer.tiles) / len(sample)
    return (grown_s - started_s + tiles_s) * len(tracer.aps_m) / tracer.threads
