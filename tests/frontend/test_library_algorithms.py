"""The library's longer algorithms, at sizes and values that reach each of their paths."""

import math
import runpy
import warnings

import numpy as np
import pytest
from differential import agree, assert_same, sample

import hotloop

SIZES = [0, 1, 2, 3, 17, 96, 97, 1000, 5001]


def awkward(size, dtype, seed=0):
    """Any bit pattern, with many ties."""
    rng = np.random.default_rng(seed)
    if dtype == "?":
        return rng.random(size) < 0.5
    values = rng.integers(0, 256, size * np.dtype(dtype).itemsize, np.uint8).view(dtype)
    if values.dtype.kind == "f":
        values[np.isnan(values)] = -np.nan
        special = rng.random(size) < 0.3
        values[special] = rng.choice([0.0, -0.0, np.nan, np.inf, -np.inf, 1], special.sum())
    return values


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u8", "i2", "u1", "?"])
def test_sorts_are_stable(dtype):
    def both(a):
        return np.sort(a, kind="stable"), np.argsort(a, kind="stable")

    compiled = hotloop.kernel(both)
    for size in SIZES:
        values = awkward(size, dtype)
        for a in (values, np.sort(values), np.unique(values)[::-1].copy(), sample(size, dtype)):
            assert_same(compiled(a), both(a))


@pytest.mark.parametrize("dtype", ["f8", "i4"])
def test_order_statistics(dtype):
    def summary(a, q):
        return np.median(a), np.quantile(a, q), np.searchsorted(np.sort(a), a[::7], "right")

    compiled, rng = hotloop.kernel(summary), np.random.default_rng(0)
    for size in SIZES[1:]:
        spread, q = (rng.standard_normal(size) * 1e4).astype(dtype), rng.random(9)
        for a in (spread, np.sort(spread), sample(size, dtype), np.ones(size, dtype)):
            assert_same(compiled(a, q), summary(a, q))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_values_on_the_edges_of_bins(dtype):
    def count(a, bins):
        return np.histogram(a, bins)

    compiled = hotloop.kernel(count)
    for bins in (1, 3, 10, 49, 1000):
        edges = np.linspace(-0.7, 1.3, bins + 1, dtype=dtype)
        a = np.concatenate((edges, np.nextafter(edges[1:], -9), np.nextafter(edges[:-1], 9)))
        assert_same(compiled(a, bins), count(a, bins))


def assert_close(got, want):
    for ours, theirs in zip(got, want, strict=True):
        assert (type(ours), ours.dtype, ours.shape) == (type(theirs), theirs.dtype, theirs.shape)
        scale = np.abs(theirs).max(initial=0)
        assert np.abs(ours - theirs).max(initial=0) <= 256 * np.finfo(ours.dtype).eps * scale


@pytest.mark.parametrize(("batch", "dtype"), [((), "f8"), ((2,), "f4"), ((), "c16"), ((), "i8")])
def test_linear_algebra(batch, dtype):
    def factorise(definite, a, b):
        solutions = np.linalg.solve(a, b), np.linalg.solve(a, b[:, 0])
        return np.linalg.cholesky(definite), np.linalg.inv(a), np.linalg.det(a), *solutions

    compiled = hotloop.kernel(factorise)
    for size in (0, 1, 11):
        x = sample((*batch, size, size), dtype)
        definite = x @ x.conj().mT + 99 * np.eye(size, dtype=dtype)
        args = definite, definite[..., ::-1, :].copy(), sample((size, 3), dtype)
        assert_close(compiled(*args), factorise(*args))


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_covariance(dtype):
    def relate(a, v):
        columns = np.cov(a, rowvar=False, ddof=0), np.cov(a.T, v, False)
        return np.cov(a), np.cov(v), *columns, np.corrcoef(a), np.corrcoef(v, a[0])

    args = sample((4, 30), dtype), sample(30, dtype, 1)
    assert_close(hotloop.kernel(relate)(*args), relate(*args))


def test_covariance_of_one_row_is_not_given_the_wrong_rank():
    with pytest.raises(NotImplementedError, match="1-d"):
        hotloop.kernel(lambda a: np.cov(a))(sample((1, 5)))


def test_repeated_indices_in_a_long_scatter():
    def scatter(h, last, index):
        np.add.at(h, index, 1)
        last[index] = np.arange(len(index))

    agree(scatter, np.zeros(3), np.zeros(3), np.arange(200_000) % 3)


def test_setting_a_shape():
    def flattened(a):
        b = a * 2
        b.shape = -1
        return b

    def aliased(a):
        b = c = a * 2
        b.shape = -1
        return c

    def argument(a):
        a.shape = -1

    agree(flattened, sample((2, 3)))
    for function in (aliased, argument):
        with pytest.raises(hotloop.CompileError, match="reshape"):
            hotloop.kernel(function)(sample((2, 3)))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_exponents_and_last_bits(dtype):
    def dissect(x, y, exponents):
        counts = np.bitwise_count(exponents), np.bitwise_count(x.view(np.int8))
        return np.frexp(x), np.modf(x), np.nextafter(x, y), np.ldexp(x, exponents), counts

    x, y = awkward(20_000, dtype), awkward(20_000, dtype, 1)
    reach = 3 * np.finfo(dtype).maxexp
    agree(dissect, x, y, np.random.default_rng(0).integers(-reach, reach, len(x)))


@pytest.mark.parametrize("n", [-1, 0, 1, 20, 66, 2**62 - 1, 3037000499**2 - 1, 2**63 - 1])
def test_exact_functions_of_integers(n):
    def exact(n):
        small = min(n, 66)
        counts = math.comb(small, 33), math.comb(n, 1), math.factorial(min(n, 20))
        floats = math.frexp(n), math.modf(n / 8), math.ldexp(0.75, small), math.nextafter(n, 0)
        return math.isqrt(n), math.lcm(small, -12), counts, floats

    agree(exact, n)


def test_reshaping_an_array_in_the_other_byte_order():
    agree(lambda a: (a.T.reshape(-1), np.ascontiguousarray(a.T), a.ravel()), sample((3, 4), ">f8"))


def random_key(rng):
    """A subscript for an array of shape (3, 4, 3, 4), which is not always valid."""
    arrays = ["i", "i[:, None]", "[0, -1]", "m", "m[:3]", "m[:3, None] | m", "np.array(1)"]
    items = [*arrays, "1", ":", "::-2", "1:", "None", "..."]
    chosen = [rng.choice(arrays), *rng.choice(items, rng.integers(4))]
    return ", ".join(rng.permutation(chosen))


@pytest.mark.parametrize("seed", range(25))
def test_random_subscripts(seed, tmp_path):
    key = random_key(np.random.default_rng(seed))
    path = tmp_path / "subscripts.py"
    path.write_text(
        "import numpy as np\n"
        "def subscript(a, i, m):\n"
        f"    old = a[{key}]\n"
        f"    a[{key}] = old * 2 + 1\n"
        f"    a[{key}] -= 3\n"
        "    return old\n"
    )
    function = runpy.run_path(str(path))["subscript"]
    agree(function, sample((3, 4, 3, 4)), np.array([2, -3]), np.array([True, False, True, False]))


def test_an_update_under_a_mask_allocates_nothing():
    def damp(a, c):
        a[a > 0] = np.sqrt(a[a > 0]) * c[a > 0]

    agree(damp, sample((40, 50)), sample((40, 50), seed=1))
    agree(damp, sample((40, 50)), sample((40, 1)))
    assert "allocate" not in hotloop.kernel(damp).source("loops", sample(99), sample(99))


@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_factorisations_of_several_blocks(dtype):
    def factorise(definite, a, b):
        return np.linalg.cholesky(definite), np.linalg.solve(a, b), np.linalg.det(a / len(a))

    compiled = hotloop.kernel(factorise)
    for size in (32, 33, 64, 65, 128, 149):
        x = sample((size, size), dtype)
        definite = x @ x.conj().T / 64 + size * np.eye(size)
        shuffled = definite[np.random.default_rng(size).permutation(size)]
        args = definite, shuffled, sample((size, 37), dtype)
        got, want = compiled(*args), factorise(*args)
        assert_close(got[:2], want[:2])
        assert got[2] == pytest.approx(want[2], rel=1e-11)
    definite[-1, -1] = -1
    with pytest.raises(np.linalg.LinAlgError, match="positive definite"):
        compiled(*args)
    definite[-1, -1], shuffled[:, 100] = 1e6, 0
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        compiled(*args)


@pytest.mark.parametrize("dtype", ["f8", "i4", "c16"])
def test_products_with_a_transpose(dtype):
    def square(a):
        return a @ a.T, np.dot(a.T, a), a[1:] @ a[:-1].T

    compiled, covariance = hotloop.kernel(square), hotloop.kernel(lambda a: np.cov(a))
    for shape in ((101, 7), (131, 97)):
        a = sample(shape, dtype)
        for got, want in zip(compiled(a), square(a), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)
        assert_close([covariance(a)], [np.cov(a)])


def test_selection_by_masks_with_long_runs():
    def select(a, mask):
        return a[mask], np.nonzero(mask), a.T[mask.T], a[1][mask[1]], a[a > 7]

    compiled, rng = hotloop.kernel(select), np.random.default_rng(0)
    for width in (0, 5, 32, 77, 301):
        a = sample((3, width))
        for share in (0, 0.02, 0.5, 0.98, 1):
            mask = rng.random(a.shape) < share
            for flags in (mask, (mask * np.uint8(6)).view(bool), (mask * np.uint8(128)).view(bool)):
                assert_same(compiled(a, flags), select(a, mask))


@pytest.mark.parametrize("dtype", ["f8", "f4", "i1", "?"])
def test_reductions_of_a_selection(dtype):
    def describe(a, mask):
        chosen = a[mask]
        a[...] = 0  # the selection is a copy
        if len(chosen) == 0:
            return chosen.size, np.sum(chosen), chosen.mean()
        return chosen.sum(), np.mean(chosen), chosen.min(), np.amax(chosen), chosen.std()

    compiled = hotloop.kernel(describe)
    a, mask = sample((5, 41), dtype), sample((5, 41), "?", 1)
    if a.dtype.kind == "f":
        a[~mask] = np.nan
    for flags in (mask, mask & False):
        with warnings.catch_warnings(action="ignore"):
            assert_same(compiled(a.copy(), flags), describe(a.copy(), flags), ulps=8)


def test_a_reduced_selection_raises_and_changes_as_an_array_does():
    def changed(a):
        chosen = a[a > 0]
        chosen[0] = 100
        return chosen.sum()

    def own_len(a):
        def len(x):
            return x[0]

        return len(a[a > 0])

    a = sample(50)
    agree(changed, a)
    agree(own_len, a)
    agree(lambda a: a[a > 99].max(), a)
    agree(lambda a, mask: a[mask].sum(), a, a[1:] > 0)
    agree(lambda a: (a[a.real > 0].sum(), a[a.real > 0].var()), sample(50, "c16"), ulps=8)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
def test_histograms_of_many_values(dtype):
    def count(a, weights, limits):
        return np.histogram(a, 37)[0], np.histogram(a, 50, limits, weights=weights)[0]

    compiled, rng = hotloop.kernel(count), np.random.default_rng(0)
    for offset in (0, 10**6):
        a = (offset + 40 * rng.standard_normal(5000)).astype(dtype)
        args = a, sample(5000), (offset - 25, offset + 75)
        assert_same(compiled(*args), count(*args))


def test_an_outer_sum_may_overwrite_its_operands():
    def relax(path):
        for k in range(len(path)):
            path[:] = np.minimum(path, np.add.outer(path[:, k], path[k]))
        return np.subtract.outer(path[0] * 2, 3), np.multiply.outer(2, 3)

    agree(relax, sample((19, 19), "i8"))
    agree(relax, sample((5, 5), ">f8"))
