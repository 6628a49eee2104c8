"""Exponentials and hyperbolic functions, from `exp(x) = 2**n * exp(r)` with a small `r`."""

import math

from hotloop.mathlib.floats import (
    at_least,
    at_most,
    from_exponent,
    mul_add,
    polynomial,
    power_of_two,
    scaled,
    shifted_integer,
    with_sign_of,
)
from hotloop.mathlib.pairs import Pair
from hotloop.mathlib.tracing import Value, if_any, select

LN2 = math.log(2)
MAX_LOW_PART = 0.03


def exp_parts(x: Value, low: Value | None = None) -> tuple[Value, Value, Value]:
    """`n`, `2**n` if that is a normal number, and `p`, with `exp(x + low) = 2**n * (1 + p)`."""
    ln2_head, ln2_rest = x.format.constants["ln2"]
    n, biased = shifted_integer(x, 1 / LN2)
    head = mul_add(n, -ln2_head, x)
    r = mul_add(n, -ln2_rest, head) if low is None else head + mul_add(n, -ln2_rest, low)
    return n, from_exponent(biased), mul_add(r * r, polynomial(r, "exp"), r)


def precise_exp_parts(x: Pair) -> tuple[Value, Value, Value]:
    """`n`, `2**n` if that is a normal number, and `m`, with `exp(x) = 2**n * m`.

    The error before `m` is rounded is so small that a representable result comes out exactly.
    The low part of `x` may be as large as `MAX_LOW_PART`.
    """
    ln2_head, ln2_rest = x.high.format.constants["ln2"]
    n, biased = shifted_integer(x.high, 1 / LN2)
    head, rest = mul_add(n, -ln2_head, x.high), mul_add(n, -ln2_rest, x.low)
    r = head + rest
    linear = 1 + r
    lost = (1 - linear) + head + rest
    return n, from_exponent(biased), linear + mul_add(r * r, polynomial(r, "exp_precise"), lost)


def is_extreme(x: Value, unit: float = LN2) -> Value:
    """Whether `2**(x / unit)` is NaN, or near or beyond the ends of the normal numbers."""
    return ~(abs(x) < (x.format.max_exponent - 2) * unit)


def scaled_anywhere(mantissa: Value, n: Value, x: Value) -> Value:
    """`mantissa * 2**n`, also where their source `x` was too large for them to mean anything."""
    limit = 1.25 * x.format.max_exponent
    return select(x > limit, math.inf, select(x < -limit, 0, scaled(mantissa, n)))


def _assemble(x: Value, unit: float, n: Value, scale: Value, p: Value) -> Value:
    result = mul_add(scale, p, scale)
    extreme = is_extreme(x, unit)
    with if_any(extreme):
        result.patch(extreme, scaled_anywhere(1 + p, n, x))
    return result


def exp(x: Value) -> Value:
    return _assemble(x, LN2, *exp_parts(x))


def exp2(x: Value) -> Value:
    n, biased = shifted_integer(x)
    r = x - n
    ln2, *rest = x.format.constants["exp2"]
    p = mul_add(r, ln2, r * r * polynomial(r, rest))
    return _assemble(x, 1, n, from_exponent(biased), p)


def expm1(x: Value) -> Value:
    lowest, highest = -(x.format.fraction_bits + 4) * LN2, (x.format.max_exponent + 1.25) * LN2
    n, _, p = exp_parts(at_least(at_most(x, highest), lowest))
    half_scale = power_of_two(n - 1)  # 2**n itself may overflow
    return select(abs(x) < x.format.epsilon / 4, x, 2 * mul_add(half_scale, p, half_scale - 0.5))


def _half_exp(size: Value) -> Value:
    n, scale, p = exp_parts(size)
    return _assemble(size, LN2, n - 1, 0.5 * scale, p)


def sinh(x: Value) -> Value:
    size, square = abs(x), x * x
    near_zero = mul_add(size * square, polynomial(square, "sinh"), size)
    half = _half_exp(size)
    return with_sign_of(select(size < 1, near_zero, half - 0.25 / half), x)


def cosh(x: Value) -> Value:
    half = _half_exp(abs(x))
    return half + 0.25 / half


def tanh(x: Value) -> Value:
    size = at_most(abs(x), x.format.fraction_bits / 2)  # it has rounded to one by then
    # Half of expm1(2 * size). The error of a one-part ln 2 fades as fast as tanh flattens.
    n, biased = shifted_integer(size, 2 / LN2)
    r, scale = mul_add(n, -LN2 / 2, size), from_exponent(biased)
    doubling = [c * 2 ** (power + 1) for power, c in enumerate(x.format.constants["exp"])]
    excess = mul_add(scale, mul_add(r * r, polynomial(r, doubling), r), mul_add(scale, 0.5, -0.5))
    return with_sign_of(excess / (excess + 1), x)
