"""Arc sine, arc cosine and arc tangent."""

import math

from hotloop.mathlib.floats import mul_add, polynomial, sign_bit, sqrt, with_sign_of
from hotloop.mathlib.logarithm import is_unusual
from hotloop.mathlib.tracing import Value, if_any, select


def _small_asin(x: Value) -> tuple[Value, Value, Value]:
    """Whether `abs(x)` is above a half, and two terms whose sum is `asin(abs(x))` or, if it is,
    half of `acos(abs(x))`."""
    size = abs(x)
    folded = size > 0.5
    square = select(folded, mul_add(size, -0.5, 0.5), x * x)
    s = select(folded, sqrt(square), size)
    return folded, s, s * square * polynomial(square, "asin")


def asin(x: Value) -> Value:
    half_pi, half_pi_low, _ = x.format.constants["half_pi"]
    folded, s, tail = _small_asin(x)
    unfolded = mul_add(s, -2, half_pi) + mul_add(tail, -2, half_pi_low)
    return with_sign_of(select(folded, unfolded, s + tail), x)


def acos(x: Value) -> Value:
    half_pi, half_pi_low, _ = x.format.constants["half_pi"]
    folded, s, tail = _small_asin(x)
    angle = s + tail
    complement = half_pi + (half_pi_low - select(folded, angle, with_sign_of(angle, x)))
    return select(folded, 2 * select(x < 0, complement, angle), complement)


def _angle(rise: Value, run: Value, leftwards: Value | None = None) -> Value:
    """The angle of a point with positive coordinates, or of its mirror image where `leftwards`.

    It is a whole number of eighths of a turn, plus the arc tangent of at most a half.
    """
    head, rest = rise.format.constants["quarter_pi"]
    flat, steep = rise + rise <= run, run + run < rise
    numerator = select(flat, rise, select(steep, -run, rise - run))
    t = numerator / select(flat, run, select(steep, rise, rise + run))
    eighths = select(flat, 0, select(steep, 2, rise.constant(1)))
    if leftwards is not None:
        t, eighths = select(leftwards, -t, t), select(leftwards, 4 - eighths, eighths)
    square = t * t
    tail = mul_add(t * square, polynomial(square, "atan"), eighths * rest)
    return mul_add(eighths, head, t + tail)


def atan(x: Value) -> Value:
    return with_sign_of(_angle(abs(x), x.constant(1)), x)


def atan2(y: Value, x: Value) -> Value:
    rise, run = abs(y), abs(x)
    unusual = is_unusual(rise + run)
    with if_any(unusual):  # keep clear of inf / inf, of 0 / 0, and of sums that overflow
        infinite, zero = rise.equals(math.inf) & run.equals(math.inf), (rise + run).equals(0)
        large = unusual & (rise > 1) & (run > 1)
        rise.patch(large, select(infinite, 1, rise * 0.25))
        run.patch(large | zero, select(infinite | zero, 1, run * 0.25))
    return with_sign_of(_angle(rise, run, sign_bit(x).differs(0)), y)
