"""Python's `round` to a number of digits, which rounds the exact value once. NumPy's does not."""

import math
from typing import Any

import numpy as np

from hotloop.frontend.registry import implements

POWERS_OF_TEN = tuple(float(10**n) for n in range(23))  # all that a double holds exactly


def halves(x: Any) -> Any:
    """Veltkamp's split into two numbers of 26 bits, whose products are exact."""
    scaled = x * 134217729.0
    high = scaled - (scaled - x)
    return high, x - high


@implements((round, "f"))
def round_float(x: Any, digits: Any) -> Any:
    if not -23 < digits < 23:
        raise ValueError("in a kernel, round() takes from -22 to 22 digits")
    scale = POWERS_OF_TEN[abs(digits)]
    scaled = x * scale if digits >= 0 else x / scale
    if not abs(scaled) < 2.0**53:
        return x
    whole = float(np.rint(scaled))
    if abs(scaled - whole) == 0.5:
        # What was lost in scaling says on which side of the tie the exact value lies.
        factor = x if digits >= 0 else scaled
        product, (a, b), (c, d) = factor * scale, halves(factor), halves(scale)
        error = a * c - product + a * d + b * c + b * d
        lost = error if digits >= 0 else x - product - error
        if lost != 0:
            whole = math.copysign(scaled + math.copysign(0.5, lost), x)
    return whole / scale if digits >= 0 else whole * scale


@implements((round, "bi"))
def round_integer(x: Any, digits: Any) -> Any:
    if digits >= 0:
        return int(x)
    scale = 10 ** abs(digits)
    quotient, rest = divmod(x, scale)
    return (
        quotient + (rest > scale - rest or (rest == scale - rest and quotient % 2 == 1))
    ) * scale
