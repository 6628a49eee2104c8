"""What a call and a new process cost, beside Numba on the same source."""

import inspect
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numba
import numpy as np

import hotloop
from benchmarks import loops
from benchmarks.harness import Result
from benchmarks.timing import OURS, calling, race

# The clock starts after NumPy's import.
SCRIPT = """\
import time
import numpy as np

rng = np.random.default_rng(0)
cases = [
    [rng.integers(-4, 5, sides).astype("{dtype}") for sides in ((m, k), (k, n))]
    + [np.zeros((m, n), "{dtype}")]
    for m, n, k in {shapes}
]
start = time.perf_counter()
import {module}

@{module}.{decorator}
{source}
for a, b, c in cases:
    {name}(a, b, c)
print(time.perf_counter() - start)
assert all(np.array_equal(c, a @ b) for a, b, c in cases)
"""
FIRST_SHAPES = [(8, 8, 8), (100, 100, 100)]


def call(options):
    rng = np.random.default_rng(options.seed)
    loop = loops.PRODUCTS[options.loop]
    kernels = {OURS: hotloop.kernel(loop), "Numba": numba.njit(loop)}
    for m, n, k in options.shapes or [(1, 1, 1), (2, 2, 2), (3, 3, 3)]:
        for dtype in options.dtypes:
            a, b, c = (rng.random(sides, dtype) for sides in ((m, k), (k, n), (m, n)))
            contenders = [calling(library, f, a, b, c) for library, f in kernels.items()]
            yield Result(f"{m}x{n}x{k}", dtype, race(contenders, a @ b, options))


def cold(options):
    return _first_calls(options, "njit", warm=False)


def cached(options):
    return _first_calls(options, "njit(cache=True)", warm=True)


def shapes(options):
    """The time allowed is three times that of hotloop's own import and first call."""
    sides = np.random.default_rng(options.seed).integers(1, 101, (2000, 3)).tolist()
    distinct = list(dict.fromkeys(map(tuple, sides)))[:1000]
    for dtype in options.dtypes:
        scripts = {
            OURS: _script("hotloop", "kernel", distinct, dtype, options),
            "first": _script("hotloop", "kernel", distinct[:1], dtype, options),
        }
        best = _race_processes(scripts, options, warm=False)
        yield Result("1000 shapes", dtype, {OURS: best[OURS], "3 first calls": 3 * best["first"]})


def _first_calls(options, numba_decorator, warm):
    for shape in options.shapes or FIRST_SHAPES:
        for dtype in options.dtypes:
            scripts = {
                OURS: _script("hotloop", "kernel", [shape], dtype, options),
                "Numba": _script("numba", numba_decorator, [shape], dtype, options),
            }
            yield Result("x".join(map(str, shape)), dtype, _race_processes(scripts, options, warm))


def _script(module, decorator, shapes, dtype, options):
    loop = loops.PRODUCTS[options.loop]
    return SCRIPT.format(
        module=module,
        decorator=decorator,
        source=inspect.getsource(loop),
        name=loop.__name__,
        shapes=shapes,
        dtype=dtype,
    )


def _race_processes(scripts, options, warm):
    """The least time that each script prints. A warm cache is filled by the first round."""
    times = {name: [] for name in scripts}
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: Path(folder, f"run_{name}.py") for name in scripts}
        for name, script in scripts.items():
            paths[name].write_text(script)
        for turn in range(3 if options.quick else 7):
            for name, path in paths.items():
                cache = f"{folder}/{name}-cache-{0 if warm else turn}"
                environment = dict(os.environ, HOTLOOP_CACHE_DIR=cache, NUMBA_CACHE_DIR=cache)
                for variable in ("HOTLOOP_NUM_THREADS", "NUMBA_NUM_THREADS"):
                    environment[variable] = str(options.threads)
                output = subprocess.check_output([sys.executable, path], env=environment)
                times[name].append(float(output))
    return {name: min(seconds) for name, seconds in times.items()}
