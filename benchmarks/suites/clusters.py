"""Kernels on a cluster of worker processes, beside Dask's own functions and Numba."""

from contextlib import contextmanager
from functools import partial

import numba
import numpy as np

import hotloop
from benchmarks.harness import Result
from benchmarks.timing import OURS, Run, race_runs

# The shape, the chunks and the steps.
STENCILS = {
    "uneven": ((3001, 2500), ((1700, 40, 1261), (300, 2200)), 20),
    "400 chunks": ((2000, 2000), 100, 5),
    "one step": ((4000, 4000), 1000, 1),
    "1-D": ((10_000_000,), 1_250_000, 30),
    "3-D": ((240, 240, 240), 120, 8),
}
# The sides of the product, and of its chunks.
PRODUCTS = ((2000, 2000, 2000), 1000), ((1200, 1200, 1200), 200), ((300, 40_000, 300), 5000)


def heat_1d(a, steps):
    b = a.copy()
    for _ in range(steps):
        for i in range(1, len(a) - 1):
            b[i] = (a[i - 1] + a[i] + a[i + 1]) / 3
        a, b = b, a
    return a


def heat(a, steps):
    b = a.copy()
    for _ in range(steps):
        for i in range(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                b[i, j] = (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]) / 4
        a, b = b, a
    return a


def heat_3d(a, steps):
    b = a.copy()
    for _ in range(steps):
        for i in range(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                for k in range(1, a.shape[2] - 1):
                    across = a[i - 1, j, k] + a[i + 1, j, k] + a[i, j - 1, k] + a[i, j + 1, k]
                    b[i, j, k] = (across + a[i, j, k - 1] + a[i, j, k + 1]) * 0.125
        a, b = b, a
    return a


def column_squares(a):
    return (a * a).sum(axis=0)


def largest_rise(a):
    return (a[1:] - a[:-1]).max()


_HEATS = {1: heat_1d, 2: heat, 3: heat_3d}
_jit = numba.njit(nogil=True, fastmath=True, cache=True, error_model="numpy")
_NUMBA_HEATS = {ndim: _jit(function) for ndim, function in _HEATS.items()}


def _numba_block(block, steps):
    # Dask may hand the same block to other tasks.
    return _NUMBA_HEATS[block.ndim](block.copy(), steps)


@contextmanager
def _cluster(options):
    """Gives a function that makes a random array and waits until the workers hold it."""
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    def random(shape, chunks, dtype):
        array = rng.random(shape, dtype=np.dtype(dtype), chunks=chunks).persist()
        wait(array)
        return array

    rng = da.random.default_rng(options.seed)
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(
        n_workers=options.threads, threads_per_worker=1, host="127.0.0.1", scheduler_kwargs=http
    )
    with cluster, Client(cluster):
        yield random


def _race(graphs, options):
    return race_runs([Run(name, partial(_sampled, f)) for name, f in graphs.items()], options)


def _race_stencil(grid, steps, options):
    # One exchange of deep halos, as ours makes, is the peer's quickest way too.
    peer = partial(grid.map_overlap, _numba_block, steps, "none", meta=grid._meta, steps=steps)
    ours = partial(hotloop.dask.apply, hotloop.kernel(_HEATS[grid.ndim]), grid, steps)
    return _race({"Numba": peer, OURS: ours}, options)


def _sampled(build):
    """Builds the graph and computes every chunk, but brings back only a column in 199."""
    array = build()
    return (array.map_blocks(_columns, meta=array._meta) if array.ndim else array).compute()


def _columns(block):
    return block[..., ::199].copy()


def stencil(options):
    with _cluster(options) as random:
        for side in (4000,) if options.quick and not options.case else (4000, 8000):
            for dtype in options.dtypes:
                if options.wants(case := f"{side}x{side}, 50 steps", dtype):
                    grid = random((side, side), 2000, dtype)
                    yield Result(case, dtype, _race_stencil(grid, 50, options))


def others(options):
    with _cluster(options) as random:
        for dtype in options.dtypes:
            for case, (shape, chunks, steps) in STENCILS.items():
                if options.wants(case, dtype):
                    seconds = _race_stencil(random(shape, chunks, dtype), steps, options)
                    yield Result(case, dtype, seconds)
            for function in (column_squares, largest_rise):
                if options.wants(case := function.__name__.replace("_", " "), dtype):
                    grid, kernel = random((4000, 4000), 1000, dtype), hotloop.kernel(function)
                    ours = partial(hotloop.dask.apply, kernel, grid)
                    graphs = {"Dask": partial(function, grid), OURS: ours}
                    yield Result(case, dtype, _race(graphs, options))
            for (m, k, n), chunks in PRODUCTS:
                if options.wants(case := f"gemm {m}x{n}x{k} by {chunks}", dtype):
                    a, b = random((m, k), chunks, dtype), random((k, n), chunks, dtype)
                    graphs = {"Dask": partial(np.matmul, a, b), OURS: partial(hotloop.gemm, a, b)}
                    yield Result(case, dtype, _race(graphs, options))
