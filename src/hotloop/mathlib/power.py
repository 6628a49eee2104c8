"""Powers and roots."""

import math

from hotloop.mathlib.exponential import MAX_LOW_PART, is_extreme, precise_exp_parts, scaled_anywhere
from hotloop.mathlib.floats import (
    is_integer,
    mul_add,
    polynomial,
    sqrt,
    with_sign_of,
)
from hotloop.mathlib.logarithm import (
    decompose,
    decompose_normal,
    is_unusual,
    precise_log,
    split_log,
)
from hotloop.mathlib.pairs import cancelling_mul_add
from hotloop.mathlib.tracing import Value, if_any, select


def pow(x: Value, y: Value) -> Value:
    size = abs(x)
    k, f = decompose_normal(size)
    logarithm, cube = split_log(k, f)
    # A large y magnifies the rounding of the logarithm's cubic term, which is 2 / 3 of `cube`.
    delicate = is_unusual(size) | (abs(cube * y) > 1.4 * MAX_LOW_PART)
    with if_any(delicate):
        any_k, any_f = decompose(size)
        k.patch(delicate, any_k)
        logarithm.patch(delicate, precise_log(any_k, any_f))
    exponent = logarithm.times(y)
    n, scale, mantissa = precise_exp_parts(exponent)
    result = mantissa * scale
    special = (x < 0) | is_extreme(exponent.high)
    if not x.trace.has_fma:  # splitting a huge y overflows, even where its factor is zero
        special |= size.equals(1)
    with if_any(special):
        rough = select(abs(k) < math.inf, exponent.high, y * k)
        magnitude = select(size.equals(1) & y.equals(y), 1, scaled_anywhere(mantissa, n, rough))
        whole = is_integer(y)
        signed = select(whole & ~is_integer(0.5 * y), with_sign_of(magnitude, x), magnitude)
        real = select(~whole & (x < 0) & (x > -math.inf), math.nan, signed)
        result.patch(special, select(y.equals(0) | x.equals(1), 1, real))
    return result


def cbrt(x: Value) -> Value:
    size, lift = abs(x), 2.0**x.format.fraction_bits
    # Near the ends of the range, the residual in Newton's step would underflow or overflow.
    one, margin = 1 << x.format.fraction_bits, x.format.fraction_bits + 8
    unusual = size.as_bits() - margin * one >= 2 * (x.format.max_exponent - margin) * one
    result = _moderate_cbrt(size)
    with if_any(unusual):
        factor = select(size < 1, lift, size.constant(1 / lift))
        root = _moderate_cbrt(size * (factor * factor * factor)) / factor
        result.patch(unusual, select((size > 0) & (size < math.inf), root, size))
    return with_sign_of(result, x)


def _moderate_cbrt(x: Value) -> Value:
    """By way of the root's reciprocal, which needs no division."""
    bits, fraction_bits, bias = x.format
    one, dropped = 1 << fraction_bits, bits - fraction_bits
    # A float's bits are nearly its logarithm, so a third of them gives a guess within 3.5%.
    logarithm = ((x.as_bits() >> dropped) | (bias + fraction_bits) * one).as_float()
    origin = 4 / 3 * (one + (bias - 0.0497) * (one >> dropped))
    inverse = (mul_add(logarithm, -1 / 3, origin).as_bits() << dropped).as_float()
    series = (1 / 3, 2 / 9, 14 / 81)  # of (1 - error) ** (-1 / 3)
    for terms in (series,) if bits == 32 else (series, series[:2]):
        error = mul_add(inverse * inverse, -x * inverse, 1)
        inverse = mul_add(inverse * error, polynomial(error, terms), inverse)
    slope = inverse * inverse
    root = x * slope
    # One step of Newton's method, with a residual so nearly exact that cubes give whole roots.
    return mul_add(cancelling_mul_add(root * root, root, -x), slope * (-1 / 3), root)


def hypot(x: Value, y: Value) -> Value:
    a, b = abs(x), abs(y)
    larger, smaller = select(a < b, b, a), select(a < b, a, b)
    edge = 2.0 ** (2 * x.format.max_exponent // 5)  # beyond it, squares need scaling
    one = x.constant(1)

    def factor(if_large: float) -> Value:
        return select(larger > edge, if_large, select(larger < 1 / edge, 1 / if_large, one))

    scale = factor(edge**-2)
    u, v = larger * scale, smaller * scale
    length = sqrt(mul_add(u, u, v * v)) * factor(edge**2)
    return select(a.equals(math.inf) | b.equals(math.inf), math.inf, length)
