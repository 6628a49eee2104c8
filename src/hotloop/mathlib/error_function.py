"""The error function and its complement."""

from contextlib import nullcontext

from hotloop.mathlib.exponential import exp_parts
from hotloop.mathlib.floats import at_most, leading_polynomial, mul_add, scaled, with_sign_of
from hotloop.mathlib.pairs import cancelling_mul_add, exact_product, exact_sum, ordered_sum
from hotloop.mathlib.tracing import Value, if_any, select

# From these sizes on, erf rounds to one and erfc to zero.
_ERF_LIMIT = {32: 4.0, 64: 6.0}
_ERFC_LIMIT = {32: 10.5, 64: 28.0}


def erf(x: Value) -> Value:
    size = at_most(abs(x), _ERF_LIMIT[x.format.bits])
    result, is_far = mul_add(size, leading_polynomial(size * size, "erf"), size), size >= 1
    with if_any(is_far) if x.type.lanes == 1 else nullcontext():
        _, scale, p = exp_parts(leading_polynomial(size - 1, "log_erfc"))
        result.patch(is_far, 1 - mul_add(scale, p, scale))
    return with_sign_of(result, x)


def erfc(x: Value) -> Value:
    """Away from zero, `erfc(x) * exp(x**2) * (1 + 2 * x)` is close to one."""
    size = at_most(abs(x), _ERFC_LIMIT[x.format.bits])
    square = exact_product(size, size)
    near_zero = 1 - mul_add(x, leading_polynomial(square.high, "erf"), x)

    numerator = ordered_sum(1, leading_polynomial((size - 3) / (size + 3), "scaled_erfc"))
    denominator = exact_sum(size + size, 1)
    reciprocal = 1 / denominator.high
    ratio = numerator.high * reciprocal
    remainder = cancelling_mul_add(-ratio, denominator.high, numerator.high)
    ratio_low = (remainder + mul_add(-ratio, denominator.low, numerator.low)) * reciprocal
    n, _, p = exp_parts(*square.negated())
    tail = scaled(ratio + mul_add(ratio, p, mul_add(ratio_low, p, ratio_low)), n)
    return select(size < 0.5, near_zero, select(x < 0, 2 - tail, tail))
