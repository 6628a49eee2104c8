"""Stencils beside Numba, Devito and pystencils."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import hotloop
from benchmarks import stencil_loops as loops
from benchmarks import stencil_peers as peers
from benchmarks.harness import Result
from benchmarks.peers import is_installed, numba_version
from benchmarks.timing import OURS, in_place, race_runs

PEERS = {"devito": peers.devito_runs, "pystencils": peers.pystencils_runs}


class Problem(NamedTuple):
    stencil: peers.Stencil
    loops: Callable
    slices: Callable | None = None


JACOBI_2D = Problem(peers.JACOBI_2D, loops.jacobi2d_swapped, loops.jacobi2d_in_turn)
JACOBI_3D = Problem(peers.JACOBI_3D, loops.jacobi3d_swapped, loops.jacobi3d_in_turn)
WAVE_2D = Problem(peers.WAVE_2D, loops.wave2d)
WAVE_3D = Problem(peers.WAVE_3D, loops.wave3d)
FDTD_2D = Problem(peers.FDTD_2D, loops.fdtd2d_loops, loops.fdtd2d_slices)
FDTD_3D = Problem(peers.FDTD_3D, loops.fdtd3d)


def planes(options):
    steps = 24 if options.quick else 100
    quick = [(JACOBI_2D, 2048, "float64"), (WAVE_2D, 2500, "float32"), (FDTD_2D, 1800, "float64")]
    cases = _cases(options, quick, (3000, 4096))
    return _results([(*case, 2, steps) for case in cases], options)


def volumes(options):
    steps = 16 if options.quick else 50
    quick = [(JACOBI_3D, 200, "float64"), (WAVE_3D, 256, "float32"), (FDTD_3D, 150, "float32")]
    cases = _cases(options, quick, (256, 300))
    return _results([(*case, 3, steps) for case in cases], options)


def sweeps(options):
    once = _cases(options, [(JACOBI_2D, 4096, "float32"), (WAVE_2D, 2500, "float32")], (3000, 4096))
    cases = [(*case, 2, 1) for case in once]
    cases += [(*case, 3, 1) for case in _cases(options, [(JACOBI_3D, 200, "float64")], (256, 300))]
    flat = _cases(options, [(JACOBI_2D, 200, "float64"), (FDTD_2D, 512, "float32")], (200, 512))
    cases += [(*case, 2, 200) for case in flat]
    cases += [(*case, 3, 200) for case in _cases(options, [(JACOBI_3D, 64, "float32")], (40, 64))]
    return _results(cases, options)


def _cases(options, quick, sides):
    if options.quick:
        return quick
    return [(p, side, dtype) for p, _, _ in quick for side in sides for dtype in options.dtypes]


def _results(cases, options):
    rng = np.random.default_rng(options.seed)
    for problem, side, dtype, rank, steps in cases:
        stencil = problem.stencil
        spellings = [problem.loops, *([problem.slices] if problem.slices and steps > 1 else [])]
        labels = {f"{f.__name__} {side} x{steps}": f for f in spellings}
        labels = {label: f for label, f in labels.items() if options.wants(label, dtype)}
        if not labels:
            continue
        initial = [rng.random((side,) * rank, dtype) for _ in range(sum(stencil.buffers))]
        arrays = [np.empty_like(values) for values in initial]
        weights = np.array(stencil.weights, dtype)
        args = steps, tuple(weights) if weights.ndim else weights[()]
        result = steps % stencil.buffers[0]
        numba = numba_version(problem.loops, options.threads > 1)
        runs = [in_place("Numba", numba, args, arrays, initial, result)]
        for module, make in PEERS.items():
            if is_installed(module):
                runs += make(stencil, steps, arrays, initial, options)
        for label, function in labels.items():
            kernel = hotloop.kernel(function)
            runs.append(in_place(f"{OURS} {label}", kernel, args, arrays, initial, result))
        seconds = race_runs(runs, options)
        ours = {label: seconds.pop(f"{OURS} {label}") for label in labels}
        for label, own_seconds in ours.items():
            yield Result(label, dtype, {OURS: own_seconds, **seconds})
