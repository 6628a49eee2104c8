"""SOFTMAX. For int8 it follows the reference's fixed-point exponential and reciprocal."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotloop.network.rounding import factor_of, high_product, shifted_right
from hotloop.tflite.flatbuffer import ModelError
from hotloop.tflite.graph import Operator
from hotloop.tflite.values import Values, stored

GAP_POINT = 26  # bits below the point in a scaled difference from the row's maximum


def softmax(op: Operator, values: Values) -> None:
    source = op.input(0).expect("float32", "int8")
    op.output.expect(source.dtype)
    op.gives(source.shape)
    beta = op.options.scalar(0, "f")
    if not source.shape or not math.isfinite(beta):
        raise ModelError(f"it has beta {beta} and an input of shape {source.shape}")
    arrays = values.slot(source, 0), values.new(op.output, is_dense=True)
    rows = [slot.reshaped((math.prod(slot.shape[:-1]), slot.shape[-1])) for slot in arrays]
    if source.dtype == "float32":
        values.builder.add(softmax_of_floats, *rows, beta)
        return
    scale, zero_point = op.output.quantisation
    if zero_point != -128 or abs(256 * scale - 1) > 0.001:
        raise ModelError(f"its output has {op.output.quantisation}; expected 1/256 and -128")
    powers = values.builder.constant(_powers(beta * source.quantisation.scale))
    values.builder.add(softmax_of_bytes, *rows, powers, stored(source, -128))


def softmax_of_floats(x: Any, out: Any, beta: float) -> None:
    for row in range(x.shape[0]):
        most, total = x[row, 0], np.float32(0)
        for c in range(x.shape[1]):
            most = max(most, x[row, c])
        for c in range(x.shape[1]):
            power = np.exp((x[row, c] - most) * np.float32(beta))
            out[row, c] = power
            total += power
        for c in range(x.shape[1]):
            out[row, c] /= total


def softmax_of_bytes(x: Any, out: Any, powers: Any, low: int) -> None:
    for row in range(x.shape[0]):
        most, total = x[row, 0], np.int64(0)
        for c in range(x.shape[1]):
            most = max(most, x[row, c])
        for c in range(x.shape[1]):
            total += shifted_right(powers[np.uint8(most - x[row, c])], 12)
        bits = np.int64(math.frexp(total)[1])
        reciprocal = _reciprocal((total << 32 >> bits) - 2**31)
        for c in range(x.shape[1]):
            share = high_product(reciprocal, powers[np.uint8(most - x[row, c])])
            out[row, c] = out.dtype.type(min(shifted_right(share, bits + 3), 255) + low)


def _reciprocal(fraction: Any) -> Any:
    """`1 / (1 + fraction)` with 31 bits below the point, by Newton's method."""
    half = (fraction + 2**31) >> 1
    estimate = 1515870810 + high_product(half, -1010580540)  # 48/17 and -32/17
    for _ in (0, 1, 2):
        estimate += 4 * high_product(estimate, 2**29 - high_product(half, estimate))
    return min(2 * estimate, 2**31 - 1)


def _powers(step: float) -> NDArray[np.int64]:
    """`exp(-step * gap)` for each gap from the maximum, with 31 bits below the point."""
    real = min(step * 2**GAP_POINT, 2**31 - 1)
    if real <= 1:
        raise ModelError(f"beta times its input's scale is {step:.3g}, which is too small")
    multiplier, shift = factor_of(real / 4)  # which takes only numbers below 2**29
    shift += 2
    gaps = np.arange(256)
    counts = gaps <= (31 << GAP_POINT >> shift)
    exponents = high_product(-gaps * counts << shift, multiplier)
    quarter = 1 << (GAP_POINT - 2)
    near = (exponents & (quarter - 1)) - quarter
    powers = _exp_near_zero(near << (31 - GAP_POINT))
    for bit in range(7):
        factor = _fixed(math.exp(-(2**bit) / 4))
        is_set = (near - exponents) & (quarter << bit)
        powers = np.where(is_set, high_product(powers, factor), powers)
    result: NDArray[np.int64] = np.where(exponents, powers, 2**31 - 1) * counts
    return result


def _exp_near_zero(exponent: Any) -> Any:
    """Between -1/4 and 0, by Taylor's series around -1/8."""
    x = exponent + 2**28
    square = high_product(x, x)
    higher = shifted_right(high_product(square, square), 2) + high_product(square, x)
    tail = shifted_right(high_product(higher, _fixed(1 / 3)) + square, 1)
    centre = _fixed(math.exp(-1 / 8))
    return centre + high_product(centre, x + tail)


def _fixed(value: float) -> int:
    return round(value * 2**31)
