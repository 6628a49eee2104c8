"""What holds whichever plan is chosen: bits, accuracy, memory, Ctrl-C and listings."""

import os
import re
import signal
import threading

import kernels
import numpy as np
import pytest
from harness import compiling, threads
from kernels import PRODUCTS

import hotloop
from hotloop import ArraySpec
from hotloop.ir import build, walk
from hotloop.ir.nodes import Allocate
from hotloop.plan import tree
from hotloop.report.survey import visits


def noise(shape, dtype="f4"):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def dot(x, y):
    s = 0.0
    for i in range(len(x)):
        s += x[i] * y[i]
    return s


def matvec(a, x, y):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            y[i] += a[i, j] * x[j]


def column_sums(a, y):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            y[j] += a[i, j]


def total(a):
    s = 0.0
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            s += a[i, j]
    return s


def clamped_sum(a, x):
    s = 0.0
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            s += a[i, j] * x[min(j + 1, a.shape[1] - 1)] * x[j - 1]
    return s


def axpy(a, x, y):
    for i in range(len(x)):
        y[i] += a * x[i]


def running_sum(x, y):
    s = 0.0
    for i in range(len(x)):
        s += x[i] * x[i]
        y[i] = s


def summing(m, n, k):
    """Functions, each with the shapes of its arguments."""
    return [
        (dot, [(m * n * k,)] * 2),
        (matvec, [(m, n * k), (n * k,), (m,)]),
        (column_sums, [(m * k, n), (n,)]),
        (total, [(m * k, n)]),
        (kernels.matmul, [(m, k), (k, n), (m, n)]),
        (kernels.distances, [(m, k), (n, k), (m, n)]),
    ]


def bits(function, shapes):
    arguments = [noise(shape) for shape in shapes]
    result = function(*arguments)
    return np.asarray(arguments[-1] if result is None else result).tobytes()


@pytest.mark.parametrize(("function", "shapes"), summing(70, 90, 600) + summing(3, 5, 70_000))
def test_any_number_of_threads_gives_the_same_bits(function, shapes):
    kernel, outcomes = hotloop.kernel(function), set()
    for count in (1, 2, 7):
        with threads(count):
            outcomes.add(bits(kernel, shapes))
    assert len(outcomes) == 1


@pytest.mark.parametrize(
    ("function", "shapes"),
    [*summing(3, 2, 19), *summing(37, 21, 3)[2:], (clamped_sum, [(14, 19), (19,)])],
)
def test_a_shape_that_turns_hot_keeps_its_bits(function, shapes, machine_shape):
    with compiling(hot_at_once=True) as variants:
        kernel = hotloop.kernel(function)
        outcomes = {bits(kernel, shapes) for _ in range(3)}
    assert [variant.key.exact is not None for variant in variants] == [False, True]
    assert len(outcomes) == 1


@pytest.mark.parametrize(("function", "shapes"), summing(9, 35, 40))
def test_exact_math_is_neither_fused_nor_regrouped(function, shapes):
    assert bits(hotloop.kernel(function, math="exact"), shapes) == bits(function, shapes)


def test_updates_that_are_not_reductions_are_not_fused(machine_shape):
    x, y, scale = noise(1000), noise(1001)[1:], np.float32(0.3)
    expected = y + scale * x
    hotloop.kernel(axpy)(scale, x, y)
    np.testing.assert_array_equal(y, expected)
    assert bits(hotloop.kernel(running_sum), [1000] * 2) == bits(running_sum, [1000] * 2)


@pytest.mark.parametrize("shape", [(1, 10**8), (10**4, 10**4), (10**8 // 4, 4), (10**8, 1)])
def test_long_float32_sums_stay_accurate(shape):
    """One float32 accumulator would stop growing at a fiftieth of this."""
    tenths = np.broadcast_to(np.float32(0.1), shape)
    assert hotloop.kernel(total)(tenths) == pytest.approx(10**7, rel=1e-3)


def integrate(steps):
    area = 0.0
    for i in range(steps):
        x = (i + 0.5) / steps
        area += 4 / (1 + x * x)
    return area / steps


@pytest.mark.parametrize("count", [1, 2])
def test_ctrl_c_interrupts_a_vectorised_loop_with_no_arrays(count):
    kernel, endless = hotloop.kernel(integrate), 10**12
    plan = kernel.explain(endless).nests[0].plan
    assert any(isinstance(node, tree.Tile) for node in tree.nodes(plan))
    kernel(10**5)
    timer = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
    with threads(count), pytest.raises(KeyboardInterrupt):
        timer.start()
        kernel(endless)
    assert kernel(10**5) == pytest.approx(np.pi)


def scratch_bytes(function, arguments):
    """The most that one thread asks for."""
    with hotloop.kernel(function)._dispatcher.compilation(arguments, {}) as (compilation, values):
        (visit,) = visits(compilation, values)
    known = {var: build.const(value, var.type) for var, value in visit.values.items()}
    sizes = [0]
    for stmt in walk.statements(visit.variant.function().body):
        if isinstance(stmt, Allocate):
            sizes.append(build.integer_value(walk.substitution(known)(stmt.size_bytes)))
    return max(sizes)


def spec(shape):
    return ArraySpec(shape, "f4")


@pytest.mark.parametrize("name", ["ijk", "alpha_beta", "batched", "distances", "nhwc", "nchw"])
@pytest.mark.parametrize("sizes", [(10**5,) * 3, (40, 10**7, 300), (10**6, 40, 10**6)])
def test_scratch_memory_is_bounded_by_the_caches(name, sizes, machine_shape):
    function, arguments = PRODUCTS[name]
    needed_bytes = scratch_bytes(function, arguments(spec, *sizes))
    assert needed_bytes <= 8 * machine_shape.caches[1].size_bytes


def test_listings():
    kernel, arguments = hotloop.kernel(kernels.matmul), kernels.matrices(spec, 500, 500, 500)
    assert re.search(r"for k in range\(", kernel.source("loops", *arguments))
    assert re.search(r"<\d+ x float>", kernel.source("llvm", *arguments))
    assert "hotloop_run" in kernel.source("asm", *arguments)
    with pytest.raises(ValueError, match="kind of source"):
        kernel.source("c", *arguments)


def test_explain_predicts_a_gain():
    report = hotloop.kernel(kernels.matmul).explain(*kernels.matrices(spec, 500, 500, 500))
    assert 0 < report.planned.seconds < report.written.seconds / 4
    assert kernels.matmul.__name__ in str(report)


def sum_and_reverse(a, u):
    total = 0.0
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            total += a[i, j]
        u[:] = u[::-1]
    return total


@pytest.mark.parametrize("length", [50, 300_000])
def test_a_temporary_in_the_serial_part_of_a_threaded_loop(length):
    a, u = np.ones((201, 5000)), np.arange(length, dtype=float)
    with threads(2):
        assert hotloop.kernel(sum_and_reverse)(a, u) == a.size
    np.testing.assert_array_equal(u, np.arange(length)[::-1])


def filter_gradient(image, filters, bias, out):
    for b in range(out.shape[0]):
        for x in range(out.shape[1]):
            for o in range(out.shape[2]):
                out[b, x, o] = bias[o]
                for kx in range(filters.shape[1]):
                    for c in range(filters.shape[2]):
                        filters[o, kx, c] += image[b, 2 * x + kx, c] * out[b, x, o]


def test_panels_start_at_their_own_tasks_block(guarded, monkeypatch):
    """Both statements are shared out along `o`, and the second packs `out`."""
    monkeypatch.setenv("HOTLOOP_MACHINE", "sandybridge")
    rng = np.random.default_rng(0)
    image, bias = rng.integers(0, 4, (5, 112, 8)) * 1.0, rng.integers(0, 4, 130) * 1.0
    filters, out = guarded(np.zeros((130, 2, 8))), guarded(np.zeros((5, 56, 130)))
    with threads(4):
        hotloop.kernel(filter_gradient)(image, filters, bias, out)
    sums = image.reshape(-1, 2, 8).sum(0)
    np.testing.assert_array_equal(filters, bias[:, None, None] * sums)
