"""Stencils and pipelines as users write them get their transforms, at their real sizes."""

import numpy as np
import pytest
from harness import Expected, compiling, threads, with_smaller_caches

import hotloop
from benchmarks import pipeline_slices, stencil_loops
from hotloop import ArraySpec
from hotloop.ir import walk
from hotloop.ir.nodes import Allocate
from hotloop.plan import tree
from hotloop.schedule.search import schedule


def sweep(a, b):
    for i in range(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            b[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


def swapped_through_a_name(steps, w, a, b):
    for _ in range(steps):
        sweep(a, b)
        spare = a
        a = b
        b = spare


def copied_back(steps, w, a, b):
    for _ in range(steps):
        sweep(a, b)
        np.copyto(a, b)


def with_source(steps, w, a, b):
    for t in range(steps):
        sweep(a, b)
        b[a.shape[0] // 2, a.shape[1] // 2] += w * t
        a, b = b, a


def with_probe(steps, w, a, b):
    trace = np.zeros(steps)
    for t in range(steps):
        sweep(a, b)
        trace[t] = b[10, 10]
        a, b = b, a
    return trace


def through_views(steps, w, a):
    centre, north, east = a[1:-1, 1:-1], a[:-2, 1:-1], a[1:-1, 2:]
    for _ in range(steps):
        centre += w * (north - east)


def with_copy_and_borders(steps, w, a):
    for _ in range(steps):
        old = a.copy()
        a[1:-1, 1:-1] = w * (old[2:, 1:-1] + old[:-2, 1:-1] + old[1:-1, 2:] + old[1:-1, :-2])
        a[0] = a[1]
        a[:, -1] = 1


def is_in_wavefronts(function, *arguments):
    report = hotloop.kernel(function).explain(*arguments)
    nodes = (node for nest in report.nests for node in tree.nodes(nest.plan))
    return any(isinstance(node, tree.Band) and node.order == "wavefront" for node in nodes)


@pytest.mark.parametrize(
    ("function", "shape", "weights"),
    [
        (swapped_through_a_name, (4000, 4000), 0.2),
        (copied_back, (4000, 4000), 0.2),
        (with_source, (4000, 4000), 0.2),
        (with_probe, (4000, 4000), 0.2),
        (through_views, (4000, 4000), 0.2),
        (with_copy_and_borders, (4000, 4000), 0.2),
        (stencil_loops.jacobi2d_swapped, (4096, 4096), 0.2),
        (stencil_loops.jacobi2d_in_turn, (4096, 4096), 0.2),
        (stencil_loops.jacobi3d_swapped, (300, 300, 300), 0.2),
        (stencil_loops.jacobi3d_in_turn, (256, 256, 256), 0.2),
        (stencil_loops.wave2d, (4000, 4000), (0.2,) * 5),
        (stencil_loops.fdtd2d_loops, (4000, 4000), 0.5),
        (stencil_loops.fdtd2d_slices, (4000, 4000), 0.5),
    ],
)
@pytest.mark.parametrize("preset", ["zen3", "skylake-avx512"])
def test_time_loops_are_tiled_for_all_threads(function, shape, weights, preset, monkeypatch):
    monkeypatch.setenv("HOTLOOP_MACHINE", preset)
    arrays = [ArraySpec(shape, "f8")] * (function.__code__.co_argcount - 2)
    assert is_in_wavefronts(function, 100, weights, *arrays)


@pytest.mark.parametrize(
    ("function", "shape", "steps"),
    [
        (stencil_loops.jacobi2d_in_turn, (300, 1100), 141),
        (stencil_loops.fdtd2d_slices, (257, 1100), 67),
        (with_copy_and_borders, (300, 1100), 67),
    ],
)
def test_many_blocks_of_time_keep_the_bits(function, shape, steps, guarded, monkeypatch):
    def arguments():
        values = np.random.default_rng(0).random((function.__code__.co_argcount - 2, *shape))
        return steps, 0.2, *map(guarded, values)

    monkeypatch.setenv("HOTLOOP_MACHINE", "sandybridge")
    assert is_in_wavefronts(function, *arguments())
    expected, kernel = Expected(function, arguments, rounds_alike=True), hotloop.kernel(function)
    for count in (1, 2, 7):
        with threads(count):
            expected.check(kernel)


IMAGE, ROW = ArraySpec((8000, 8000), "f4"), ArraySpec((8000,), "f4")


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (pipeline_slices.blur, [IMAGE]),
        (pipeline_slices.harris, [IMAGE]),
        (pipeline_slices.diffusion, [IMAGE, IMAGE]),
        (pipeline_slices.softmax, [IMAGE]),
        (pipeline_slices.layer_norm, [IMAGE, ROW, ROW]),
    ],
)
def test_a_pipeline_allocates_no_full_size_temporary(function, arguments, machine_shape):
    with threads(1):
        report = hotloop.kernel(function).explain(*arguments)
        assert report.workspace_bytes <= 2 * machine_shape.caches[1].size_bytes
    outside_nests = walk.statements(report.compilation.functions[0].body)
    assert sum(isinstance(stmt, Allocate) for stmt in outside_nests) == 1  # the result


def minima_in_reverse(a, b):
    b[:, 0][2:] = a.min(axis=1)[::-1][:-2]


def input_changed_ahead_of_the_temporary(a, b):
    t = np.empty(len(a))
    for i in range(len(a)):
        b[0, 0] = a[i, 0]
        t[i] = b[0, 0] + a[i, 1]
    for i in range(1, len(a)):
        a[i, 2] = t[i] - t[i - 1]


def input_changed_behind_the_reader(a, b):
    t = a[:, 0] * 2
    for i in range(1, len(a)):
        b[i, 0] = t[i] - t[i - 1]
        if i > 1:
            a[i, 0] = b[i, 0]


@pytest.mark.parametrize(
    "function",
    [minima_in_reverse, input_changed_ahead_of_the_temporary, input_changed_behind_the_reader],
)
def test_a_temporary_is_not_computed_again_from_changed_inputs(function):
    expected = Expected(function, lambda: tuple(np.random.default_rng(0).random((2, 50, 50))))
    expected.check(hotloop.kernel(function))


def test_a_loop_whose_bounds_cross_says_nothing_of_their_values():
    def function(h, g, w, n, p):
        for i in range(len(h)):
            for j in range(p):
                for k in range(n):
                    h[i, j] -= g[k, i]
        for i in range(n - p + 1):
            w[i] += 1

    h = np.zeros((256, 513))
    hotloop.kernel(function)(h, np.ones((8, 256)), np.ones(8), 8, 513)
    assert (h == -8).all()


@pytest.mark.parametrize("divisor", [256, 1024])
def test_a_hot_shape_fuses_the_multiplies_that_its_class_does(monkeypatch, divisor):
    def function(x, y, z, n, m, zero):
        for i in range(m):
            for j in range(m):
                weight = z[j] * z[j]
                total = zero
                for _ in range(n):
                    total += weight * y[i]
                x[i] = total

    def arguments():
        x, y, z = np.random.default_rng(1).standard_normal((3, 8), "f4")
        return x.copy(), y.copy()[::-1], z.copy(), 12, 8, np.float32(0)

    monkeypatch.setenv("HOTLOOP_MACHINE", "skylake-avx512")

    def scheduler(nest, key, machine):
        return schedule(nest, key, with_smaller_caches(machine, divisor))

    with compiling(scheduler, hot_at_once=True):
        kernel = hotloop.kernel(function)
        first = Expected(kernel, arguments, rounds_alike=True)
        for _ in range(3):
            first.check(kernel)


def first_layers(steps, a, b):
    for _ in range(steps):
        for i in range(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                b[i, j, 0] = 0.25 * (a[i - 1, j, 0] + a[i + 1, j, 0] + a[i, j - 1, 0])
        for i in range(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                a[i, j, 0] = b[i, j + 1, 0] - b[i - 1, j, 0]
        for k in range(a.shape[2]):
            b[0, 0, k] += 1


def test_a_time_loop_over_elements_that_are_pages_apart(monkeypatch):
    def arguments():
        return 9, *np.random.default_rng(0).random((2, 70, 80, 600))

    monkeypatch.setenv("HOTLOOP_MACHINE", "sandybridge")
    Expected(first_layers, arguments, rounds_alike=True).check(hotloop.kernel(first_layers))
