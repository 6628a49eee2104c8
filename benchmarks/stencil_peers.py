"""The stencils as equations, and Devito and pystencils running them.

An equation is written with `field(axis, distance)`, a neighbour's latest value; `field()`, the
point's own; and `field.older`, the value that is about to be overwritten.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks.timing import Run, restore


class Stencil(NamedTuple):
    buffers: tuple[int, ...]  # of each field, in the order of the arrays
    weights: float | tuple[float, ...]
    stages: Callable  # yields a {field: new value} for each sweep of one step
    halo: int = 1


def _ring(u, distance):
    return sum(u(axis, -distance) + u(axis, distance) for axis in range(u.rank))


def _jacobi(w, u):
    yield {u: w * (u() + _ring(u, 1))}


def _wave(w, u, speed):
    curvature = w[0] * u() + sum(w[r] * _ring(u, r) for r in range(1, len(w)))
    yield {u: 2 * u() - u.older + speed() * curvature}


def _fdtd2d(w, hz, ex, ey):
    yield {ey: ey() - w * (hz() - hz(0, -1)), ex: ex() - w * (hz() - hz(1, -1))}
    yield {hz: hz() - w * (ex(1, 1) - ex() + ey(0, 1) - ey())}


def _fdtd3d(w, *fields):
    def curl(f, axis, side):
        p, q = (axis + 1) % 3, (axis + 2) % 3
        return side * (f[q](p, side) - f[q]() - f[p](q, side) + f[p]())

    h, e = fields[:3], fields[3:]
    yield {e[axis]: e[axis]() + w * curl(h, axis, -1) for axis in range(3)}
    yield {h[axis]: h[axis]() - w * curl(e, axis, 1) for axis in range(3)}


JACOBI_2D = Stencil((2,), 1 / 5, _jacobi)
JACOBI_3D = Stencil((2,), 1 / 7, _jacobi)
WAVE_2D = Stencil((2, 1), (-41 / 72, 4 / 25, -1 / 50, 4 / 1575, -1 / 5600), _wave, halo=4)
WAVE_3D = Stencil((2, 1), (-3 / 4, 2 / 15, -1 / 120), _wave, halo=2)
FDTD_2D = Stencil((1,) * 3, 0.5, _fdtd2d)
FDTD_3D = Stencil((1,) * 6, 0.5, _fdtd3d)


class _Field:
    """`element(time, offsets)` is the library's own expression."""

    def __init__(self, element, rank):
        self.element, self.rank, self.time = element, rank, 0

    def __call__(self, axis=0, distance=0):
        return self.element(self.time, [distance * (each == axis) for each in range(self.rank)])

    @property
    def older(self):
        return self.element(self.time - 1, [0] * self.rank)


def _sweeps(stencil, elements, rank):
    """The (target, value) pairs of each sweep."""
    for stage in stencil.stages(stencil.weights, *(_Field(each, rank) for each in elements)):
        for field in stage:
            field.time += 1
        yield [(field(), value) for field, value in stage.items()]


def devito_runs(stencil, steps, arrays, initial, options):
    """Devito works on copies, which it pads and aligns as it likes."""
    import devito

    threads, effort = options.threads, "basic" if options.quick else "aggressive"
    devito.configuration["log-level"] = "ERROR"
    shape, rank = arrays[0].shape, arrays[0].ndim
    grid = devito.Grid(tuple(n - 2 * stencil.halo for n in shape), dtype=arrays[0].dtype.type)
    elements, buffers = [], []
    for number, count in enumerate(stencil.buffers):
        function = devito.TimeFunction(
            name=f"f{number}", grid=grid, space_order=stencil.halo, save=devito.Buffer(count)
        )
        buffers += list(np.asarray(function.data_with_halo))

        def element(time, offsets, function=function):
            place = (axis + offset for axis, offset in zip(grid.dimensions, offsets, strict=True))
            return function[(grid.stepping_dim + time, *place)]

        elements.append(element)
    equations = [devito.Eq(*pair) for sweep in _sweeps(stencil, elements, rank) for pair in sweep]
    settings = {"openmp": True, "blockinner": rank == 2}  # else 2-D loops get no blocks
    choices = [settings, {"openmp": True}] if rank == 2 else [settings]
    for choice in choices:
        operator = devito.Operator(equations, opt=("advanced", choice))
        restore(buffers, initial)
        tuned = operator.arguments(time_M=100, nthreads=threads, autotune=(effort, "destructive"))
        blocks = {name: size for name, size in tuned.items() if "_blk" in name and "size" in name}

        def call(operator=operator, blocks=blocks):
            operator.apply(time_m=0, time_M=steps - 1, nthreads=threads, **blocks)
            return buffers[steps % stencil.buffers[0]]

        yield Run("Devito", call, lambda: restore(buffers, initial))


def pystencils_runs(stencil, steps, arrays, initial, options):
    import pystencils

    config = pystencils.CreateKernelConfig(
        target=pystencils.Target.CurrentCPU,
        default_dtype=arrays[0].dtype,
        ghost_layers=stencil.halo,
    )
    config.cpu.vectorize.enable = config.cpu.vectorize.assume_inner_stride_one = True
    config.cpu.openmp.enable = options.threads > 1
    config.cpu.openmp.num_threads = options.threads
    elements, named = [], ({}, {})  # the arrays by name, at even steps and at odd ones
    remaining = iter(arrays)
    for number, count in enumerate(stencil.buffers):
        own = [next(remaining) for _ in range(count)]
        names = [f"f{number}_{n}" for n in range(count)]
        fields = [pystencils.Field.create_from_numpy_array(name, own[0]) for name in names]
        elements.append(lambda time, offsets, f=fields: f[time % len(f)][tuple(offsets)])
        named[0].update(zip(names, own, strict=True))
        named[1].update(zip(names, reversed(own), strict=True))
    kernels = [
        pystencils.create_kernel([pystencils.Assignment(*pair) for pair in sweep], config).compile()
        for sweep in _sweeps(stencil, elements, arrays[0].ndim)
    ]

    def call():
        for step in range(steps):
            for kernel in kernels:
                kernel(**named[step % 2])
        return arrays[steps % stencil.buffers[0]]

    yield Run("pystencils", call, lambda: restore(arrays, initial))
