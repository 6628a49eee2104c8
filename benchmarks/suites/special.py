"""Special functions over arrays that fit in the cache."""

import numpy as np

import hotloop
from benchmarks.harness import Result
from benchmarks.timing import OURS, calling, race

LENGTH = 16384


def _unary_loop(function):
    def loop(x, out):
        for i in range(len(x)):
            out[i] = function(x[i])

    return loop


def _power_loop(x, y, out):
    for i in range(len(x)):
        out[i] = x[i] ** y[i]


def elementwise(options):
    rng = np.random.default_rng(options.seed)
    loops = {f: _unary_loop(f) for f in (np.exp, np.log, np.sin, np.cos, np.tanh)}
    for function, loop in (loops | {np.power: _power_loop}).items():
        kernel = hotloop.kernel(loop)
        for dtype in options.dtypes:
            arrays = [rng.uniform(0.01, 5, LENGTH).astype(dtype) for _ in range(function.nargs)]
            contenders = [calling(OURS, kernel, *arrays), calling("NumPy", function, *arrays)]
            seconds = race(contenders, function(*arrays[:-1]), options)
            yield Result(function.__name__, dtype, seconds)
