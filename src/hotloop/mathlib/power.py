"""Powers and roots."""

import math

from hotloop.mathlib.exponential import MAX_LOW_PART, is_extreme, precise_exp_parts, scaled_anywhere
from hotloop.mathlib.floats import (
    from_exponent,
    is_integer,
    mul_add,
    polynomial,
    power_of_two,
    shifted_integer,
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
    size = abs(x)
    result, unusual = _normal_cbrt(size), is_unusual(size)
    with if_any(unusual):
        lift = 2.0 ** (x.format.fraction_bits // 3 + 1)
        result.patch(
            unusual, select((size > 0) & (size < 1), _normal_cbrt(size * lift**3) / lift, size)
        )
    return with_sign_of(result, x)


def _normal_cbrt(x: Value) -> Value:
    k, f = decompose_normal(x)
    third, biased = shifted_integer(k, 1 / 3)
    left = mul_add(third, -3, k)  # -1, 0 or 1
    target = (1 + f) * power_of_two(left)
    up, down = math.cbrt(2), math.cbrt(0.5)
    root = polynomial(f, "cbrt") * polynomial(left, (1, (up - down) / 2, (up + down) / 2 - 1))
    # One step of Newton's method, with a residual so nearly exact that cubes give whole roots.
    square = root * root
    excess = cancelling_mul_add(square, root, -target)
    return mul_add(excess, (-1 / 3) / square, root) * from_exponent(biased)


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
