"""Squared distances between two sets of points."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.spatial.distance import cdist

import hotloop
from benchmarks import loops, numba_loops
from benchmarks.harness import Result
from benchmarks.timing import OURS, calling, race


def pairwise(options):
    rng = np.random.default_rng(options.seed)
    kernel = hotloop.kernel(loops.squared_distances)
    for m, n, k in options.shapes or [(2000, 2000, 64)]:
        for dtype in options.dtypes:
            x, y = rng.standard_normal((m, k), dtype), rng.standard_normal((n, k), dtype)
            d = np.zeros((m, n), dtype)
            doubles = [array.astype(np.float64) for array in (x, y, d)]  # as cdist needs
            with ThreadPoolExecutor(options.threads) as pool:
                contenders = [
                    calling(OURS, kernel, x, y, d),
                    calling("Numba", numba_loops.distances_ijk, x, y, d),
                    calling("Numba", numba_loops.distances_ikj, x, y, d),
                    calling("SciPy", _threaded_cdist, pool, options.threads, *doubles),
                ]
                seconds = race(contenders, cdist(x, y, "sqeuclidean"), options)
            # Subtractions are not counted, since the peak is that of the multiply-add units.
            yield Result(f"{m}x{n}x{k}", dtype, seconds, 2 * m * n * k)


def _threaded_cdist(pool, threads, x, y, d):
    parts = np.array_split(x, threads), np.array_split(d, threads)
    list(pool.map(lambda rows, out: cdist(rows, y, "sqeuclidean", out=out), *parts))
