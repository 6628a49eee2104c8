"""`hotloop.dask.apply` against the plain function on whole arrays."""

import contextlib
import os

import dask
import dask.array as da
import numpy as np
import pytest

import hotloop
from chunked import split_kernels as kernels
from hotloop.dask import SplitError, apply, pieces, splitting

# Uneven, and mostly thinner than the halos.
ROWS, COLUMNS = (1, 2, 11, 1, 0, 8, 1), (9, 1, 2, 9)
SEEDS = tuple(map(int, os.environ.get("HOTLOOP_FUZZ_SEEDS", "0:40").split(":")))
STEPS, MANY = 2, 10**6


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def interpreted(monkeypatch):
    """Windows run the plain function, since compiling for each would only test the compiler."""
    monkeypatch.setattr(hotloop.Kernel, "__call__", lambda self, *a, **k: self.py_func(*a, **k))


def sample(*chunks, seed=0):
    shape = tuple(map(sum, chunks))
    return da.from_array(np.random.default_rng(seed).integers(0, 24, shape) * 1.0, chunks)


def agree(function, *args, **kwargs):
    whole = [np.array(arg) if isinstance(arg, da.Array | np.ndarray) else arg for arg in args]
    expected = function(*whole, **kwargs)
    result = apply(hotloop.kernel(function), *args, **kwargs)
    pairs = zip(result, expected, strict=True) if type(result) is tuple else [(result, expected)]
    for found, wanted in ((lazy, np.asarray(value)) for lazy, value in pairs):
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_array_equal(found.compute(), wanted, strict=True)
    return result


GRID = sample(ROWS, COLUMNS)


@pytest.mark.parametrize(
    ("function", "args", "blocks"),
    [
        (kernels.heat, (GRID, 0), (6, 4)),
        (kernels.heat, (GRID, 3), (6, 4)),
        (kernels.heat, (GRID, MANY), (6, 4)),
        (kernels.heat_in_place, (GRID, sample((12, 12), (21,), seed=1), 3), (6, 4)),
        (kernels.upwind, (GRID, 3), (6, 4)),
        (kernels.shrinking, (sample(ROWS), 10), (3,)),
        (kernels.clamped, (GRID,), (6, 4)),
        (kernels.border_tests, (GRID, 2), (6, 4)),
        (kernels.running_maximum, (GRID, 2), (6, 4)),
        (kernels.padded, (GRID,), (6, 4)),
        (kernels.source_at, (GRID,), (6, 4)),
        (kernels.halvings, (GRID,), (6, 4)),
        (kernels.staggered, (GRID, sample((25,), (21,))), (6, 4)),
        (kernels.weighted, (GRID, np.arange(24.0), sample((7, 14))), (4, 6)),
        (kernels.product, (sample((3, 9), (6, 6)), sample((4, 8), (5, 5, 2))), (2, 3)),
        (kernels.row_sums, (GRID,), (6,)),
        (kernels.rotated, (GRID,), (6, 4)),
        (kernels.rolled, (GRID,), (1, 4)),
        (kernels.prefix_sums, (GRID,), (1, 4)),
        (kernels.prefix_sums, (GRID.rechunk(-1),), (1, 1)),
        (kernels.tied_extents, (GRID,), (6, 1)),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_chunks_give_the_whole_result(interpreted, function, args, blocks):
    if args[-1] is MANY:  # only the plan matters when every window is the whole array
        assert apply(function, *args).numblocks == blocks
    else:
        assert agree(function, *args).numblocks == blocks


def test_thin_pieces_of_large_chunks_are_cut_out_together(interpreted, monkeypatch):
    monkeypatch.setattr(pieces, "SMALL_CHUNK_BYTES", 0)
    grid = sample((20, 20, 20), (20, 20))
    result = agree(kernels.heat, grid, 2)
    assert len(result.dask) == len(grid.dask) + 2 * 6
    agree(kernels.step_and_change, grid)
    agree(kernels.two_fields, grid, grid.rechunk(27), 2)


def test_a_plan_is_kept_only_for_the_same_call(interpreted, monkeypatch):
    def function(a, extra):
        return kernels.upwind(a, STEPS + extra)

    for steps, extra, grid in ((1, 0, GRID), (3, 0, GRID), (3, 2, GRID), (3, 2, GRID.T)):
        monkeypatch.setitem(globals(), "STEPS", steps)
        agree(function, grid, extra)


def test_compiled_windows_give_the_same_bits():
    grid = da.from_array(np.random.default_rng(0).random((90, 80)), ((40, 3, 47), (30, 50)))
    agree(kernels.heat, grid, steps=9)


@pytest.mark.parametrize(
    ("function", "steps", "halos"),
    [(kernels.heat, 101, [(101, 101)] * 2), (kernels.upwind, 50, [(100, 0), (0, 0)])],
)
def test_the_halo_is_the_reach_times_the_steps(monkeypatch, function, steps, halos):
    plans, plan = [], splitting.Splitter.plan
    monkeypatch.setattr(splitting.Splitter, "plan", lambda *a: plans.append(plan(*a)) or plans[0])
    apply(function, da.zeros((4000, 4000), chunks=1000), steps)
    assert [(cut.split.before, cut.split.after) for cut in plans[0][0]] == halos


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (kernels.position, "position|length"),
        (kernels.extent, "length of the axis as a value"),
        (kernels.parity, "position"),
        (kernels.signed_by_parity, "position"),
        (kernels.rolled, "wraps|length"),
        (kernels.negative_index, "wraps"),
        (kernels.periodic, "wraps"),
        (kernels.centred, "carries"),
        (kernels.prefix_sums, "carries"),
        (kernels.gauss_seidel, "carries"),
        (kernels.relative, "fixed place"),
        (kernels.backwards, "reverses"),
        (kernels.gathered, "depends on data"),
        (kernels.first_large, "stop part of the way"),
        (kernels.flag, "carries"),
        (kernels.branch_on_first, "fixed place"),
        (kernels.fixed_size, "same for every chunk"),
        (kernels.selected, "cannot be split"),
        (kernels.until_time, "number of steps"),
        (kernels.norm, "and then computes with it"),
        (kernels.sum_from_one, "does not start from zero"),
        (kernels.largest_from_first, "starts from an element"),
        (kernels.restarted_sum, "carries"),
        (kernels.sum_that_is_read, "carries"),
        (kernels.sum_after_steps, "gets wrong in its halo"),
        (kernels.unequal_sums, "different stretches"),
        (kernels.sum_and_extreme, "and then computes with it"),
        (kernels.sum_if_first, "cannot be split"),
        (kernels.sum_as_bits, "and then computes with it"),
        (kernels.widened_after_wrapping, "and then computes with it"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_refusals_give_the_reason(function, reason):
    with pytest.raises(SplitError, match=reason) as caught:
        apply(function, sample((10, 25, 5)))
    assert "axis 0 of `a`" in str(caught.value)


def runs_of(monkeypatch, *results):
    """How many times the kernel is called for them."""
    calls, call = [], hotloop.Kernel.__call__
    with monkeypatch.context() as patch:
        patch.setattr(hotloop.Kernel, "__call__", lambda *a: calls.append(None) or call(*a))
        dask.compute(*results)
    return len(calls)


EVEN = sample((8, 9, 7), (10, 11))


@pytest.mark.parametrize(
    ("function", "args", "runs"),
    [
        (lambda a: a.sum(), (EVEN,), 6),
        (lambda a: a.sum(axis=0), (GRID,), 24),
        (lambda a: a.min(axis=0, keepdims=True), (EVEN,), 6),
        (lambda a: (a > 22).sum(), (EVEN,), 6),
        (lambda a: (a * 1j - 2).sum(), (EVEN,), 6),
        (lambda a: a.sum(axis=0, dtype=np.int8), (EVEN.astype("i1"),), 6),
        (lambda a: a.max(axis=1).sum(), (EVEN,), 3),
        (lambda a: a.sum(axis=0).sum() / 4 - (a * a).sum(), (EVEN,), 6),
        (lambda a: np.abs(a[2:, 1:] - a[:-2, :-1]).sum(), (EVEN,), 6),
        (lambda a: np.abs(a[2:, 1:] - a[:-2, :-1]).max(), (GRID,), 9),
        (lambda a: ((a > 22).any(axis=0), (a > 0).all()), (EVEN,), 6),
        (lambda a: a.T @ a, (EVEN,), 3),
        (lambda a, b: a @ b, (EVEN, EVEN.T), 18),
        (kernels.tallies, (EVEN,), 6),
        (kernels.histogram, (EVEN,), 6),
        (kernels.rises, (sample((9, 1, 1, 9, 9)),), 4),
        (kernels.two_fields, (EVEN, sample((24,), (21,), seed=1), 2), 6),
        (kernels.step_and_change, (EVEN,), 12),
    ],
)
def test_sums_and_extremes_are_merged(interpreted, monkeypatch, function, args, runs):
    result = agree(function, *args)
    assert runs_of(monkeypatch, result) == runs


def test_means_are_weighted_by_their_chunks():
    grid = GRID.astype(">f4")
    means = apply(lambda a: (a.mean(), (a[1:] - a[:-1]).mean(axis=0)), grid)
    whole = grid.compute()
    for found, wanted in zip(means, (whole.mean(), np.diff(whole, axis=0).mean(0)), strict=True):
        np.testing.assert_allclose(found.compute(), wanted, 1e-6, 1e-6, strict=True)


def test_extremes_keep_nan_and_exact_sums_are_not_split():
    values = da.from_array(np.array([1.0, 2, np.nan, 4, 5, 6]), 2)
    assert np.isnan(apply(lambda a: a.max(), values).compute())
    assert apply(lambda a: np.nanmax(a), values.rechunk(1)).compute() == 6
    assert apply(kernels.tallies, values[None])[1].compute() == 6  # `>` passes over NaN
    with pytest.raises(SplitError, match="carries"):
        apply(hotloop.kernel(kernels.rises, math="exact"), values)


def test_tuples_keep_their_form(interpreted):
    summary, (nothing, steps) = apply(kernels.summarised, EVEN, 3)
    assert (summary.low.compute(), summary.high.compute()) == (0, 23)
    assert (nothing, steps.compute()) == (None, 3)
    with pytest.raises(SplitError, match=r"\(\)\[1\] cannot be split"):
        apply(lambda a: (a + 1, a.sum() ** 2), sample(ROWS))


def test_a_refusal_shows_the_line_and_an_axis_that_would_do():
    with pytest.raises(SplitError, match=r"(?s)a\[i\] \+= a\[i - 1\].*axis 1 of `a`: rechunk"):
        apply(kernels.gauss_seidel, sample(ROWS, (5,)))


def test_a_kernel_must_return_an_array():
    def doubles(a):
        a *= 2

    with pytest.raises(SplitError, match="must return one array"):
        apply(doubles, GRID)


def test_a_direct_call_points_to_apply():
    with pytest.raises(hotloop.CompileError, match=r"hotloop\.dask\.apply"):
        hotloop.kernel(kernels.rotated)(GRID)


def test_an_error_between_two_chunks_is_raised(interpreted):
    with pytest.raises(ValueError, match="not sorted"):
        apply(kernels.checked, da.from_array(np.arange(20.0) % 10, 10)).compute()


def test_written_arguments_are_copies(interpreted):
    a, b = np.ones((12, 12)), np.zeros((12, 12))
    apply(kernels.heat_in_place, da.from_array(a, 6), b, 1).compute()
    assert a.all() and not b.any()


def test_a_global_that_changes_before_computing_is_noticed(monkeypatch):
    result = apply(lambda a: kernels.upwind(a, STEPS), GRID)
    monkeypatch.setitem(globals(), "STEPS", 5)
    with pytest.raises(hotloop.HotloopError, match="pass values that change as arguments"):
        result.compute()


def random_step(rng):
    """One statement on the one-dimensional arrays `a` and `b`, of the same length."""
    target, source = rng.choice(["a", "b"], 2)
    trim = rng.integers(1, 4)
    p, q, r = (f"[{k}:{k - trim or ''}]" for k in rng.integers(0, trim + 1, 3))
    near, far = rng.integers(0, 4, 2)
    loop = "for i in range(len(a)):"
    return rng.choice(
        [
            f"{target}{p} = {source}{q} - 2 * a{r}",
            f"{target}{p} += {source}{q}",
            f"{target}[{near}] = {source}[{far}] + 1",
            f"{target}[-{near + 1}] = {source}[-{far + 1}] + 1",
            "a, b = b, a",
            f"{target} = {source} + b",
            f"{loop} a[i] += b[min(max(i + {near - far}, 0), len(a) - 1)]",
            f"{loop} b[i] -= a[i - {near}] if i >= {near + far} else 3",
        ]
    )


def random_result(rng):
    """Statements that end by returning something of `a` and `b`."""
    trim, near = rng.integers(0, 3, 2)
    p, q = (f"[{k}:{k - trim or ''}]" for k in rng.integers(0, trim + 1, 2))
    name, start = rng.choice(["sum", "min", "max"]), rng.choice(["0.0", "0.0", "9.0", "a[0]"])
    term = rng.choice([f"b[i - {near}]", f"a[max(i - {near}, 0)]", "a[i] * b[i]"])
    update = rng.choice([f"s += {term}", f"s = max(s, {term})", f"s -= {term} > a[i]"])
    test = rng.choice(["True", f"i >= {trim}", "a[i] > 5", f"i < len(a) - {trim}", "s < 99"])
    loop = f"s = {start}\n    for i in range({near}, len(a)):\n        if {test}: {update}"
    whole = f"(a{p} - 2 * b{q}).{name}()"
    ending = rng.choice(["s", "3 * s", "s, a", f"s + {whole}", f"max(s, {whole})", f"s, {whole}"])
    return rng.choice(
        [f"return {whole}", f"return b, {whole}", *[f"{loop}\n    return {ending}"] * 3]
    )


def program_from(source, folder):
    path, names = folder / "program.py", {}
    path.write_text(source)
    exec(compile(source, str(path), "exec"), names)
    return names["program"]


@pytest.mark.parametrize("seed", range(*SEEDS))
def test_random_sums_are_right_or_refused(interpreted, tmp_path, seed):
    rng = np.random.default_rng(seed)
    steps = "".join(f"    {random_step(rng)}\n" for _ in range(rng.integers(0, 3)))
    program = program_from(f"def program(a, b):\n{steps}    {random_result(rng)}\n", tmp_path)
    chunks = tuple(rng.integers(1, 12, 12).tolist())
    with contextlib.suppress(SplitError):
        agree(program, sample(chunks), sample(chunks[::-1], seed=1))


@pytest.mark.parametrize("seed", range(*SEEDS))
def test_random_programs(interpreted, tmp_path, seed):
    rng = np.random.default_rng(seed)
    steps = "".join(f"        {random_step(rng)}\n" for _ in range(rng.integers(2, 6)))
    source = f"def program(a, b, steps):\n    for _ in range(steps):\n{steps}    return a + b\n"
    program = program_from(source, tmp_path)
    chunks = tuple(rng.integers(1, 12, 12).tolist())
    agree(program, sample(chunks), sample(chunks[::-1], seed=1), int(rng.integers(1, 5)))


@pytest.mark.parametrize(
    ("left", "right"),
    [(((3, 4), (2, 5)), ((4, 3), (1, 5))), (((1, 1), (3,), (4, 3)), ((7,),))],
)
def test_gemm(left, right):
    a, b = sample(*left), sample(*right, seed=1)
    result = hotloop.gemm(a, b)
    assert isinstance(result, da.Array)
    np.testing.assert_array_equal(result.compute(), a.compute() @ b.compute(), strict=True)


def test_gemm_widens_and_scales_into_c():
    a, b = sample((3, 4), (2, 5)).astype(np.int8), np.full((7, 2), 100, np.int8)
    c = da.ones((7, 2), dtype=np.int64, chunks=4)
    assert hotloop.gemm(a, b, c, alpha=2, beta=3) is c
    np.testing.assert_array_equal(c.compute(), 2 * a.compute().astype(int) @ b + 3, strict=True)
    with pytest.raises(ValueError, match="gemm: a has shape"):
        hotloop.gemm(a, b.T)


def test_a_method_is_given_its_object():
    class Gain:
        def __init__(self, factor):
            self.factor = factor

        @hotloop.kernel
        def of(self, a):
            return a * self.factor

    ones = da.ones(6, chunks=2)
    both = [hotloop.dask.apply(Gain(factor).of, ones) for factor in (2, 3)]
    assert (both[0] + both[1]).compute().tolist() == [5] * 6


def test_a_kernel_that_can_only_raise_is_refused_with_its_error():
    with pytest.raises(hotloop.dask.SplitError, match="always raises TypeError"):
        hotloop.dask.apply(lambda a: a[1:] - a[:-1], da.ones(6, dtype=bool, chunks=2))


def searches(a, table):
    found = np.searchsorted(table, a[:, 0]), np.interp(a[:, 0], table, table**2)
    return *found, np.isin(a[:, 0], table), np.median(a, axis=1), np.sort(a, axis=1)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_functions_that_choose_their_way_by_the_data_are_split(is_sorted):
    a, table = sample((40, 1, 30), (5,)).compute(), np.array([1.0, 5, 11])
    a = np.sort(a, axis=0) if is_sorted else a
    found = apply(searches, da.from_array(a, ((40, 1, 30), 5)), table)
    assert all(each.numblocks[0] == 3 for each in found)
    for ours, expected in zip(dask.compute(*found), searches(a, table), strict=True):
        np.testing.assert_allclose(ours, expected)
