"""Functions of a float's exponent and last bit, and exact functions of integers."""

import math
from typing import Any

import numpy as np

from hotloop.frontend.primitives.intrinsics import (
    element,
    for_each,
    reusable,
    set_element,
)
from hotloop.frontend.primitives.maths import count_ones
from hotloop.frontend.registry import implements


def power_of_two(exponent: Any) -> Any:
    return ((np.int64(exponent) + 1023) << 52).view(np.float64)


@implements((np.ldexp, "f"))
def ldexp(x: Any, exponent: Any) -> Any:
    """Scales down in steps that stop 53 bits above the subnormals, so that it rounds once."""
    value, rest = np.float64(x), np.int64(exponent)
    for _ in (0, 1):
        step = 1023 if rest > 1023 else (-969 if rest < -1022 else 0)
        value, rest = value * power_of_two(step), rest - step
    return value * power_of_two(min(max(rest, -1022), 1023))


def fraction_and_exponent(x: Any) -> Any:
    limits, kind = np.finfo(x.dtype), np.int64 if x.itemsize == 8 else np.int32
    is_tiny, is_plain = abs(x) < limits.smallest_normal, (x != 0) & np.isfinite(x)
    bits = (x * 2.0**64 if is_tiny else x).view(kind)
    exponent = ((bits >> limits.nmant) & (2 * limits.maxexp - 1)) - (limits.maxexp - 2)
    fraction = (bits - (exponent << limits.nmant)).view(x.dtype)
    return fraction if is_plain else x, (exponent - 64 if is_tiny else exponent) if is_plain else 0


@implements(np.frexp)
def frexp(x: Any) -> Any:
    x = reusable(np.positive(x, dtype=np.fabs(x).dtype))
    if x.ndim == 0:
        fraction, exponent = fraction_and_exponent(x[()])
        return fraction, np.int32(exponent)
    fractions, exponents = np.empty_like(x), np.empty_like(x, np.int32)

    def store(at: Any) -> None:
        fraction, exponent = fraction_and_exponent(element(x, at))
        set_element(fractions, at, fraction)
        set_element(exponents, at, exponent)

    for_each(x.shape, store)
    return fractions, exponents


@implements(np.modf)
def modf(x: Any) -> Any:
    x = reusable(np.positive(x, dtype=np.fabs(x).dtype))
    return np.copysign(np.where(np.isinf(x), 0, x - np.trunc(x)), x), np.trunc(x)


@implements((np.nextafter, "f"))
def nextafter(x: Any, towards: Any) -> Any:
    bits = x.view(np.int64 if x.itemsize == 8 else np.int32)
    moved = (bits + (1 if (towards > x) == (x > 0) else -1)).view(x.dtype)
    moved = np.copysign(np.finfo(x.dtype).smallest_subnormal, towards) if x == 0 else moved
    return x if x != x else (moved if x < towards or x > towards else towards)


@implements(np.fix)
def fix(x: Any) -> Any:
    return np.trunc(x)


@implements((np.bitwise_count, "iu"))
def bitwise_count(x: Any) -> Any:
    return count_ones(abs(x))


@implements(math.ldexp)
def python_ldexp(x: Any, i: Any) -> Any:
    return float(ldexp(x, i))


@implements(math.frexp)
def python_frexp(x: Any) -> Any:
    fraction, exponent = np.frexp(np.float64(x))
    return float(fraction), int(exponent)


@implements(math.modf)
def python_modf(x: Any) -> Any:
    fraction, whole = np.modf(np.float64(x))
    return float(fraction), float(whole)


@implements(math.nextafter)
def python_nextafter(x: Any, y: Any) -> Any:
    return float(nextafter(np.float64(x), np.float64(y)))


def natural(n: Any) -> Any:
    if np.result_type(n).kind not in "biu":
        raise TypeError("a float cannot be interpreted as an integer")
    if n < 0:
        raise ValueError("the argument must not be negative")
    return int(n)


@implements(math.isqrt)
def isqrt(n: Any) -> Any:
    n = natural(n)
    root = int(math.sqrt(n))
    return root - int(root * root > n)


@implements(math.factorial)
def factorial(n: Any) -> Any:
    return math.prod(range(2, natural(n) + 1))


@implements(math.comb)
def comb(n: Any, k: Any) -> Any:
    n, k = natural(n), natural(k)
    result = int(k <= n)
    for taken in range(1, min(k, n - k) + 1):
        # Dividing first keeps every step within the result's size.
        shared = math.gcd(result, taken)
        result = result // shared * ((n - taken + 1) // (taken // shared))
    return result


@implements(math.lcm)
def python_lcm(*integers: Any) -> Any:
    result = 1
    for n in integers:
        result = abs(result // max(math.gcd(result, n), 1) * int(n))
    return result
