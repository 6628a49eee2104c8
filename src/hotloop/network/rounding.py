"""TensorFlow Lite's fixed-point arithmetic, bit for bit.

The functions on integers take int64 values. They serve in kernels, and on NumPy arrays at load.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hotloop.network.builder import NetworkError

ACTIVATIONS = {
    None: (-math.inf, math.inf),
    "relu": (0.0, math.inf),
    "relu6": (0.0, 6.0),
    "relu_n1_to_1": (-1.0, 1.0),
}


class Quantisation(NamedTuple):
    """An integer `q` stands for `scale * (q - zero_point)`."""

    scale: float
    zero_point: int

    def limits(self, activation: str | None) -> tuple[int, int]:
        """The int8 values that an activation lets through."""
        with np.errstate(over="ignore"):
            steps = np.array(ACTIVATIONS[activation], np.float32) / np.float32(self.scale)
        low, high = np.clip(nearest(steps.astype(np.float64)) + self.zero_point, -128, 127)
        return int(low), int(high)


class Factor(NamedTuple):
    """The number `multiplier * 2**(shift - 31)`."""

    multiplier: Any
    shift: Any


def factors_of(reals: Any) -> Factor:
    fraction, shift = np.frexp(reals)
    if not np.all(np.isfinite(fraction) & (shift < 30)):
        raise NetworkError("the scales multiply a sum by 2**29 or more, which is too much")
    multiplier = np.floor(fraction * 2.0**31 + 0.5).astype(np.int64)
    carries = multiplier == 2**31
    multiplier, shift = multiplier >> carries, shift.astype(np.int64) + carries
    return Factor(multiplier * (shift >= -31), shift * (shift >= -31))


def factor_of(real: float) -> Factor:
    return Factor(*map(int, factors_of(real)))


def nearest(value: Any) -> Any:
    """Rounds a float64, with ties away from zero."""
    return np.trunc(value + np.copysign(0.49999999999999994, value))


def high_product(a: Any, b: Any) -> Any:
    """The product of two 31-bit fractions, with ties rounded up."""
    return (a * b + 2**30) >> 31


def shifted_right(value: Any, count: Any) -> Any:
    """Divides by a power of two, with ties away from zero."""
    half = (np.int64(1) << count) >> 1
    return (value + half - np.minimum(half, 1) * (value < 0)) >> count


def scaled(value: Any, multiplier: Any, shift: Any) -> Any:
    """`value` times a `Factor`, rounded twice."""
    raised = np.int64(np.int32(value << np.maximum(shift, 0)))
    return shifted_right(high_product(raised, multiplier), np.maximum(-shift, 0))


def scaled_quickly(value: Any, multiplier: Any, half: Any, count: Any, has_negatives: bool) -> Any:
    """As `scaled` for an int32 below 2**29 and a negative shift, given `quick_form`'s numbers.

    Both roundings add a half and then round down, so one sum and one shift do for the two. The
    product keeps one bit more than the reference's, to hold the first half.
    """
    product = np.int32((np.int64(value << 2) * np.int64(multiplier)) >> 32)
    if has_negatives:  # the second rounding takes their ties downwards
        product = product + 2 * (product >> 31)
    return (product + half) >> count


def quick_form(multiplier: Any, shift: Any, zero: int = 0) -> tuple[Any, Any, Any]:
    """`zero` is added to the result."""
    return multiplier, 1 + (1 << -shift) + (zero << (1 - shift)), 1 - shift


def clamped(value: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(value, low), high)
