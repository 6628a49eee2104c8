"""The standard library's functions on Python's own numbers that are not ufuncs."""

import functools
import math
from typing import Any

import numpy as np

from hotloop.frontend.registry import implements

SUBNORMAL_SHIFT = 54


@implements(math.factorial)
def factorial(n: Any) -> Any:
    if n < 0:
        raise ValueError("factorial() not defined for negative values")
    result = 1
    for factor in range(2, n + 1):
        result *= factor
    return result


@implements(math.comb)
def comb(n: Any, k: Any) -> Any:
    if n < 0 or k < 0:
        raise ValueError("n and k must not be negative")
    result = int(k <= n)
    for taken in range(1, min(k, n - k) + 1):
        shared = math.gcd(result, taken)  # dividing first, so that only the result can overflow
        result = result // shared * ((int(n) - taken + 1) // (taken // shared))
    return result


@implements(math.isqrt)
def isqrt(n: Any) -> Any:
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = min(int(math.sqrt(n)), 3037000499)  # the largest whose square has 63 bits
    return root - 1 if root * root > n else root


@implements(math.modf)
def modf(x: Any) -> Any:
    whole = float(np.trunc(float(x)))
    return math.copysign(0.0 if math.isinf(x) else float(x) - whole, x), whole


@implements(math.frexp)
def frexp(x: Any) -> Any:
    if x == 0 or not math.isfinite(x):
        return float(x), 0
    shift = SUBNORMAL_SHIFT if abs(float(x)) < 2.0**-1022 else 0
    bits = np.float64(float(x) * (1 << shift)).view(np.int64)
    exponent = (bits >> 52 & 0x7FF) - 1022
    return float((bits - (exponent << 52)).view(np.float64)), int(exponent) - shift


def power_of_two(exponent: Any) -> Any:
    return float((np.int64(exponent + 1023) << 52).view(np.float64))


@implements(math.ldexp)
def ldexp(x: Any, i: Any) -> Any:
    """The first product is exact, so a subnormal result is rounded once."""
    fraction, exponent = frexp(x)
    exponent += max(min(int(i), 4000), -4000)
    half = max(min(exponent // 2, 1000), -1000)
    return fraction * power_of_two(half) * power_of_two(max(min(exponent - half, 1000), -1000))


@implements(int.bit_length)
def bit_length(n: Any) -> Any:
    rest, length = abs(np.int64(n)).astype(np.uint64), 0
    for shift in (32, 16, 8, 4, 2, 1):
        step = shift if rest >> shift else 0
        rest, length = rest >> step, length + step
    return length + int(rest)


@implements(int.bit_count)
def bit_count(n: Any) -> Any:
    rest, count = abs(np.int64(n)).astype(np.uint64), 0
    while rest:
        rest, count = rest & (rest - 1), count + 1
    return count


@implements(float.is_integer)
def is_integer(x: Any) -> Any:
    return math.isfinite(x) and float(np.floor(x)) == float(x)


@implements(functools.reduce)
def reduce(function: Any, iterable: Any, *initial: Any) -> Any:
    if not initial and len(iterable) == 0:
        raise TypeError("reduce() of empty iterable with no initial value")
    result = initial[0] if initial else iterable[0]
    for item in iterable if initial else iterable[1:]:
        result = function(result, item)
    return result


@implements(map)
def map_(function: Any, *iterables: Any) -> Any:
    return [function(*items) for items in zip(*iterables, strict=False)]
