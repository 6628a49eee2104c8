"""The ufunc loops that are more than one IR operation, for numbers of the loop's own dtype."""

import math
from typing import Any

import numpy as np

from hotloop.frontend.primitives.intrinsics import (
    constant,
    deliver,
    mapped,
    refuse,
    reusable,
    stored,
)
from hotloop.frontend.registry import implements


@implements((np.remainder, "f"))
def remainder(x: Any, y: Any) -> Any:
    rest = np.fmod(x, y)
    adjusted = rest + y if (y < 0) != (rest < 0) else rest
    return np.copysign(0, y) if rest == 0 else adjusted


@implements((np.floor_divide, "f"))
def floor_divide(x: Any, y: Any) -> Any:
    rest = np.fmod(x, y)
    quotient = (x - rest) / y
    quotient = quotient - 1 if rest != 0 and (y < 0) != (rest < 0) else quotient
    whole = np.floor(quotient)
    whole = whole + 1 if quotient - whole > 0.5 else whole
    whole = np.copysign(0, x / y) if quotient == 0 else whole
    return x / y if y == 0 else whole


@implements(np.divmod)
def divmod_(x: Any, y: Any) -> Any:
    return np.floor_divide(x, y), np.remainder(x, y)


@implements((np.fmod, "iu"))
def integer_fmod(x: Any, y: Any) -> Any:
    rest = x % y
    return rest - y if rest != 0 and (x < 0) != (y < 0) else rest


def require_whole_power(exponent: Any) -> None:
    if exponent < 0:
        raise ValueError("an int to a negative power is a float: write float(base) ** exponent")


@implements("power of a power of two")
def shifted_one(base_bits: Any, exponent: Any) -> Any:
    require_whole_power(exponent)
    return 1 << base_bits * exponent


@implements((np.power, "iu"), (pow, "i"))
def integer_power(base: Any, exponent: Any) -> Any:
    if type(base) is int:
        require_whole_power(exponent)
    if exponent < 0:
        raise ValueError("Integers to negative integer powers are not allowed.")
    result = type(base)(1)
    while True:
        if exponent & 1:
            result = result * base
        exponent >>= 1
        if exponent == 0:
            return result
        base = base * base


@implements((np.square, "iufc"))
def square(x: Any) -> Any:
    return x * x


@implements((np.reciprocal, "f"))
def reciprocal(x: Any) -> Any:
    return 1 / x


@implements((np.sign, "iuf"))
def sign(x: Any) -> Any:
    unsigned = x if x != x else 0
    return 1 if x > 0 else (np.int8(-1).astype(x.dtype) if x < 0 else unsigned)


@implements((np.signbit, "f"))
def signbit(x: Any) -> Any:
    return np.copysign(1, x) < 0


@implements((np.isnan, "biufc"), (np.isinf, "biu"))
def isnan(x: Any) -> Any:
    return x != x


@implements((np.isinf, "fc"))
def isinf(x: Any) -> Any:
    return (abs(x.real) == np.inf) | (abs(x.imag) == np.inf)


@implements((np.isfinite, "fc"))
def isfinite(x: Any) -> Any:
    return (abs(x.real) < np.inf) & (abs(x.imag) < np.inf)


@implements((np.isfinite, "biu"))
def is_finite_integer(x: Any) -> Any:
    return True


@implements((np.radians, "f"), (np.deg2rad, "f"))
def radians(x: Any) -> Any:
    return x * (x.dtype.type(np.pi) / 180)


@implements((np.degrees, "f"), (np.rad2deg, "f"))
def degrees(x: Any) -> Any:
    return x * (180 / x.dtype.type(np.pi))


@implements((np.heaviside, "f"))
def heaviside(x: Any, at_zero: Any) -> Any:
    return at_zero if x == 0 else (0 if x < 0 else (1 if x > 0 else x))


@implements((np.logaddexp, "f"))
def logaddexp(x: Any, y: Any) -> Any:
    larger = np.maximum(x, y)
    return x + 0.6931471805599453 if x == y else larger + np.log1p(np.exp(-abs(x - y)))


@implements((np.gcd, "iu"))
def gcd(x: Any, y: Any) -> Any:
    kind: Any = np.uint64 if x.itemsize == 8 else np.uint32  # these divide without a fix for signs
    sizes = [(abs(np.int64(n)) if n < 0 else n).astype(kind) for n in (x, y)]
    larger, smaller = max(sizes), min(sizes)
    while smaller != 0:
        larger, smaller = smaller, larger % smaller
    return larger


@implements((np.lcm, "iu"))
def lcm(x: Any, y: Any) -> Any:
    return abs(x) // np.gcd(x, y) * abs(y)


@implements(math.gcd)
def python_gcd(*integers: Any) -> Any:
    result = 0
    for n in integers:
        result = int(gcd(np.int64(int(n)), np.int64(result)))
    return result


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None) -> Any:
    a = np.asarray(a)
    # A Python integer beyond the dtype's range is no bound at all.
    if a.dtype.kind in "iu" and type(a_min) is int:
        a_min = max(a_min, np.iinfo(a.dtype).min)
    if a.dtype.kind in "iu" and type(a_max) is int:
        a_max = min(a_max, np.iinfo(a.dtype).max, 2**63 - 1)
    dtype = np.result_type(*[x for x in (a, a_min, a_max) if x is not None])
    result = a.astype(dtype)
    result = result if a_min is None else np.maximum(result, a_min)
    return deliver(result if a_max is None else np.minimum(result, a_max), out)


@implements(np.ndarray.clip)
def clip_method(a: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
    return np.clip(a, min, max, out)


@implements(np.round, np.around, np.ndarray.round)
def round_(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    a, digits = np.asarray(a), constant(decimals, "`decimals`")
    if a.dtype.kind in "iu" and digits >= 0:
        return deliver(+a, out)
    if digits == 0:
        return deliver(np.rint(a), out)
    scale = 10.0 ** abs(digits)
    rounded = np.rint(a * scale) / scale if digits > 0 else np.rint(a / scale) * scale
    return deliver(rounded.astype(a.dtype), out)


@implements((np.logaddexp2, "f"))
def logaddexp2(x: Any, y: Any) -> Any:
    rest = 1.4426950408889634 * np.log1p(np.exp2(-abs(x - y)))
    return x + 1 if x == y else np.maximum(x, y) + rest


@implements(np.sinc)
def sinc(x: Any) -> Any:
    angle = np.pi * np.asarray(x)
    angle = np.where(angle == 0, 1e-20, angle)
    return np.sin(angle) / angle


@implements(np.nan_to_num)
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = reusable(x)
    if x.dtype.kind == "c":
        refuse("nan_to_num() takes real numbers here", "Apply it to .real and .imag.")
    if x.dtype.kind != "f":
        return deliver(x.astype(x.dtype), None)
    kind, largest = x.dtype.type, np.finfo(x.dtype).max
    result = np.where(x != x, kind(nan), x)
    result = np.where(x == np.inf, largest if posinf is None else kind(posinf), result)
    result = np.where(x == -np.inf, -largest if neginf is None else kind(neginf), result)
    return deliver(result, None)


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    p, x = stored(p), np.asarray(x)
    dtype = np.result_type(p, x)

    def value(point: Any) -> Any:
        total = dtype.type(0)
        for coefficient in p:
            total = total * point + coefficient
        return total

    return deliver(mapped(x, dtype, value, costly=True), None)
