"""Everyday Python that is not arithmetic: None, text, records, methods and Numba's spellings."""

import contextlib
import random
from typing import NamedTuple

import numpy as np
import pytest
from differential import agree, sample

import hotloop


def test_assertions_that_pytest_has_rewritten():
    def function(a):
        def inner(x):
            assert x < 100

        assert a.shape[0] == 3 and a[0] > -100, "three are needed"
        inner(a[0])
        return a[1]

    agree(function, sample(3))
    agree(function, sample(4))


def largest_step(a):
    previous, largest = None, None
    for x in a:
        if previous is not None and (largest is None or x - previous > largest):
            largest = x - previous
        previous = x
    return largest


def trusts_the_first_iteration(a):
    row, total = None, np.float64(0)
    for i in range(len(a)):
        if i > 0:
            total += np.abs(row).sum() + row[0] + len(row)
        row = a[i : i + 2] * 2
    return total, row


def find(a, value):
    for i in range(len(a)):
        if a[i] > value:
            return i


def uses_what_may_be_none(a):
    at, nowhere = find(a, 0), find(a, 99)
    return at == nowhere, at == 0, at or -1, not at, a[at:].sum(), a[:nowhere].sum(), a[at + 0]


def keeps_a_pair(a):
    best = None
    for i, x in enumerate(a):
        if not best or x > best[1]:
            best = i, x
    index, value = best
    return index, value, (None if value > 3 else value)


@pytest.mark.parametrize(
    "function", [largest_step, trusts_the_first_iteration, uses_what_may_be_none, keeps_a_pair]
)
def test_optional_values(function):
    for size in (0, 1, 2, 9):
        agree(function, sample(size))


def test_print(capsys):
    def function(a, n):
        last = None
        for i in range(n):
            print("step", i, a[i], f"{a[i] / 3:8.3f}|{i:>3}|{a[i]!r}", last, sep=", ")
            last = np.float32(a[i]) / 3
        print(a[::-1] * 2, a.shape, (n > 1, 1j * n), np.uint64(2**63) + np.uint64(n), end="{}")
        print("%5.1f%% of %s" % (a[0], n), "{} {x:.2e}".format(n, x=a[1]), "n=" + str(n))  # noqa: UP031, UP032
        print()

    function(sample(3), 2)
    expected = capsys.readouterr().out
    hotloop.kernel(function)(sample(3), 2)
    assert capsys.readouterr().out == expected


def test_an_error_while_printing_is_the_calls():
    with contextlib.redirect_stdout(object()), pytest.raises(AttributeError):
        hotloop.kernel(lambda x: print(x))(1)


def test_messages_carry_floats():
    def function(x, limits):
        message = f"{x:.2f} is not in {limits}"
        raise ValueError(message)

    with pytest.raises(ValueError, match=r"^0\.33 is not in \(1, 2\.5\)$"):
        hotloop.kernel(function)(1 / 3, (1, 2.5))


class Root(NamedTuple):
    value: float
    steps: int = 0


def test_named_tuples_keep_their_class():
    class Unseen(NamedTuple):
        value: float
        steps: int

    agree(lambda x: (Root(x, 2), Root(x), (x, 1)) if x > 0 else Root(-x), 1.5)
    for point in (Root(1.0, 2), Unseen(1.0, 2), (1.0, 2)):
        agree(lambda p: p, point)
    agree(lambda p: p._replace(steps=p.steps + 1), Unseen(1.0, 2))


def test_variable_arguments():
    def function(first, *rest, scale=2):
        for each in rest:
            first = first + each
        return first * scale

    kernel = hotloop.kernel(function)
    for _ in range(2):
        assert (kernel(1), kernel(1, 2.5), kernel(1, 2, 3, scale=10)) == (2, 7.0, 60)
        assert kernel(first=4) == 8
        with pytest.raises(TypeError):
            kernel(1, 2, first=3)


def test_round_to_digits():
    kernel, rng = hotloop.kernel(lambda x, n: round(x, n)), random.Random(0)
    values = [2.675, 0.5, -0.5, 1e300, float("inf"), 25.0, 0.125, -1e-30, 250, 350, -251, True]
    values += [rng.randint(-(10**6), 10**6) * 5 / 10 ** rng.randint(0, 8) for _ in range(2000)]
    values += [rng.random() * 10 ** rng.randint(-9, 20) for _ in range(2000)]
    for x in values:
        for digits in (-9, -2, -1, 0, 1, 2, 3, 5, 7, 15, 22):
            assert repr(kernel(x, digits)) == repr(round(x, digits))


def test_negative_powers_of_python_integers():
    agree(lambda n: 2**-n, 3)
    for n in (-3, 0, 3):
        agree(lambda n, a: (1.5 * 2**n, 1 / 4**n, 2**n * a), n, sample(3, "f4"))


def merge_sort(a):
    if len(a) < 2:
        return a
    left, right = merge_sort(a[: len(a) // 2] + 0), merge_sort(a[len(a) // 2 :])
    merged, i = np.empty_like(a), 0
    for k in range(len(a)):
        takes_left = k - i == len(right) or (i < len(left) and left[i] <= right[k - i])
        merged[k] = left[i] if takes_left else right[k - i]
        i += takes_left
    return merged


def transform(x):
    if len(x) == 1:
        return x * (1 + 0j)
    even, odd = transform(x[::2]), transform(x[1::2])
    return np.concatenate((even + 1j * odd, even - odd))


def test_recursion_that_returns_arrays():
    for size in (1, 2, 512):
        agree(merge_sort, sample(size))
        agree(transform, sample(size))


def test_elementwise_results_keep_fortran_order():
    def function(f, c):
        return f + 1, np.sqrt(abs(f)) * f[0], f + c, c.T * 2, f[1:].astype("f4"), (f + 1).copy()

    args = np.asfortranarray(sample((3, 4))), sample((3, 4))
    for got, want in zip(hotloop.kernel(function)(*args), function(*args), strict=True):
        assert got.strides == want.strides
    agree(lambda f: ((f + 1).reshape(-1), (f * 2).ravel(), np.sort(f + 1), (f + 1).T), args[0])


class Filter:
    def __init__(self, taps):
        self.taps, self.gain = taps, 2.0

    @staticmethod
    @hotloop.kernel
    def clipped(x):
        return min(x, 20.0)

    @classmethod
    def offset(cls):
        return 1

    def weighted(self, x):
        return self.gain * (self.taps * x).sum()

    @hotloop.kernel
    def apply(self, x):
        return self.clipped(self.weighted(x)) + self.offset()


def test_methods(monkeypatch):
    first, second, x = Filter(np.ones(3)), Filter(np.arange(3)), np.arange(3.0)
    assert (first.apply(x), second.apply(x), Filter.clipped(99.0)) == (7, 11, 20)
    first.gain = 3.0
    assert first.apply(x) == hotloop.kernel(lambda x: first.apply(x))(x) == 10
    monkeypatch.setattr(Filter, "weighted", lambda self, x: x[1])
    assert first.apply(x) == 2


def test_numba_spellings():
    numba = pytest.importorskip("numba")

    @numba.njit("i4(i8)")
    def wrapped(x):
        return x << 30

    @numba.vectorize(["f4(f4, f4)", "f8(f8, f8)"])
    def larger(x, y):
        return x if x > y else y

    @numba.vectorize
    def doubled(x):
        return x * 2

    def function(a, combine):
        out = np.zeros(len(a), numba.types.float32)
        for i in numba.prange(len(a)):
            out[i] = combine(numba.float32(a[i]), wrapped(i))
        return out, larger(a, 1), doubled(a.astype(numba.int64)), larger(a[0], a[1])

    a, combine = sample(5), hotloop.kernel(lambda x, y: x + y)
    kernel = hotloop.kernel("void(f8[:])", cache=True, parallel=True, nogil=True)(function)
    out, at_least_one, twice, first = kernel(a, combine)
    assert out.tolist() == np.float32(a + np.int32(np.arange(5) << 30)).tolist()
    assert (at_least_one.tolist(), first) == (larger(a, 1).tolist(), max(a[:2]))
    assert (twice.dtype, twice.tolist()) == (np.int64, (2 * a).tolist())
    assert hotloop.kernel(fastmath=True)(function).math == "fast"
