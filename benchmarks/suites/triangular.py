"""Triangular and other dependence-carrying nests, beside the same loops under Numba."""

import numpy as np

import hotloop
from benchmarks import triangular_loops as loops
from benchmarks.harness import Result
from benchmarks.peers import numba_version
from benchmarks.timing import OURS, in_place, race_runs


def triangular(options):
    rng = np.random.default_rng(options.seed)
    for n in (1000,) if options.quick else (1000, 1024):
        for dtype in options.dtypes[-1:] if options.quick else options.dtypes:
            for function, args, initial in _cases(rng, n, np.dtype(dtype).type):
                label = f"{function.__name__} {n}"
                if not options.wants(label, dtype):
                    continue
                is_parallel = options.threads > 1 and "prange" in function.__code__.co_names
                kernels = {
                    "Numba": numba_version(function, is_parallel),
                    OURS: hotloop.kernel(function),
                }
                arrays = [np.empty_like(values) for values in initial]
                runs = [in_place(name, f, args, arrays, initial) for name, f in kernels.items()]
                yield Result(label, dtype, race_runs(runs, options))


def _cases(rng, n, scalar):
    a, b, c, d = (rng.random((n, n), scalar) for _ in range(4))
    # Definite, but with a diagonal small enough that the check notices errors off it.
    definite = a + a.T - 1 + 2 * n**0.5 * np.eye(n, dtype=scalar)
    return [
        (loops.syrk, (), [a, b]),
        (loops.trmm, (), [a, b]),
        (loops.lu_by_rows, (), [definite]),
        (loops.lu_by_pivots, (), [definite]),
        (loops.cholesky, (), [definite]),
        (loops.floyd_warshall, (), [a]),
        (loops.tridiagonal, (), [a, b + 3, c, d]),
        (loops.gauss_seidel, (10, scalar(0.25)), [a]),
    ]
