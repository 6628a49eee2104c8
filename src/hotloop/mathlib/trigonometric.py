"""Sine, cosine and tangent, from `abs(x) = n * pi / 2 + r` with a small `r`."""

import math

from hotloop.mathlib.coefficients import TWO_OVER_PI
from hotloop.mathlib.floats import flip_sign, mul_add, polynomial, shifted_integer, sign_bit
from hotloop.mathlib.pairs import Pair, cancelling_mul_add, exact_product, ordered_sum
from hotloop.mathlib.tracing import Value, if_any, select

# Up to these sizes, three parts of pi / 2 are enough.
_MODERATE = {32: 2.0**17, 64: 2.0**40}


def sin(x: Value) -> Value:
    turns, r, _ = _reduce(abs(x))
    return flip_sign(_sine_in_quadrant(turns, r), sign_bit(x))


def cos(x: Value) -> Value:
    turns, r, _ = _reduce(abs(x))
    return _sine_in_quadrant(turns + 1, r)


def tan(x: Value) -> Value:
    turns, r, low = _reduce(abs(x), keep_low=True)
    assert low is not None
    square = r * r
    sine = r + mul_add(r * square, polynomial(square, "sin"), low)
    cosine = 1 + mul_add(square, _cosine_slope(square), -r * low)
    odd = (turns & 1).differs(0)
    return flip_sign(select(odd, -cosine, sine) / select(odd, sine, cosine), sign_bit(x))


def _cosine_slope(square: Value) -> Value:
    return mul_add(square, polynomial(square, "cos"), -0.5)


def _sine_in_quadrant(turns: Value, r: Value) -> Value:
    square = r * r
    sine = mul_add(r * square, polynomial(square, "sin"), r)
    cosine = mul_add(square, _cosine_slope(square), 1)
    negative = (turns & 2) << (r.format.bits - 2)
    return flip_sign(select((turns & 1).differs(0), cosine, sine), negative)


def _reduce(size: Value, keep_low: bool = False) -> tuple[Value, Value, Value | None]:
    """Bits that end in `n`, then `r` and, if asked for, what rounding took from `r`."""
    first, second, third = size.format.constants["half_pi"]
    n, biased = shifted_integer(size, 2 / math.pi)
    turns = biased - size.format.max_exponent
    head = cancelling_mul_add(n, -first, size)  # exact
    if keep_low:
        product = exact_product(n, -second)
        total = ordered_sum(head, product.high)  # exact, since `head` has no digits as fine
        r, low = ordered_sum(total.high, total.low + mul_add(n, -third, product.low))
    else:
        r, low = mul_add(n, -third, cancelling_mul_add(n, -second, head)), None
    huge = size > _MODERATE[size.format.bits]
    with if_any(huge):
        huge_turns, huge_r = _reduce_huge(size)
        turns.patch(huge, huge_turns)
        r.patch(huge, huge_r.high + (size - size))  # NaN for infinity
        if low is not None:
            low.patch(huge, huge_r.low)
    return turns, r, low


def _reduce_huge(size: Value) -> tuple[Value, Pair]:
    """Payne and Hanek's method: an integer product with the digits of 2 / pi that matter."""
    width, fraction_bits, bias = size.format
    one = 1 << fraction_bits
    bits = size.as_bits()
    mantissa = (bits & one - 1) | one
    # Earlier digits only add whole turns.
    first_digit = (bits >> fraction_bits) + (width - 2 - bias - fraction_bits)
    top, middle, bottom = _digits_from(first_digit)
    carried = _high_product(mantissa, bottom)
    lower = mantissa * middle + carried
    upper = mantissa * top + _high_product(mantissa, middle) + (lower < carried).convert(bits.type)

    # The two words hold n in their first two bits, and then a fraction. It is cut into pieces
    # that convert exactly.
    turns = (upper + (1 << width - 3)) >> width - 2
    signed = bits.type._replace(kind="int")
    spare = width - 2 - fraction_bits
    last_bits = width - fraction_bits + spare
    pieces = (
        (upper << 2).convert(signed) >> spare + 2,
        ((upper << fraction_bits - spare) | (lower >> last_bits)) & one - 1,
        lower & (1 << last_bits) - 1,
    )
    weights = (2.0**-fraction_bits, 4.0**-fraction_bits, 2.0 ** (2 - 2 * width))
    a, b, c = (
        piece.convert(signed).convert(size.type) * weight
        for piece, weight in zip(pieces, weights, strict=True)
    )
    high, low = ordered_sum(a, b)
    return turns, Pair(high, low + c).times(*size.format.constants["half_pi"][:2]).normalised()


def _digits_from(position: Value) -> list[Value]:
    """Three words of 2 / pi, from that bit on. Bits are counted from one word before the point."""
    width, fraction_bits, bias = position.format
    last_start = (bias - fraction_bits + width - 2) // width
    step = width // 4
    numbers = [int(TWO_OVER_PI[i * step : (i + 1) * step], 16) for i in range(last_start + 3)]
    words = [position.constant(number) for number in (0, *numbers)]
    for bit in reversed(range(last_start.bit_length())):  # a barrel shifter stands in for a table
        distance = 1 << bit
        moves = (position & distance * width).differs(0)
        words = [
            select(moves, words[i + distance], word) if i + distance < len(words) else word
            for i, word in enumerate(words[: distance + 3])
        ]
    shift = position & width - 1
    return [(words[i] << shift) | (words[i + 1] >> width - shift) for i in range(3)]


def _high_product(a: Value, b: Value) -> Value:
    """The upper word of an unsigned product."""
    half = a.format.bits // 2
    mask = (1 << half) - 1
    a1, a0, b1, b0 = a >> half, a & mask, b >> half, b & mask
    first = a1 * b0 + (a0 * b0 >> half)
    second = a0 * b1 + (first & mask)
    return a1 * b1 + (first >> half) + (second >> half)
