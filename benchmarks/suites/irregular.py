"""Loops that no schedule helps, beside Numba with its defaults, which check no bounds."""

import numba
import numpy as np

import hotloop
from benchmarks import irregular_loops as loops
from benchmarks.harness import Result
from benchmarks.timing import OURS, calling, race


def irregular(options):
    for function, *args in cases(np.random.default_rng(options.seed)):
        peer = numba.njit(function)
        peer(*args)
        expected = args[-1].copy()
        kernels = {OURS: hotloop.kernel(function), "Numba": peer}
        contenders = [calling(library, f, *args) for library, f in kernels.items()]
        yield Result(function.__name__, "", race(contenders, expected, options))


def cases(rng):
    """Each function with its arguments, too many for a branch predictor to learn by heart."""
    rows, count = 20_000, 200_000
    indptr = np.cumsum([0, *rng.integers(2, 19, rows)]).astype(np.int32)
    indices = rng.integers(0, rows, indptr[-1], np.int32)
    matrix = indptr, indices, rng.random(len(indices)), rng.random(rows)
    x = rng.standard_normal(count)
    gappy = np.where(rng.random(count) < 0.02, np.nan, x)
    halves = np.sort(x[::2]), np.sort(x[1::2])
    pairs = rng.integers(0, rows, (count // 4, 2))
    letters = rng.integers(0, 4, (2, 400), np.uint8)

    def integers(*shape):
        return np.zeros(shape, np.int64)

    return [
        (loops.csr_times_vector, *matrix, np.zeros(rows)),
        (loops.csr_transposed_times_vector, *matrix, np.zeros(rows)),
        (loops.count_product_entries, indptr, indices, integers(rows)),
        (loops.histogram, x, -3.0, 3.0, integers(256)),
        (loops.group_means, rng.integers(0, 1000, count), gappy, np.zeros(1000)),
        (loops.smallest_by_heap, x, np.zeros(5000)),
        (loops.edit_distances, *letters, integers(401, 401)),
        (loops.time_warping, x[:500], x[500:1000], 100, np.zeros((501, 501))),
        (loops.knapsack, *rng.integers(1, 200, (2, 100)), integers(5000)),
        (
            loops.viterbi,
            *np.log(rng.random((2, 32, 32))),
            rng.integers(0, 32, 1000),
            integers(1000),
        ),
        (loops.rolling_mean, gappy, 50, np.zeros(count)),
        (loops.rolling_max, x, 50, np.zeros(count)),
        (loops.union_find, pairs, integers(rows)),
        (loops.breadth_first, indptr, indices, integers(rows)),
        (loops.sieve, np.zeros(500_000, np.int8)),
        (loops.shell_sort, x[:rows], np.zeros(rows)),
        (loops.merge, *halves, np.zeros(count)),
        (loops.binary_search, halves[0], x[:rows], integers(rows)),
        (loops.mandelbrot, 100, integers(100, 150)),
        (loops.collatz, integers(10_000)),
        (loops.neighbour_distances, rng.standard_normal((rows, 32)), pairs, np.zeros(len(pairs))),
        (loops.hash_table, rng.integers(0, 2**40, 50_000), integers(100_003)),
        (loops.peaks, x, integers(count)),
    ]
