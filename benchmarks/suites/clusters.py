"""A time-stepped stencil on a cluster of worker processes, beside `map_overlap` with Numba."""

from functools import partial

import numba
import numpy as np

import hotloop
from benchmarks.harness import Result
from benchmarks.timing import OURS, Run, race_runs


def heat(a, steps):
    b = a.copy()
    for _ in range(steps):
        for i in range(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                b[i, j] = (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]) / 4
        a, b = b, a
    return a


_numba_heat = numba.njit(heat, nogil=True, fastmath=True, cache=True, error_model="numpy")


def _numba_block(block, steps):
    return _numba_heat(block.copy(), steps)  # Dask may hand the same block to other tasks


def stencil(options):
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    side, chunk, steps = (4000, 2000, 50) if options.quick else (8000, 2000, 50)
    kernel = hotloop.kernel(heat)
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(
        n_workers=options.threads, threads_per_worker=1, host="127.0.0.1", scheduler_kwargs=http
    )
    with cluster, Client(cluster):
        for dtype in options.dtypes:
            rng = da.random.default_rng(options.seed)
            grid = rng.random((side, side), dtype=np.dtype(dtype), chunks=chunk).persist()
            wait(grid)
            # One exchange of deep halos, as ours makes, is the peer's quickest way too.
            overlapped = partial(
                grid.map_overlap, _numba_block, steps, "none", meta=grid._meta, steps=steps
            )
            graphs = {"Numba": overlapped, OURS: partial(hotloop.dask.apply, kernel, grid, steps)}
            runs = [Run(name, partial(_sampled, graph)) for name, graph in graphs.items()]
            yield Result(f"{side}x{side}, {steps} steps", dtype, race_runs(runs, options))


def _sampled(build):
    """Builds the graph and computes every chunk, but brings back only a column in 199."""
    return build().map_blocks(lambda block: block[:, ::199].copy()).compute()
