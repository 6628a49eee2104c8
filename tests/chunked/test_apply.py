"""`hotloop.dask.apply` against the plain function on whole arrays."""

import dask
import dask.array as da
import numpy as np
import pytest

import hotloop
from chunked import split_kernels as kernels
from hotloop.dask import SplitError, apply, splitting

# Uneven, and mostly thinner than the halos.
ROWS, COLUMNS = (1, 2, 11, 1, 0, 8, 1), (9, 1, 2, 9)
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
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(result.compute(), expected, strict=True)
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


def test_compiled_windows_give_the_same_bits():
    grid = da.from_array(np.random.default_rng(0).random((90, 80)), ((40, 3, 47), (30, 50)))
    agree(kernels.heat, grid, steps=9)


@pytest.mark.parametrize(
    ("function", "steps", "halos"),
    [(kernels.heat, 101, [(101, 101)] * 2), (kernels.upwind, 50, [(100, 0), (0, 0)])],
)
def test_the_halo_is_the_reach_times_the_steps(monkeypatch, function, steps, halos):
    plans, plan = [], splitting.Splitter.plan
    monkeypatch.setattr(splitting.Splitter, "plan", lambda s: plans.append(plan(s)) or plans[0])
    apply(function, da.zeros((4000, 4000), chunks=1000), steps)
    assert [(cut.split.before, cut.split.after) for cut in plans[0][0]] == halos


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (kernels.position, "position|length"),
        (kernels.extent, "length of the axis as a value"),
        (kernels.parity, "position"),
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
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_refusals_give_the_reason(function, reason):
    with pytest.raises(SplitError, match=reason) as caught:
        apply(function, sample((10, 25, 5)))
    assert "axis 0 of `a`" in str(caught.value)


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


@pytest.mark.parametrize("seed", range(40))
def test_random_programs(interpreted, tmp_path, seed):
    rng = np.random.default_rng(seed)
    steps = "".join(f"        {random_step(rng)}\n" for _ in range(rng.integers(2, 6)))
    source = f"def program(a, b, steps):\n    for _ in range(steps):\n{steps}    return a + b\n"
    path, names = tmp_path / "program.py", {}
    path.write_text(source)
    exec(compile(source, str(path), "exec"), names)
    chunks = tuple(rng.integers(1, 12, 12).tolist())
    agree(names["program"], sample(chunks), sample(chunks[::-1], seed=1), int(rng.integers(1, 5)))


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
