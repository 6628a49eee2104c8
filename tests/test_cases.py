"""Inputs that broke similar tools.

Those about overlap, layouts, caches, globals, fork, Ctrl-C and missing source are in `runtime/`,
`machine/` and `frontend/test_errors.py`.
"""

import numpy as np
import pytest

import hotloop


def test_slices_read_before_they_write():
    @hotloop.kernel
    def shift(a):
        a[1:] = a[:-1]

    for size in (4, 100_000):
        shift(a := np.arange(1, size + 1))
        assert a.tolist() == [1, *range(1, size)]


def test_scatter(four_threads):
    @hotloop.kernel
    def count(idx, h):
        for i in range(len(idx)):
            h[idx[i]] += 1

    for _ in range(3):
        count(np.arange(10**6) % 2, h := np.zeros(2, int))
        assert h.tolist() == [500_000, 500_000]


def test_store_to_one_cell(four_threads):
    @hotloop.kernel
    def last(out, n):
        for i in range(n):
            out[0] = i

    last(out := np.zeros(1, int), 10**5)
    assert out[0] == 99_999


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_a_reductions_start_value(threads, four_threads):
    @hotloop.kernel
    def count(x):
        s = 100
        for i in range(len(x)):
            if x[i] > 0:
                s += 1
        return s

    hotloop.set_num_threads(threads)
    assert (count(np.ones(1000)), count(np.ones(10**6))) == (1100, 1_000_100)


def test_negative_index():
    @hotloop.kernel
    def rotate(x, y):
        for i in range(len(x)):
            y[i] = x[i - 1]

    rotate(np.array([10, 20, 30, 40]), y := np.zeros(4, int))
    assert y.tolist() == [40, 10, 20, 30]


def test_out_of_range_but_inside_the_allocation():
    @hotloop.kernel
    def stray(a):
        for i in range(a.shape[0]):
            a[i, 3] = 1

    with pytest.raises(IndexError, match="index 3 is out of bounds for axis 1 with size 3"):
        stray(a := np.zeros((4, 3)))
    assert not a.any()


def test_an_error_in_the_last_iteration(four_threads):
    @hotloop.kernel
    def gather(x, idx, y):
        for i in range(len(idx)):
            y[i] = x[idx[i]]

    x, idx, y = np.ones(8), np.zeros(10**6, int), np.zeros(10**6)
    idx[-1] = 8
    with pytest.raises(IndexError):
        gather(x, idx, y)
    idx[-1] = 7
    gather(x, idx, y)
    assert y.all()


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_vector_tails(dtype, guarded, machine_shape):
    @hotloop.kernel
    def double(x):
        for i in range(len(x)):
            x[i] *= 2

    for size in range(68):
        double(x := guarded(np.arange(size, dtype=dtype)))
        assert x.tolist() == list(range(0, 2 * size, 2))


def test_floor_division_and_traps():
    both = hotloop.kernel(lambda x, y: (x // y, x % y))
    for kind in (int, float, np.int64, np.int8, np.float32):
        assert (both(kind(-7), kind(2)), both(kind(7), kind(-2))) == ((-4, 1), (-4, -1))
    lowest = np.int64(-(2**63))
    assert both(lowest, np.int64(-1)) == (lowest, 0)
    assert both(np.int64(5), np.int64(0)) == (0, 0)
    quotients, _ = both(np.resize([lowest, 5], 100), np.resize([-1, 0], 100))
    assert quotients.tolist() == [lowest, 0] * 50


def test_literals_stay_weak():
    f = hotloop.kernel(lambda x: (x + 1.0) - 2.0**24)
    assert f(np.float32(2**24)) == 0
    assert not f(np.full(100, 2**24, "f4")).any()


@pytest.mark.parametrize("math", ["exact", "default", "fast"])
def test_nan_tests_survive(math):
    @hotloop.kernel(math=math)
    def count(x):
        found = 0
        for i in range(len(x)):
            if x[i] != x[i]:
                found += 1
        return found

    x = np.array([1, np.nan, 2, np.nan])
    assert (count(x), count(np.tile(x, 100))) == (2, 200)


def test_no_stray_fma():
    f = hotloop.kernel(lambda a, b: np.sqrt(a * a - b * b))
    assert f(0.1, 0.1) == 0
    assert not f(np.full(100, 0.1), np.full(100, 0.1)).any()


def test_int8_pairs_do_not_saturate(machine_shape):
    @hotloop.kernel
    def product(a, b, c):
        for i in range(c.shape[0]):
            for j in range(c.shape[1]):
                for k in range(a.shape[1]):
                    c[i, j] += np.int32(a[i, k]) * np.int32(b[k, j])

    c = np.zeros((20, 40), "i4")
    product(np.full((20, 64), 255, "u1"), np.full((64, 40), 127, "i1"), c)
    assert (c == 2_072_640).all()


def test_narrow_sums_follow_numpy():
    @hotloop.kernel
    def total(values):
        s = 0
        for v in values:
            s += v
        return s

    with pytest.warns(UserWarning, match="cast"):
        assert total(np.ones(300, "u1")) == 44


@pytest.mark.parametrize(("value", "error"), [(float("nan"), ValueError), (2**40, OverflowError)])
def test_checked_stores(value, error):
    @hotloop.kernel
    def fill(a, value):
        for i in range(len(a)):
            a[i] = value

    with pytest.raises(error):
        fill(np.zeros(100, "i4"), value)


def test_a_skipped_term_is_not_a_zero_term(machine_shape):
    @hotloop.kernel
    def convolve(x, w, y):
        for i in range(y.shape[0]):
            for j in range(y.shape[1]):
                for p in range(w.shape[0]):
                    for q in range(w.shape[1]):
                        if 0 <= i + p - 1 < x.shape[0] and 0 <= j + q - 1 < x.shape[1]:
                            y[i, j] += x[i + p - 1, j + q - 1] * w[p, q]

    w = np.ones((3, 3))
    w[0, 0] = np.inf
    convolve(np.ones((20, 70)), w, y := np.zeros((20, 70)))
    assert (y[0, 1:-1] == 6).all() and (y[1:-1, 0] == 6).all()
    assert (y[1:, 1:] == np.inf).all()


def test_fortran_order_output():
    @hotloop.kernel
    def number(a):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                a[i, j] = 10 * i + j

    number(a := np.zeros((2, 3), order="F"))
    assert a.tolist() == [[0, 1, 2], [10, 11, 12]]


def test_odd_strides():
    double = hotloop.kernel(lambda x: x + x)
    records = np.zeros(100, [("t", "u1"), ("v", "<f4")])
    records["v"] = np.arange(100)
    for x in (np.arange(600.0).reshape(10, 60)[::-1, ::2], records["v"]):
        assert np.array_equal(double(x), x + x)
