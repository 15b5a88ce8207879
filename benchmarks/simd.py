"""Whether the matcher's hand-written vector type pays, against the same arithmetic in plain Numba.

    python -m benchmarks.simd

Both sides run the matcher's inner loop on tiles of 32 nodes: the mean residual, then the robust loss about
it. The plain side is written for Numba's own vectoriser: lanes innermost, unsigned indices, float32
throughout, and the same series for the logarithm, since Numba does not vectorise `math.log`.
"""

import math
import time

import numpy as np

from localize.matching.kernels.scoring import MAX_FACTOR, RUN, TILE
from localize.matching.kernels.simd import Singles, filled, load, log, smaller, store
from raytrace.jit import kernel, single, unsigned
from scenes._support.arrays import Ints

SCALE = 0.1  # The inverse of a cutoff of 10 dB.
VALUES = 2**17  # As many as a scan usually visits, and few enough to stay in the cache.


@kernel
def with_vectors(values: Singles, weights: Singles, aps: Ints, readings: Singles, out: Singles) -> None:
    for tile in range(len(values)):
        mean, loss = filled(0.0), filled(0.0)
        for i in range(len(aps)):
            mean = mean + (readings[i] - load(values[tile, aps[i]]))
        mean = mean * (1.0 / len(aps))
        for start in range(0, len(aps), RUN):
            product = filled(1.0)
            for i in range(start, min(start + RUN, len(aps))):
                size = (readings[i] - load(values[tile, aps[i]]) - mean) * load(weights[aps[i]]) * SCALE
                product = product * smaller(1.0 + size * size, MAX_FACTOR)
            loss = loss + log(product)
        store(out[tile], loss)


@kernel
def plain(
    values: Singles, weights: Singles, aps: Ints, readings: Singles, out: Singles, work: Singles
) -> None:
    mean, product, exponents = work[0], work[1], work[2]
    bits, lanes, one = product.view(np.int32), unsigned(len(mean)), single(1.0)
    for tile in range(len(values)):
        loss = out[tile]
        for lane in range(lanes):
            mean[lane], loss[lane] = 0.0, 0.0
        for i in range(len(aps)):
            row, reading = values[tile, aps[i]], readings[i]
            for lane in range(lanes):
                mean[lane] += reading - row[lane]
        for lane in range(lanes):
            mean[lane] *= single(1.0 / len(aps))
        for start in range(0, len(aps), RUN):
            for lane in range(lanes):
                product[lane] = one
            for i in range(start, min(start + RUN, len(aps))):
                row, weight, reading = values[tile, aps[i]], weights[aps[i]], readings[i]
                for lane in range(lanes):
                    size = (reading - row[lane] - mean[lane]) * weight[lane] * single(SCALE)
                    product[lane] *= min(one + size * size, single(MAX_FACTOR))
            for lane in range(lanes):  # Split off the power of two nearest to each product.
                exponent = np.int32(np.int32(bits[lane] - 0x3F3504F3) >> 23)
                bits[lane] -= exponent << 23
                exponents[lane] = exponent
            for lane in range(lanes):
                z = (product[lane] - one) / (product[lane] + one)
                series = z * (single(2.0) + z * z * (single(2 / 3) + z * z * single(2 / 5)))
                loss[lane] += exponents[lane] * single(math.log(2.0)) + series


def best_cpu_s(function, *arguments) -> float:
    times_s = []
    for _ in range(1000):
        started_s = time.thread_time()
        function(*arguments)
        times_s.append(time.thread_time() - started_s)
    return min(times_s)


def main() -> None:
    rng = np.random.default_rng(0)
    print("| APs | Vector type, ns a tile | Plain Numba, ns a tile | Ratio |\n|--:|--:|--:|--:|")
    for n_aps in (9, 50, 200):
        values = rng.normal(-60.0, 10.0, (VALUES // (n_aps * TILE), n_aps, TILE)).astype(np.float32)
        job = (values, np.ones_like(values[0]), rng.permutation(n_aps), values[0, :, 0].copy())
        ours, theirs = np.empty((2, len(values), TILE), np.float32)
        ours_s = best_cpu_s(with_vectors, *job, ours)
        plain_s = best_cpu_s(plain, *job, theirs, np.empty((3, TILE), np.float32))
        np.testing.assert_allclose(ours, theirs, rtol=1e-4)
        ours_ns, plain_ns = 1e9 * ours_s / len(values), 1e9 * plain_s / len(values)
        print(f"| {n_aps} | {ours_ns:.0f} | {plain_ns:.0f} | {plain_s / ours_s:.1f} |")


if __name__ == "__main__":
    main()
