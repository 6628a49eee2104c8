"""The gamma function and its logarithm. Both go through the logarithm, kept as a pair of doubles.

With `t` the distance from `x` to the nearest integer, moderate arguments step to `gamma(1 + t)`
by `gamma(x + 1) = x * gamma(x)`. Large ones use Stirling's series, reflected if they are negative.
"""

import math

from hotloop.ir.types import F64
from hotloop.mathlib.exponential import precise_exp_parts, scaled_anywhere
from hotloop.mathlib.floats import (
    at_most,
    is_integer,
    polynomial,
    rounded_magnitude,
    with_sign_of,
)
from hotloop.mathlib.logarithm import decompose, log, log1p, precise_log
from hotloop.mathlib.pairs import Pair, select_pair
from hotloop.mathlib.tracing import Value, if_any, select, while_any

_STIRLING_FROM = 10
_REFLECTED_BELOW = -20  # past the last argument at which the logarithm comes close to zero
_HUGE = 2.0**900  # beyond it, products of pairs may overflow


def gamma(x: Value) -> Value:
    if x.format.bits == 32:
        return gamma(x.convert(F64)).convert(x.type)
    nearest, t = _nearest_and_rest(x)
    logarithm = _log_gamma(at_most(x, 200), t)[0].normalised()
    n, _, mantissa = precise_exp_parts(logarithm)
    size = scaled_anywhere(mantissa, n, logarithm.high)
    negative = (x < 0) & ((t < 0) ^ ~is_integer(0.5 * nearest))
    pole = select(x.equals(0), with_sign_of(math.inf, x), math.nan)
    result = select((x <= 0) & is_integer(x), pole, select(negative, -size, size))
    return select(x > 200, math.inf, result)


def lgamma(x: Value) -> Value:
    if x.format.bits == 32:
        return lgamma(x.convert(F64)).convert(x.type)
    _, t = _nearest_and_rest(x)
    logarithm, steps = _log_gamma(x, t)
    result = logarithm.rounded()
    near_root = (x < -2) & (abs(result) < 0.5)
    with if_any(near_root):  # the terms cancel, so every bit of a pair is needed
        excess = _reciprocal_gamma(t, "reciprocal_gamma_precise").normalised()
        reciprocal = steps.times(*excess).normalised()
        result.patch(near_root, -log1p(steps.plus(-1).normalised().plus(*reciprocal).rounded()))
    huge = x > _HUGE
    with if_any(huge):
        result.patch(huge, x * (log(x) - 1))
    return select((x <= 0) & is_integer(x), math.inf, result)


def _nearest_and_rest(x: Value) -> tuple[Value, Value]:
    nearest = with_sign_of(rounded_magnitude(x), x)
    return nearest, x - nearest


def _log_gamma(x: Value, t: Value) -> tuple[Pair, Pair]:
    """The logarithm of the size of `gamma(x)`, and the product of the steps to `1 + t`."""
    size, reflected = abs(x), x < _REFLECTED_BELOW
    large = reflected | (x >= _STIRLING_FROM)
    steps = _product_of_steps(x, t, ~large)
    main = _log_of_pair(select_pair(large, Pair(size, x.constant(0)), steps))

    reciprocal = 1 / size
    series = reciprocal * polynomial(reciprocal * reciprocal, "stirling")
    stirling = main.plus(-1).times(size - 0.5).plus(*x.format.constants["stirling_offset"])
    main = select_pair(large, stirling.plus(series), main)

    divisor = _reciprocal_gamma(t).plus(1).normalised()
    with if_any(reflected):  # sin(pi * t) / pi = t / (gamma(1 + t) * gamma(1 - t))
        sine = divisor.times(*_reciprocal_gamma(-t).plus(1)).times(abs(t))
        divisor.patch(reflected, sine.times(size))
    main = select_pair(x <= t, main.negated(), main)
    total = main.plus(*_log_of_pair(divisor).negated())
    return select_pair(x >= _STIRLING_FROM, main, total), steps


def _product_of_steps(x: Value, t: Value, wanted: Value) -> Pair:
    """The size of `(t + 1) * ... * (x - 1)`, or of `x * (x + 1) * ... * t` if `x` is at most `t`.

    Every factor is exact, being a whole number away from `x` and no larger.
    """
    downwards = x > t
    factor = select(downwards, x - 1, x)
    step = select(downwards, -1, x.constant(1))
    left = select(wanted, select(downwards, x - t - 1, t - x + 1), 0)
    product = Pair(x.constant(1), x.constant(0))
    with while_any(x.trace, lambda: left > 0) as lanes:
        product.patch(lanes, product.times(abs(factor)))
        factor.patch(lanes, factor + step)
        left.patch(lanes, left - 1)
    return product.normalised()


def _reciprocal_gamma(t: Value, name: str = "reciprocal_gamma") -> Pair:
    """`1 / gamma(1 + t) - 1`. The lowest powers, which matter most, have pairs as coefficients."""
    highs, lows = t.format.constants[name], t.format.constants[f"{name}_low"]
    total = Pair(t * polynomial(t, highs[len(lows) :]), t.constant(0))
    for high, low in reversed(list(zip(highs, lows, strict=False))):
        total = total.plus(high, low).times(t)
    return total


def _log_of_pair(x: Pair) -> Pair:
    high, low = precise_log(*decompose(x.high))
    return Pair(high, low + x.low / x.high)
