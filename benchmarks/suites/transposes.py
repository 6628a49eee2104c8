"""Transposes and reductions beside NumPy, and as a share of a plain copy's bandwidth."""

import timeit
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import hotloop
from benchmarks.harness import Result
from benchmarks.timing import OURS, Run, race_runs


def transpose(a, out):
    out[:] = a.T


def transpose_loops(a, out):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[j, i] = a[i, j]


def channels_last(a, out):
    out[:] = a.transpose(1, 2, 0)


def sum_axis0(a, out):
    out[:] = a.sum(axis=0)


def sum_axis1(a, out):
    out[:] = a.sum(axis=1)


def sum_axis2(a, out):
    out[:] = a.sum(axis=2)


def max_axis0(a, out):
    out[:] = a.max(axis=0)


def max_axis1(a, out):
    out[:] = a.max(axis=1)


def transposes(options):
    rng = np.random.default_rng(options.seed)
    sizes = [(4096, 256, "float32"), (3000, 200, "float64")]
    if not options.quick:
        sizes += [(5000, 300, "float32"), (4096, 256, "float64")]
    for n, m, dtype in sizes:
        square, cube = rng.standard_normal((n, n), dtype), rng.standard_normal((m, m, m), dtype)
        cases = [(f, square, (n, n)) for f in (transpose, transpose_loops)]
        cases += [(f, square, n) for f in (sum_axis0, sum_axis1, max_axis0, max_axis1)]
        cases += [(f, cube, cube.shape) for f in (transpose, channels_last)]
        cases += [(f, cube, (m, m)) for f in (sum_axis0, sum_axis1, sum_axis2)]
        for function, a, shape in cases:
            label = f"{function.__name__} {len(a)}^{a.ndim}"
            if not options.wants(label, dtype):
                continue
            out = np.zeros(shape, dtype)
            plain = transpose if function is transpose_loops else function
            kernels = {"NumPy": plain, OURS: hotloop.kernel(function)}
            runs = [
                Run(library, partial(_filled, f, a, out), partial(out.fill, 0))
                for library, f in kernels.items()
            ]
            seconds = race_runs(runs, options)
            rate = (a.nbytes + out.nbytes) / seconds[OURS]
            share = rate / _copy_bytes_per_second(a, options)
            note = f"{rate / 1e9:.1f} GB/s, {share:.0%} of a copy's"
            yield Result(label, dtype, seconds, note=note)


def _filled(function, a, out):
    function(a, out)
    return out


def _copy_bytes_per_second(a, options):
    """Counts what is read and what is written."""
    parts = [np.array_split(array, options.threads) for array in (np.empty_like(a), a)]
    with ThreadPoolExecutor(options.threads) as pool:
        seconds = timeit.repeat(lambda: list(pool.map(np.copyto, *parts)), number=1, repeat=5)
    return 2 * a.nbytes / min(seconds)
