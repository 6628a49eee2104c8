"""Every spelling of a product gets the same treatment, and the right result."""

import functools
import re

import kernels
import numpy as np
import pytest
from harness import Expected, compiling, has_fallen_back, scaled_schedule, threads
from kernels import PRODUCTS, small_integers

import hotloop
from guarded import guarded
from hotloop import ArraySpec, machine, report
from hotloop.plan import tree
from hotloop.plan.tree import Block, Parallel, Tile

PRESETS = ("zen3", "skylake-avx512", "neoverse-n1")


def guarded_integers(shape):
    return guarded(small_integers(shape))


@functools.cache
def expected_of(name):
    function, arguments = PRODUCTS[name]
    return Expected(function, lambda: arguments(guarded_integers, 15, 83, 21))


@pytest.mark.parametrize("name", PRODUCTS)
def test_results(name):
    with compiling() as variants:
        expected_of(name).check(hotloop.kernel(PRODUCTS[name][0]))
    assert not has_fallen_back(variants)


@pytest.mark.parametrize(("number", "name"), list(enumerate(PRODUCTS)))
def test_results_when_blocked_packed_and_threaded(number, name, monkeypatch):
    monkeypatch.setenv("HOTLOOP_MACHINE", PRESETS[number % len(PRESETS)])

    def scheduler(nest, key, machine):
        counts = [most if most <= 4 else 1000 for _, most in key.classes]
        return scaled_schedule(nest, key, machine, counts, cache_divisor=1024)

    with compiling(scheduler) as variants, threads(2):
        expected_of(name).check(hotloop.kernel(PRODUCTS[name][0]))
    assert not has_fallen_back(variants)


@pytest.mark.parametrize("name", PRODUCTS)
def test_large_products_get_registers_vectors_and_threads(name, machine_shape):
    function, arguments = PRODUCTS[name]
    untouched = functools.partial(np.empty, dtype="f4")
    (nest,) = hotloop.kernel(function).explain(*arguments(untouched, 600, 600, 600)).nests
    deepest = max(tree.runs(nest.plan), key=lambda run: len(run.axes))
    around = [node for node in tree.nodes(nest.plan) if deepest in tree.runs(node)]
    tiles = [node.steps[0] for node in around if isinstance(node, Tile)]
    text = tree.outline(nest.plan)
    assert any(isinstance(node, Parallel) for node in around), text
    assert machine_shape.vector_bytes // 4 in [step.lanes for step in tiles], text
    assert np.prod([step.copies for step in tiles]) >= 8, text


@pytest.mark.parametrize("name", ["nhwc", "nchw"])
def test_a_skipped_term_is_not_a_zero_term(name):
    function, arguments = PRODUCTS[name]
    x, w, y, stride, padding = arguments(functools.partial(np.ones, dtype="f4"), 80, 40, 16)
    w[:, 0, 0, 0] = np.inf
    hotloop.kernel(function)(x, w, y, stride, padding)
    planes = y[0] if name == "nchw" else y[0].transpose(2, 0, 1)
    assert np.isfinite(planes[:, 0]).all() and np.isfinite(planes[:, :, 0]).all()
    assert np.isposinf(planes[:, 1:, 1:]).all()


@pytest.mark.parametrize(("side", "taps", "rows"), [(14, 3, [5, 4, 1]), (7, 5, [4, 3, 1])])
def test_a_small_image_gets_even_tiles_and_long_runs_of_channels(side, taps, rows, monkeypatch):
    monkeypatch.setenv("HOTLOOP_MACHINE", "skylake-avx512")
    x, w = small_integers((1, side, side, 160)), small_integers((64, taps, taps, 160))
    y, kernel = np.empty((1, side, side, 64), "f4"), hotloop.kernel(kernels.convolve_nhwc)
    with compiling(hot_at_once=True) as variants:
        for _ in range(3):
            kernel(x, w, y, 1, taps // 2)
    nodes = list(tree.nodes(next(v for v in variants if v.key.exact).schedule.plan))
    assert [step.copies for step in next(n for n in nodes if isinstance(n, Tile)).steps] == rows
    assert next(n for n in nodes if isinstance(n, Block)).largest >= 32
    np.testing.assert_array_equal(y, hotloop.Conv2d(w, padding="same", algorithm="direct")(x))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
@pytest.mark.parametrize(("m", "n"), [(3, 1), (7, 1), (5, 3), (23, 3), (13, 2)])
def test_neighbouring_dot_products_are_folded_together(machine_shape, m, n, dtype):
    a, b = small_integers((m, 300), dtype), small_integers((n, 300), dtype).T
    c = np.zeros((m, n), dtype)
    hotloop.kernel(kernels.matmul)(a, b, c)
    np.testing.assert_array_equal(c, a @ b)


def test_a_few_narrow_rows_take_one_tile(monkeypatch):
    monkeypatch.setenv("HOTLOOP_MACHINE", "skylake-avx512")
    a, b, c = small_integers((12, 12)), small_integers((12, 13)), np.zeros((12, 13), "f4")
    kernel = hotloop.kernel(kernels.matmul)
    with compiling(hot_at_once=True) as variants:
        for _ in range(1000):
            c[:] = 0
            kernel(a, b, c)
    plan = next(v for v in variants if v.key.exact).schedule.plan
    assert next(n for n in tree.nodes(plan) if isinstance(n, Tile)).steps[0].copies == 12
    np.testing.assert_array_equal(c, a @ b)


def transposed(x, out):
    out[:] = x.T


@pytest.mark.parametrize("shape", [(20, 3000), (100, 4096), (4096, 51)])
def test_a_transpose_takes_vectors_whatever_its_pitch(machine_shape, shape):
    (nest,) = hotloop.kernel(transposed).explain(ArraySpec(shape), ArraySpec(shape[::-1])).nests
    assert any(n.steps[0].lanes > 1 for n in tree.nodes(nest.plan) if isinstance(n, Tile))


def column_sums(x, out):
    out[:] = x.sum(axis=0)


def test_a_few_column_sums_take_one_pass(monkeypatch):
    monkeypatch.setenv("HOTLOOP_MACHINE", "skylake-avx512")
    kernel = hotloop.kernel(column_sums)
    with compiling() as variants:
        for columns in range(17, 129, 7):
            x, out = small_integers((9, columns), "f8"), np.empty(columns)
            kernel(x, out)
            np.testing.assert_array_equal(out, x.sum(0))
    tile = next(n for n in tree.nodes(variants[0].schedule.plan) if isinstance(n, Tile))
    assert {1, 2, 3, 4} <= {step.copies for step in tile.steps}


def busiest_loop(assembly, multiply_add):
    """The lines of the innermost loop that has the most multiply-adds."""
    loops = re.finditer(r"^(\.?LBB\w+):.*\n((?:(?!\.?LBB).*\n)*?)\s+\S+\s.*\1$", assembly, re.M)
    return max((loop[2] for loop in loops), key=lambda body: len(re.findall(multiply_add, body)))


def assert_tight(target, dtype):
    if not target.has_fma:
        pytest.skip("this CPU has no fused multiply-add")
    kernel, arguments = hotloop.kernel(kernels.matmul), (ArraySpec((2000, 2000), dtype),) * 3
    with kernel._dispatcher.compilation(arguments, {}, target) as (compilation, values):
        assembly = report.source(compilation, "asm", values)
    multiply_add = r"vfmadd\d+p|fmla"
    loop = busiest_loop(assembly, multiply_add)
    assert len(re.findall(multiply_add, loop)) >= target.vector_registers // 2, loop
    assert not re.search(r"mm\d+.*\(%rsp|\(%rsp.*mm\d|\bq\d+, \[sp", loop), loop


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("preset", PRESETS)
def test_the_inner_loop_has_fmas_and_no_spills_on_each_target(preset, dtype):
    assert_tight(machine.resolve(preset), dtype)


def test_the_inner_loop_has_fmas_and_no_spills_here(machine_shape, monkeypatch):
    monkeypatch.delenv("HOTLOOP_MACHINE")
    host = machine.current()
    if any(
        getattr(machine_shape, f) > getattr(host, f) for f in ("vector_bytes", "vector_registers")
    ):
        pytest.skip("this CPU has too few registers for that shape")
    assert_tight(machine_shape, "f4")
