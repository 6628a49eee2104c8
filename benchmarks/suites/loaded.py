"""C and Fortran through `hotloop.load`, beside gcc and gfortran at `-O3 -march=native`."""

import os
from pathlib import Path

import numpy as np

import hotloop
from benchmarks import exasat, native, polybench
from benchmarks.harness import Result
from benchmarks.timing import OURS, Run, race_runs, restore

CONVOLUTION = Path(__file__).parent.parent / "convolution.c"
# Image side, channels in and out, filter side, stride.
LAYERS = [(56, 64, 64, 3, 1), (28, 128, 128, 3, 1), (56, 64, 128, 3, 2), (28, 32, 64, 5, 1)]


def c_kernels(options):
    for path in polybench.sources():
        if options.case in path.stem:
            case = polybench.Case(path, "MEDIUM" if options.quick else "LARGE")
            args = case.arguments(np.random.default_rng(options.seed))
            functions = {"gcc": case.peer(native.FASTEST), OURS: case.kernel()}
            expected = None
            if path.parent.parent.name == "stencils":
                # gcc's own fused multiply-adds move the result over hundreds of steps.
                copies = [np.copy(x) if isinstance(x, np.ndarray) else x for x in args]
                case.peer(("-O3", "-march=native", "-ffp-contract=off"))(*copies)
                expected = case.output(copies)
            yield raced(path.stem, functions, args, case.output, options, expected)


def fortran_kernels(options):
    for case in exasat.CASES if "EXASAT_DIR" in os.environ else ():
        label = f"{case.file}:{case.name}"
        if options.case in label:
            args = case.arguments(np.random.default_rng(options.seed), 128)
            functions = {"gfortran": case.peer(native.FASTEST), OURS: case.kernel()}
            yield raced(label, functions, args, lambda args, n=case.output: args[n], options)


def raced(label, functions, args, output, options, expected=None):
    """hotloop must give what is `expected`, or else what the peer gives."""
    arrays = [x for x in args if isinstance(x, np.ndarray)]
    initial = [np.copy(x) for x in arrays]

    def run(library, function):
        def call():
            function(*args)
            return output(args) if library == OURS or expected is None else expected

        return Run(library, call, lambda: restore(arrays, initial))

    seconds = race_runs([run(*pair) for pair in functions.items()], options)
    return Result(label, output(args).dtype.name, seconds)


def convolution(options):
    rng, naive = np.random.default_rng(options.seed), hotloop.load(CONVOLUTION)
    for side, channels, filters, taps, stride in LAYERS:
        pad, out = taps // 2, (side - 1) // stride + 1
        x = rng.random((1, side, side, channels), np.float32)
        w = rng.random((filters, taps, taps, channels), np.float32)
        y = np.empty((1, out, out, filters), np.float32)
        layer = hotloop.Conv2d(w, None, stride=stride, padding=pad, algorithm="direct")
        sizes = (1, side, side, channels, out, out, filters, taps, taps, stride, pad)
        runs = [
            Run("Conv2d", lambda layer=layer, x=x, y=y: layer(x, out=y)),
            Run(OURS, lambda args=(*sizes, x, w, y): naive(*args) or args[-1]),
        ]
        label = f"{side}x{side}, {channels} to {filters}, {taps}x{taps}/{stride}"
        yield Result(label, "float32", race_runs(runs, options), 2 * y.size * w[0].size)
