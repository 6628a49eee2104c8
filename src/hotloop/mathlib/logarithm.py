"""Logarithms and inverse hyperbolic functions, from `x = 2**k * (1 + f)` with a small `f`."""

import math

from hotloop.mathlib.floats import mul_add, polynomial, sqrt, with_sign_of
from hotloop.mathlib.pairs import Pair, cancelling_mul_add, exact_product, ordered_sum
from hotloop.mathlib.tracing import Value, if_any, select


def is_unusual(x: Value) -> Value:
    """Whether `x` is anything but a positive normal number."""
    one = 1 << x.format.fraction_bits
    return x.as_bits() - one >= 2 * x.format.max_exponent * one


def decompose(x: Value) -> tuple[Value, Value]:
    """`k` and `f`, with `1 + f` within a factor of the root of two from one.

    Where `x` has no finite logarithm, `k` is that logarithm.
    """
    k, f = decompose_normal(x)
    unusual = is_unusual(x)
    with if_any(unusual):
        lifted_k, lifted_f = decompose_normal(x * (1 / x.format.epsilon))
        edge = select(x.equals(0), -math.inf, select(x < 0, math.nan, x))
        subnormal = (x > 0) & (x < 1)
        k.patch(unusual, select(subnormal, lifted_k - x.format.fraction_bits, edge))
        f.patch(unusual, lifted_f)
    return k, f


def decompose_normal(x: Value) -> tuple[Value, Value]:
    _, fraction_bits, bias = x.format
    one = 1 << fraction_bits
    root_half = (bias - 1) * one + int((math.sqrt(2) - 1) * one)
    bits = x.as_bits() + (bias * one - root_half)  # carries into the exponent at the root of two
    return _exponent(bits), ((bits & one - 1) + root_half).as_float() - 1


def _exponent(bits: Value) -> Value:
    """Placed under the exponent of 2**fraction_bits, an integer needs no conversion."""
    _, fraction_bits, bias = bits.format
    one = 1 << fraction_bits
    return ((bits >> fraction_bits) | (bias + fraction_bits) * one).as_float() - (one + bias)


def _shortfall(f: Value) -> tuple[Value, Value]:
    """Two factors of `log(1 + f) - f`, from the series of `2 * atanh(s)`."""
    s = f / (2 + f)
    square = s * s
    return s, mul_add(square, polynomial(square, "log"), -f)


def _natural(k: Value, f: Value, correction: Value | None = None) -> Value:
    ln2_head, ln2_rest = k.format.constants["ln2"]
    small = k * ln2_rest if correction is None else mul_add(k, ln2_rest, correction)
    return mul_add(k, ln2_head, f + mul_add(*_shortfall(f), small))


def split_log(k: Value, f: Value) -> tuple[Pair, Value]:
    """The logarithm as a pair that is not normalised, and the size of its rounded term."""
    ln2_head, ln2_rest = k.format.constants["ln2"]
    s = f / (2 + f)
    square = s * s
    remainder = cancelling_mul_add(-s, f, mul_add(s, -2, f))
    whole = k * ln2_head
    high = mul_add(s, 2, whole)
    low = mul_add(k, ln2_rest, mul_add(s, 2, whole - high))
    low = mul_add(remainder, 1 - s + square, low)
    cube = s * square
    return Pair(high, mul_add(cube, polynomial(square, "log_tail"), low)), cube


def precise_log(k: Value, f: Value) -> Pair:
    """About eleven bits more than the format holds, from `u + u**3 / 12 + ...`."""
    ln2_head, ln2_rest = k.format.constants["ln2"]
    twelfth, twelfth_low = k.format.constants["twelfth"]
    half_f = 0.5 * f
    reciprocal = 1 / (1 + half_f)
    u = f * reciprocal
    u_low = cancelling_mul_add(u, -half_f, f - u) * reciprocal
    square = exact_product(u, u)
    cube = square.times(u)
    cubic = cube.times(twelfth)
    rest = mul_add(square.high, polynomial(square.high, "log_precise"), twelfth_low)
    slope = polynomial(square.high, (1, 1 / 4, 1 / 16))
    linear = ordered_sum(k * ln2_head, u)
    total = ordered_sum(linear.high, cubic.high)
    small = mul_add(u_low, slope, mul_add(k, ln2_rest, linear.low)) + (cubic.low + total.low)
    return ordered_sum(total.high, mul_add(cube.high, rest, small))


def log(x: Value) -> Value:
    return _natural(*decompose(x))


def _times_log(f: Value, factor: str) -> Value:
    high, low = f.format.constants[factor]
    s, rest = _shortfall(f)
    return mul_add(f, high, mul_add(s * high, rest, f * low))


def log2(x: Value) -> Value:
    k, f = decompose(x)
    return k + _times_log(f, "log2_e")


def log10(x: Value) -> Value:
    head, rest = x.format.constants["log10_2"]
    k, f = decompose(x)
    return mul_add(k, head, mul_add(k, rest, _times_log(f, "log10_e")))


def _log1p(x: Value, doubled: Value | None = None) -> Value:
    """In the lanes `doubled`, the logarithm of twice `1 + x`."""
    total = 1 + x
    k, f = decompose(total)
    lost = select(is_unusual(total), 0, (x - (total - 1)) / total)
    return _natural(k if doubled is None else select(doubled, k + 1, k), f, lost)


def log1p(x: Value) -> Value:
    return with_sign_of(_log1p(x), x)


def asinh(x: Value) -> Value:
    size, square = abs(x), x * x
    huge = size > 2 / x.format.epsilon
    excess = size + square / (1 + sqrt(1 + square))
    return with_sign_of(_log1p(select(huge, size, excess), huge), x)


def acosh(x: Value) -> Value:
    t = select(x < 1, math.nan, x - 1)
    huge = t > 2 / x.format.epsilon
    return _log1p(select(huge, t, t + sqrt(mul_add(t, t, t + t))), huge)


def atanh(x: Value) -> Value:
    """Half the logarithm of `(1 + x) / (1 - x)`, whose `s` is found by a single division."""
    size, (_, fraction_bits, bias) = abs(x), x.format
    one, rest = 1 << fraction_bits, 1 - size
    # Subtracting the bits of two floats gives the exponent of their quotient. The factor puts `s`
    # between -1/11 and 1/4, so that it cancels little of the exponent's term.
    bits = mul_add(size, 1.2, 1.2).as_bits() - rest.as_bits() + bias * one
    k, scale = _exponent(bits), (bits & -one).as_float()
    # This is `1 - scale * rest`, but for small sizes `rest` has been rounded.
    gap = select(size < 0.5, mul_add(scale, size, 1 - scale), mul_add(scale, -rest, 1))
    s = (size + gap) / (2 + (size - gap))
    square = s * s
    head, tail = (part / 2 for part in x.format.constants["ln2"])
    result = mul_add(k, head, s) + mul_add(s * square, polynomial(square, "atanh"), k * tail)
    outside = ~(size < 1)
    with if_any(outside):
        result.patch(outside, select(size.equals(1), math.inf, size.constant(math.nan)))
    return with_sign_of(result, x)
