"""Sorts, selections and searches, which the library writes in vectors of the target's width."""

import numpy as np
import pytest
from differential import agree, assert_same, sample
from test_library_algorithms import awkward

import hotloop
from hotloop.codegen.writer import Module
from hotloop.frontend.library import quicksort

SIZES = [*range(36), *range(60, 70), 127, 128, 129, 255, 256, 257, 300, 1000, 20011]


@pytest.fixture
def any_target(machine_shape, monkeypatch):
    """Narrower machines also do without the host's instruction to compress a vector."""
    if machine_shape.vector_bytes < 64:
        monkeypatch.setattr(Module, "has_avx512", False)


def patterns(size, dtype):
    values = awkward(size, dtype, size)
    ordered = np.sort(values)
    peak = np.concatenate((ordered[::2], ordered[1::2][::-1]))
    return values, ordered, ordered[::-1].copy(), peak, sample(size, dtype), values[:1].repeat(size)


@pytest.mark.parametrize("dtype", ["f8", "i4"])
def test_every_short_length(any_target, guarded, dtype):
    def survey(a, mask):
        found = (np.argmin(a), np.argmax(a), np.argmax(mask), np.argmin(mask)) if len(a) else None
        return np.sort(a, stable=True), a[mask], np.nonzero(mask), mask.any(), mask.all(), found

    compiled = hotloop.kernel(survey)
    for size in SIZES:
        for values in patterns(size, dtype):
            for a in (values, np.nan_to_num(values) + 0):
                mask = a > np.nan_to_num(a[size // 3 :][:1]).sum()
                assert_same(compiled(guarded(a), guarded(mask)), survey(a, mask))


def test_runs_are_cut_by_range_once_pivots_have_failed(monkeypatch):
    monkeypatch.setattr(quicksort, "MOST_RANDOM_LEVELS", 0)
    sort, parts = hotloop.kernel(lambda a: np.sort(a)), hotloop.kernel(partitions)
    for a in (*patterns(5000, "i8"), np.repeat(1 << np.arange(63), 200)[::-1].copy()):
        assert_same(sort(a), np.sort(a))
        check_partitions(parts, a, (1, 2500, -2))


@pytest.mark.parametrize("dtype", ["f8", "i4"])
def test_runs_of_any_length_are_split_in_place(any_target, monkeypatch, dtype):
    monkeypatch.setattr(quicksort, "MOST_BYTES_ASIDE", 2 * quicksort.SPLIT_VECTORS * 64)
    sort = hotloop.kernel(lambda a: np.sort(a))
    for size in (*range(129, 400), 5000):
        for a in patterns(size, dtype):
            np.testing.assert_array_equal(sort(a), np.sort(a))


def test_positions_of_keys_that_share_their_top_digit():
    argsort, rng = hotloop.kernel(lambda a: np.argsort(a)), np.random.default_rng(0)
    for size in (5, 100, 5000):
        for spread in (2, 1000, 2**14, 2**26):
            a = np.append(2**62 + rng.integers(0, spread, size), (-(2**63), 2**63 - 1))
            assert_same(argsort(a), np.argsort(a, stable=True))


def test_long_vectors_are_sorted_by_several_threads(four_threads):
    def both(a):
        return np.sort(a, stable=True), np.argsort(a, stable=True)

    compiled = hotloop.kernel(both)
    for a in patterns(70001, "f8"):
        assert_same(compiled(a), both(a))


def assert_partitioned(result, a, kth):
    """Along the last axis."""
    ordered, ranks = np.sort(a), np.unique(np.ravel(kth) % max(a.shape[-1], 1))
    cuts = np.column_stack((ranks, ranks + 1)).ravel()
    sides = np.concatenate([np.sort(side) for side in np.split(result, cuts, -1)], -1)
    np.testing.assert_array_equal(sides, ordered, strict=True)


def partitions(a, kth):
    return np.partition(a, kth), np.argpartition(a, kth)


def check_partitions(compiled, a, kth):
    values, order = compiled(a, kth)
    assert_partitioned(values, a, kth)
    assert_partitioned(a[order], a, kth)
    assert_same(np.sort(order), np.arange(len(a)))


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u8", "u4", "i2", "u1", "?"])
def test_partitions(guarded, dtype):
    compiled, rng = hotloop.kernel(partitions), np.random.default_rng(0)
    for size in (0, 1, 2, 17, 129, 300, 20011):
        several = (rng.integers(-size, max(size, 1), count) for count in (0, 1, 3, 32, 33, 90))
        for kth in (np.array([0]), np.array([-1]), *several):
            for a in patterns(size, dtype):
                check_partitions(compiled, guarded(a), kth)


def test_partitions_of_keys_that_share_their_top_digit(any_target):
    compiled, rng = hotloop.kernel(partitions), np.random.default_rng(0)
    for spread in (1, 2, 1000, 2**14, 2**26):
        a = np.append(2**62 + rng.integers(0, spread, 5000), (-(2**63), 2**63 - 1))
        for kth in (0, 1, 2500, -2, np.array([4000, 7, 7, 8]), np.arange(0, 5000, 99)):
            check_partitions(compiled, a[::-1], kth)


def test_partitions_along_an_axis_and_in_place():
    def survey(a, b):
        b.partition([3, -200], 0)
        return (
            np.partition(a, (3, -200), 0),
            a.argpartition(np.int8(-7), 0),
            np.partition(a, 9, None),
        )

    a = awkward(3000, "f8", 0).reshape(500, 6)[:, ::2]
    b = a.copy()
    values, order, flat = hotloop.kernel(survey)(a, b)
    assert_partitioned(values.T, a.T, (3, -200))
    assert_partitioned(b.T, a.T, (3, -200))
    assert_partitioned(np.take_along_axis(a, order, 0).T, a.T, -7)
    assert_partitioned(flat, a.ravel(), 9)


@pytest.mark.parametrize("kth", [5, -6, 1.0, (0, 5), np.zeros((1, 1), int)])
def test_partitions_refuse_what_numpy_does(kth):
    agree(lambda a, kth: np.partition(a, kth), sample(5), kth)
    agree(lambda a, kth: np.argpartition(a, kth), sample(5), kth)


def test_partitions_are_the_same_for_any_number_of_threads(four_threads):
    compiled, a = hotloop.kernel(partitions), awkward(70001, "f8", 0)
    shared = compiled(a, 20000)
    hotloop.set_num_threads(1)
    assert_same(compiled(a, 20000), shared)


@pytest.mark.parametrize("dtype", ["?", "f4", "c16"])
def test_any_and_all_find_one_item_anywhere(dtype):
    compiled = hotloop.kernel(lambda a, b: (np.any(a), b.all()))
    for shape in ((0, 3), (3, 0), (1, 1), (3, 5000), (30000, 1), (300, 301)):
        for order, step in (("C", 1), ("F", 1), ("C", -2)):
            a, b = (np.full(shape, fill, dtype, order)[:, ::step] for fill in (0, 1))
            assert_same(compiled(a, b), (np.False_, np.True_))
            for place in (*range(0, a.size, 997), *range(4090, min(a.size, 4100)), -1)[: a.size]:
                a.flat[place], b.flat[place] = np.nan, 0
                assert_same(compiled(a, b), (np.True_, np.False_))
                a.flat[place], b.flat[place] = 0, 1


def test_the_first_place_where_a_condition_holds():
    def first(a, limit):
        return np.argmax(a > limit), np.argmin(a.T < limit), (a[-1] > limit).argmax(keepdims=True)

    for limit in (-1, 400, 599, 2000):
        agree(first, np.arange(900.0).reshape(3, 300), limit)


def test_joined_expressions_need_no_temporaries():
    joined = hotloop.kernel(lambda a: np.concatenate((np.stack((a, a + 1))[0], a * 2)))
    assert joined.source("ir", sample((3, 4))).count("allocate(") == 2


def test_reductions_that_are_assigned_together_use_vectors():
    def survey(a):
        least, most, before, last = a[0], a[0], a[0], a[0]
        for x in a:
            least, most = min(least, x), max(most, x)
        for x in a:
            last, before = x + before, last
        return least, most, before, last

    a = sample(1000, "i8")
    agree(survey, a)
    assert "tile" in hotloop.kernel(survey).source("plan", a)


@pytest.mark.parametrize("dtype", ["f8", "i8", "u1"])
def test_membership(dtype):
    def among(a, b):
        return np.isin(a, b), np.isin(a, b, invert=True)

    compiled = hotloop.kernel(among)
    for size in (0, 1, 9, 3000):
        for a in patterns(size, dtype):
            for b in (a[::3].copy(), a[:0], sample(7, dtype)):
                assert_same(compiled(a, b), among(a, b))


@pytest.mark.parametrize("size", [1, 2, 64, 65, 1000])
def test_searches_in_short_and_long_tables(size):
    def search(table, x, y):
        places = np.searchsorted(table, x), np.searchsorted(table, x, "right")
        return places, np.interp(x, table, y, -1, 2)

    compiled, table = hotloop.kernel(search), np.sort(sample(size) + sample(size, seed=1) / 4)
    x = np.append(sample(300, seed=2) * 1.5, (np.nan, np.inf, -np.inf))
    y = np.where(np.arange(size) % 5 < 2, np.inf, sample(size, seed=3))
    for points in (x, np.sort(x)):
        assert_same(compiled(table, points, y), search(table, points, y))


@pytest.mark.parametrize("size", [1, 2, 9, 300])
def test_interpolation_of_points_that_move_slowly(guarded, size):
    def both(x, knots, y):
        return np.interp(x, knots, y), np.interp(x.reshape(2, -1).T, knots, y, np.nan, -0.0)

    compiled, rng = hotloop.kernel(both), np.random.default_rng(size)
    wave = np.round(1.3 * np.sin(np.linspace(0, 9, 4000)), 3)
    wave[::501], wave[1::1300], wave[2::1700] = np.nan, np.inf, -np.inf
    knots = np.sort(np.round(rng.uniform(-1, 1, size), 2))
    endless = np.r_[-np.inf, knots[1:-1], np.inf][:size]
    for x in (wave, np.sort(wave), np.r_[wave[:2000], rng.normal(size=2000)], wave[:0]):
        for table in (knots, endless):
            for y in (rng.normal(size=size), rng.choice([0, 1, np.inf, -np.inf, np.nan], size)):
                assert_same(compiled(*map(guarded, (x, table, y))), both(x, table, y))


def test_results_keep_the_order_of_their_inputs():
    def made(a):
        joined = np.concatenate((a, a)), np.stack((a, a)), np.pad(a, 1), np.delete(a, 1, 0)
        return *joined, np.insert(a, 1, 0, 1), (a + 1).T, a + a[::-1], np.cumsum(a, 0), np.sort(a)

    a = np.asfortranarray(sample((5, 7)))
    ours, theirs = hotloop.kernel(made)(a), made(a)
    assert_same(ours, theirs)
    assert [x.strides for x in ours] == [x.strides for x in theirs]


@pytest.mark.parametrize(("dtype", "axis"), [("float64", 1), ("int16", 0)])
def test_medians_of_many_short_rows(dtype, axis):
    median = hotloop.kernel(lambda a: np.median(a, axis=axis))
    rng = np.random.default_rng(0)
    for size in range(1, 35):
        rows = rng.integers(-20, 20, (300, size)).astype(dtype)
        if dtype == "float64":
            rows[np.arange(size), np.arange(size)] = np.nan
            rows[-1, 0] = np.inf
        a = rows if axis else rows.T.copy()
        np.testing.assert_array_equal(median(a), np.median(a, axis=axis), strict=True)


def test_scratch_memory_goes_by_shapes_so_that_it_can_be_exported(tmp_path):
    def survey(a, k, out):
        out[:] = np.sort(k) + np.isin(k, k[:5]) + np.interp(a, a, a) + np.argmax(a)
        out[np.argsort(k)[0]] = np.histogram(a, 4, (0, 1))[0][0] + np.isin(a, a).any()

    hotloop.kernel(survey).export(tmp_path, np.zeros(9), np.zeros(9, int), np.zeros(9))
    assert (tmp_path / "survey.o").exists()


def test_dask_can_split_what_has_a_shortcut():
    da, chunked = pytest.importorskip("dask.array"), pytest.importorskip("hotloop.dask")

    def survey(a, mask):
        return np.any(mask), np.all(mask), np.isin(a, (1.0, 2.0)), np.argmax(a, 1)

    arrays = sample((90, 70)), sample((90, 70), "?")
    results = chunked.apply(hotloop.kernel(survey), *(da.from_array(x, (30, 70)) for x in arrays))
    for ours, theirs in zip(results, survey(*arrays), strict=True):
        np.testing.assert_array_equal(ours.compute(), theirs)


def test_rows_that_are_chosen_by_computed_indices_use_vectors():
    def chosen(a, keys):
        order = keys % len(a)
        return a[order], order

    a, keys = sample((200, 300)), sample(500, "i8")
    agree(chosen, a, keys)
    assert "tile i1" in hotloop.kernel(chosen).source("plan", a, keys)


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_quarter_turns(machine_shape, guarded, dtype):
    def turns(a):
        return np.rot90(a).copy(), a[::-1, ::-1].T.copy(), np.rot90(a) + a.T

    compiled = hotloop.kernel(turns)
    for shape in ((8, 8), (67, 131), (316, 332)):
        a = guarded(sample(shape, dtype))
        assert_same(compiled(a), turns(a))
