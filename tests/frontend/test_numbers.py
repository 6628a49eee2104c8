import cmath
import itertools
import math

import numpy as np
import pytest
from differential import agree, sample

import hotloop

FLOATS = [0.0, -0.0, 1.0, -1.5, 2.5, 7.0, -7.0, 0.1, 1e30, np.inf, -np.inf, np.nan]


def edges(dtype):
    if np.dtype(dtype).kind == "f":
        return np.array(FLOATS, dtype)
    if np.dtype(dtype).kind == "b":
        return np.array([False, True])
    limits = np.iinfo(dtype)
    return np.array([limits.min, limits.max, 0, 1, 2, 7, 65, -1, -7], object).astype("O")


def grid(first, second):
    sides = []
    for dtype in (first, second):
        values = edges(dtype)
        if values.dtype == object:
            values = np.array([x for x in values if x >= np.iinfo(dtype).min], dtype)
        sides.append(values)
    return [side.ravel().copy() for side in np.meshgrid(*sides)]


def arithmetic(a, b):
    return a + b, a * b, a / b, a // b, a % b, a < b, a == b, a >= b, np.fmod(a, b)


def bits(a, b):
    return a & b, a | b, a ^ b, ~a, a << b, a >> b, np.maximum(a, b), np.logical_xor(a, b)


PAIRS = ["i1 i1", "u1 i1", "i4 f4", "u8 i8", "f4 f4", "f8 f8", "? i2", "u4 u4", "i8 i8", "? ?"]


@pytest.mark.parametrize("dtypes", PAIRS)
@pytest.mark.parametrize("function", [arithmetic, bits])
def test_operators_on_edge_values(function, dtypes):
    agree(function, *grid(*dtypes.split()))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "u4"])
def test_exact_functions(dtype):
    def function(a):
        signs = np.sign(a), abs(a), -a, np.square(a), np.floor(a), np.rint(a), np.sqrt(a), a**2
        return signs, np.isnan(a), np.isinf(a), np.isfinite(a), np.round(a, 1), np.deg2rad(a)

    agree(function, grid(dtype, "?")[0])


PYTHON_OPERATORS = [
    lambda x, y: (x + y, x - y, x * y, -x, abs(x), x < y, x == y, not x, x and y, x or y),
    lambda x, y: (x / y, x // y, x % y, divmod(x, y)),
    lambda x, y: (x << y, x >> y, x & y, ~x),
    lambda x, y: (x**2, x**3, y**-1, min(x, y), max(x, y, x)),
    lambda x, y: (int(x), float(y), bool(x), round(x), math.floor(x), math.ceil(y)),
]


@pytest.mark.parametrize("function", PYTHON_OPERATORS)
@pytest.mark.parametrize("values", [(-7, 2, 0, 3), (-7.5, 2.0, 0.0)])
def test_python_numbers(function, values):
    for x, y in itertools.product(values, repeat=2):
        agree(function, x, y)


@pytest.mark.parametrize(
    "function", [lambda x: x * x * x, lambda x: x << 40, lambda x: x**5, lambda x: int(x * 1e30)]
)
def test_python_integers_overflow(function):
    with pytest.raises(OverflowError):
        hotloop.kernel(function)(2**30)


def test_python_numbers_stay_weak():
    agree(lambda x: (x + 1.0) - 2.0**24, np.float32(2**24))
    agree(lambda x, n: (x + n, x < 300, x == -1, x * 2.5), np.uint8(200), 100)
    agree(lambda x, n: x + n, np.uint8(200), 300)
    agree(lambda x: (x & 0xFFFFFFFFFFFFFFF0, x * 6364136223846793005), np.uint64(2**63 + 77))
    agree(lambda x, y: (x**y, np.int32(x) ** y), 3, 7)


@pytest.mark.parametrize("dtype", ["i4", "u1", "i8", "f4", "?"])
@pytest.mark.parametrize(
    "value", [2**40, -1, 3.7, math.nan, math.inf, np.int64(2**40), np.float32(-0.5), 1j]
)
def test_checked_stores(dtype, value):
    def store(a, x):
        a[0] = x

    def fill(a, x):
        a[:] = x

    agree(store, np.zeros(2, dtype), value)
    agree(fill, np.zeros(2, dtype), value)


def test_math():
    def function(x, n):
        logs = math.log(x), math.log(x, 2), math.exp(x), math.sqrt(n), math.erf(x)
        return logs, math.atan2(x, n), math.hypot(x, n), x**1.5, math.isnan(x), math.pi * x

    agree(function, np.float32(2.5), 3, ulps=4)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_complex_arrays(dtype):
    def function(a, b):
        a *= b
        c = b / 7
        exact = a + b, a.conj(), a.real, a == b, (a * 2j).sum(), b**2, b**3, a @ b
        return exact, a / (b + 0.5), abs(b), np.exp(c), np.sqrt(b), np.sin(c), np.log(b + 0.5)

    agree(function, sample(20, dtype), sample(20, dtype, 1), ulps=4)


def test_python_complex():
    def function(z, x):
        return z * z + x, z / x, abs(z), z.imag, complex(x, 1), cmath.exp(z), z.conjugate()

    agree(function, 1 + 2j, 3.0, ulps=4)
    agree(function, 1 + 2j, 0.0)


def test_narrow_sums_wrap_and_warn():
    def total(a):
        s = 0
        for v in a:
            s += v
        return s

    with pytest.warns(Warning, match="cast"):
        assert hotloop.kernel(total)(np.ones(300, "u1")) == 44


def test_wide_python_integers_are_not_rounded_first():
    values = [2**53 + 1, 2**63 - 1, -(2**63), 3, -(10**17) - 7, 0, 123456789012345679]
    for x, y in itertools.product(values, repeat=2):
        agree(lambda x, y, z: (x == z, x < z, z <= x, x != z), x, y, float(y))
        agree(lambda x, y: x / y, x, y)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize(
    "function",
    [
        np.abs,
        np.sqrt,
        np.exp,
        np.log,
        np.sin,
        np.cos,
        np.tan,
        np.sinh,
        np.cosh,
        np.tanh,
        np.reciprocal,
    ],
)
def test_complex_functions_at_infinity_and_near_overflow(function, dtype):
    limits = np.finfo(dtype)
    sizes = [
        0,
        0.5,
        1,
        3,
        np.log(limits.max) + 0.2,
        1e3,
        limits.max * 0.9,
        limits.tiny / 99,
        np.inf,
    ]
    parts = [*sizes, *(-x for x in sizes), np.nan]
    z = np.array([complex(x, y) for x in parts for y in parts], dtype)
    with np.errstate(all="ignore"):
        got, want = (
            np.stack([w.real, w.imag])
            for w in (hotloop.kernel(lambda z: function(z))(z), function(z))
        )
        size = np.where(np.isfinite(want), abs(want), 0).max(axis=0)
        is_close = abs(got - want) <= 4 * (limits.eps * size + limits.smallest_subnormal)
    is_right = is_close | (got == want) | (np.isnan(got) & np.isnan(want))
    assert is_right.all(), z[~is_right.all(axis=0)]


def test_one_value_widened_to_both_signs():
    def widen(a, out):
        x = a[0]
        out[0] = np.int64(x) % np.int64(10)
        out[1] = np.uint64(x) % np.uint64(10)

    agree(widen, np.array([-1], np.int32), np.zeros(2, np.uint64))
