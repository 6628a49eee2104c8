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
from hotloop.mathlib.pairs import cancelling_mul_add, exact_product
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
    k, f = decompose(abs(x))
    third, biased = shifted_integer(k, 1 / 3)
    left = mul_add(third, -3, k)  # -1, 0 or 1
    target = (1 + f) * power_of_two(left)
    up, down = math.cbrt(2), math.cbrt(0.5)
    root = polynomial(f, "cbrt") * polynomial(left, (1, (up - down) / 2, (up + down) / 2 - 1))
    # One step of Newton's method, with an exact residual so that cubes give whole roots.
    square = exact_product(root, root)
    excess = mul_add(square.low, root, cancelling_mul_add(square.high, root, -target))
    root = mul_add(excess, (-1 / 3) / square.high, root)
    return select(abs(k) < math.inf, with_sign_of(root * from_exponent(biased), x), x)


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
