"""Figures that can be worked out by hand, or that other tools agree on."""

import math

import numpy as np
import pytest

import hotloop
from benchmarks.accuracy import kernels
from hotloop import ArraySpec

LEVELS = "L1", "L2", "L3"


def explain(function, *args):
    specs = (ArraySpec(arg) if isinstance(arg, tuple) else arg for arg in args)
    return hotloop.kernel(function).explain(*specs, machine="sandybridge")


def lines_per_eight(report, estimate=None):
    updates = report.nests[0].iterations
    return [(estimate or report.written).traffic[name] / 64 / (updates / 8) for name in LEVELS]


@pytest.mark.parametrize(
    ("function", "shapes", "lines"),
    [
        (kernels.jacobi5, [(1000, 2000)] * 2, [5, 3, 3]),
        (kernels.star7, [(400, 200, 200)] * 2, [5, 5, 3]),
        (kernels.star7, [(50, 1000, 1000)] * 2, [7, 5, 5]),
        (kernels.copy, [(10**6,)] * 2, [3, 3, 0]),
        (kernels.dot, [(10**4,), (10**4,), (1,)], [2, 0, 0]),
    ],
)
def test_layer_conditions(function, shapes, lines):
    assert lines_per_eight(explain(function, *shapes)) == pytest.approx(lines, rel=0.05, abs=0.01)


def test_write_allocate_is_a_property_of_the_machine():
    machine = hotloop.machine.resolve("sandybridge")._replace(write_allocate=False)
    report = explain(kernels.copy, (10**7,), (10**7,))
    assert report.written.loaded["L3"] == pytest.approx(16e7, rel=1e-3)
    other = report.what_if(machine=machine).written
    assert [other.loaded["L3"], other.stored["L3"]] == pytest.approx([8e7, 8e7], rel=1e-3)


def test_columns_at_a_power_of_two_pitch_crowd_into_few_sets():
    def lines(n):
        return lines_per_eight(explain(kernels.column_sums, (200, n), (n,)))[0]

    assert lines(1000) == pytest.approx(1, rel=0.05)
    assert lines(1024) == pytest.approx(8, rel=0.05)


def test_operations_are_counted_by_kind():
    def mixed(x, y):
        for i in range(len(x)):
            p = x[i] * 2.0 + 1.0
            p = p * x[i] + 1.0
            p = p * x[i] + 1.0
            y[i] = math.exp(p) / math.sqrt(x[i])

    flops = explain(mixed, (100,), (100,)).written.flops
    assert (flops.adds, flops.multiplies, flops.divides, flops.specials) == (300, 300, 100, 200)
    assert flops.total == 900 < flops.weighted


def test_triangles_and_pyramids_are_counted_exactly():
    def eliminate(a):
        for k in range(len(a)):
            for i in range(k + 1, len(a)):
                a[i, k] /= a[k, k]
                for j in range(k + 1, len(a)):
                    a[i, j] -= a[i, k] * a[k, j]

    report = explain(eliminate, (100, 100))
    for flops in (report.written.flops, report.planned.flops):
        assert flops.multiplies == pytest.approx(sum(n * n for n in range(100)))
        assert flops.divides == pytest.approx(sum(range(100)))


def test_sweeps_multiply_and_swapped_arrays_keep_their_sizes():
    def sweeps(a, b, steps):
        for _ in range(steps):
            for i in range(1, len(a) - 1):
                b[i] = a[i - 1] + a[i + 1]
            a, b = b, a

    written = explain(sweeps, (10**7,), (10**7,), 7).written
    assert written.flops.adds == 7 * (10**7 - 2)
    assert written.traffic["L3"] == pytest.approx(7 * 24e7, rel=1e-3)


def test_components_count_once_each():
    report = explain(kernels.components, (3, 2000, 2000), (3, 2000, 2000))
    assert report.written.flops.total == 2 * 3 * 1998**2
    assert report.written.stored["L3"] == pytest.approx(3 * 8 * 1998**2, rel=0.01)


def test_bounds_are_read_from_small_integer_arrays():
    def box(a, lo, hi):
        for i in range(lo[0], hi[0]):
            for j in range(lo[1], hi[1]):
                a[i, j] += 1.0

    (nest,) = explain(box, (90, 90), np.array([2, 3]), np.array([52, 33])).nests
    assert [tuple(loop) for loop in nest.loops] == [("i", 2, 51, 50), ("j", 3, 32, 30)]
    assert nest.written.flops.adds == 1500


def test_working_sets_and_arrays_of_a_stencil():
    (nest,) = explain(kernels.star7, (400, 200, 200), (400, 200, 200)).nests
    sets = {reuse.kind: reuse for reuse in nest.working_sets}
    assert sets["between planes"].bytes == pytest.approx(4 * 8 * 200**2, rel=0.02)
    assert sets["between pencils"].bytes == pytest.approx(6 * 8 * 200, rel=0.05)
    assert [reuse.fits for reuse in nest.working_sets] == [None, "L3", "L1", "L1"]
    assert {a.name: (a.access, a.stencil, a.halo) for a in nest.arrays} == {
        "a": ("read", "7-point star", ((1, 1),) * 3),
        "b": ("written", "point", ((0, 0),) * 3),
    }


def test_constants_beyond_the_registers_are_spilled():
    def many(x):
        for i in range(len(x)):
            p = x[i]
            for k in (1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5, 8.5, 9.5, 10.5):
                p = p * k + k * 1.01
            x[i] = p

    registers = explain(many, (1000,)).nests[0].registers("written")
    assert registers.floating > 16
    assert registers.floating_spilled == registers.floating - 16


@pytest.mark.parametrize(
    ("function", "shapes", "bottleneck"),
    [
        (kernels.triad, [(10**8,)] * 3, "memory bandwidth"),
        (kernels.quotient, [(500,)] * 3, "divides"),
        (kernels.running_sum, [(1000,)] * 2, "dependence chain"),
        (kernels.product, [(2000, 2000)] * 3, "multiplies"),
        (kernels.copy, [(2,)] * 2, "call overhead"),
    ],
)
def test_bottlenecks(function, shapes, bottleneck):
    assert explain(function, *shapes).planned.bottleneck == bottleneck


def test_tiling_a_time_loop_saves_memory_traffic():
    report = explain(kernels.heat_steps, (6000, 6000), (6000, 6000))
    assert report.planned.traffic["L3"] < report.written.traffic["L3"] / 2
    assert report.planned.flops == report.written.flops
