"""Operators that work element by element."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hotloop.network.elementwise import add_elementwise
from hotloop.network.finishing import activated
from hotloop.network.rounding import (
    ACTIVATIONS,
    clamped,
    factor_of,
    nearest,
    quick_form,
    scaled,
    scaled_quickly,
)
from hotloop.tflite.flatbuffer import ModelError
from hotloop.tflite.graph import Operator
from hotloop.tflite.values import Values, every_value, stored, zero_of

SUM_BITS = 20  # below the point, while the reference adds


def binary(op: Operator, values: Values) -> None:
    a = op.input(0).expect("float32", "int8")
    b, result = op.input(1).expect(a.dtype), op.output.expect(a.dtype)
    try:
        shape = np.broadcast_shapes(a.shape, b.shape)
    except ValueError:
        raise ModelError(f"shapes {a.shape} and {b.shape} do not broadcast") from None
    op.gives(shape)
    function: Callable[..., Any] = _of_floats
    options: tuple[Any, ...] = op.name, ACTIVATIONS[op.activation(0)]
    if a.dtype == "int8":
        function, options = _integer_form(op)
        for varying, fixed, order in ((a, b, 1), (b, a, -1)):
            if fixed.data is not None and fixed.data.size == 1 and varying.shape == shape:
                number = np.array([stored(fixed, fixed.data.item())])

                def table(every: Any) -> Any:
                    pair = (stored(varying, every), number)[::order]  # noqa: B023
                    return function(*pair, *options) - stored(result, 0)

                values.mapped(varying, result, table)
                return
        if function is _sum and (plane := _plane_through(op, options)):
            function, options = _along_plane, plane
    operands = [values.slot(a), values.slot(b)]
    add_elementwise(values.builder, values.new(result), function, operands, *options)


def _of_floats(a: Any, b: Any, name: str, limits: Any) -> Any:
    return activated(
        a + b if name == "ADD" else a - b if name == "SUB" else a * b, 0, None, *limits
    )


def _integer_form(op: Operator) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    tensors = op.input(0), op.input(1), op.output
    a, b, result = (tensor.quantisation.scale for tensor in tensors)
    zeros = tuple(map(zero_of, tensors))
    limits = tuple(stored(op.output, n) for n in op.output.quantisation.limits(op.activation(0)))
    if op.name == "MUL":
        with np.errstate(over="ignore"):
            real = np.float32(a) * np.float32(b) / np.float32(result)
        return _product, (zeros, factor_of(float(real)), limits)
    unit = 2 * max(a, b)
    factors = tuple(map(factor_of, (a / unit, b / unit, unit / (2**SUM_BITS * result))))
    if factors[2].shift > 0:
        raise ModelError(f"its output's scale, {result:.3g}, is too small beside its inputs'")
    return _sum, (zeros, factors, -1 if op.name == "SUB" else 1, SUM_BITS, limits)


def _product(a: Any, b: Any, zeros: Any, factor: Any, limits: Any) -> Any:
    product = (np.int32(a) - zeros[0]) * (np.int32(b) - zeros[1])
    return clamped(scaled(np.int64(product), *factor) + zeros[2], *limits)


def _sum(a: Any, b: Any, zeros: Any, factors: Any, sign: int, bits: int, limits: Any) -> Any:
    left = _scaled((np.int32(a) - zeros[0]) << bits, *factors[0])
    right = _scaled((np.int32(b) - zeros[1]) << bits, *factors[1])
    return clamped(_scaled(left + sign * right, *factors[2]) + zeros[2], *limits)


def _scaled(value: Any, multiplier: int, shift: int) -> Any:
    """For an int32 below 2**29, and a factor below one."""
    if shift == 0 and multiplier == 2**30:
        return (value + 1) >> 1
    if -28 <= shift < 0:
        return scaled_quickly(value, *quick_form(multiplier, shift), has_negatives=True)
    return np.int32(scaled(np.int64(value), multiplier, shift))


def _plane_through(op: Operator, options: tuple[Any, ...]) -> tuple[int, ...] | None:
    """Numbers for `_along_plane` that give all 65,536 results of `_sum`, if there are any."""
    zeros, *_, (low, high) = options
    every = stored(op.output, every_value("int8"))
    a, b = (axis.ravel() for axis in np.meshgrid(every, every))
    scales = np.array([op.input(n).quantisation.scale for n in (0, 1)])
    slopes = scales * (1, options[2]) / op.output.quantisation.scale
    bits = int(np.log2(2**31 / (256 * np.abs(slopes).sum() + 258)))
    if bits < 16:
        return None
    results = _sum(a, b, *options).astype(np.int64)
    a, b = a - zeros[0], b - zeros[1]
    ideal = slopes[0] * a + slopes[1] * b + 0.5
    near = np.flatnonzero(np.abs(ideal - np.rint(ideal)) < 2.0 ** (12 - bits))[:2000]
    tried = np.rint(slopes * 2**bits).astype(np.int64) + np.mgrid[-3:4, -3:4].reshape(2, -1).T
    gaps = (results[near] << bits) - tried @ np.array([a[near], b[near]])
    middle = (2 * zeros[2] + 1) << (bits - 1)
    least = gaps[:, results[near] > low].max(1, initial=middle - 1024)
    most = gaps[:, results[near] < high].min(1, initial=middle + 1024 - 2**bits) + 2**bits - 1
    best = (most - least).argmax()
    intercept = np.int32(least[best] - tried[best] @ zeros[:2])  # the sum may wrap on its way
    plane = *tried[best].tolist(), int(intercept), bits, low, high
    fits = np.array_equal(_along_plane(a + zeros[0], b + zeros[1], *plane), results)
    return plane if fits else None


def _along_plane(a: Any, b: Any, p: int, q: int, intercept: int, bits: int, *limits: int) -> Any:
    return clamped((np.int32(a) * p + np.int32(b) * q + intercept) >> bits, *limits)


def logistic(op: Operator, values: Values) -> None:
    source = _like_output(op, "float32", "int8")
    if source.expect(op.output.dtype).dtype == "float32":
        operand = values.slot(source)
        add_elementwise(values.builder, values.new(op.output), _logistic, [operand])
        return
    scale, zero_point = source.quantisation
    if op.output.quantisation != (1 / 256, -128):
        raise ModelError(f"its output has {op.output.quantisation}; expected 1/256 and -128")

    def table(every: Any) -> Any:
        with np.errstate(over="ignore"):
            reals = np.float32(scale) * (every - zero_point).astype(np.float32)
            powers = np.exp(-reals.astype(np.float64)).astype(np.float32)
        steps = nearest((256 * (1 / (1 + powers))).astype(np.float64))
        return np.minimum(steps, 255).astype(np.int64) - 128

    values.mapped(source, op.output, table)


def _logistic(value: Any) -> Any:
    return 1 / (1 + np.exp(-value))


def quantize(op: Operator, values: Values) -> None:
    source, result = _like_output(op, "float32", "int8", "uint8"), op.output.expect("int8", "uint8")
    (scale, zero_point), info = result.quantisation, np.iinfo(result.dtype)
    if source.dtype == "float32":
        options = scale, *(stored(result, n) for n in (zero_point, info.min, info.max))
        operand = values.slot(source)
        add_elementwise(values.builder, values.new(result), _quantised, [operand], *options)
        return
    before = source.quantisation
    factor = factor_of(before.scale / scale)

    def table(every: Any) -> Any:
        return clamped(scaled(every - before.zero_point, *factor) + zero_point, info.min, info.max)

    values.mapped(source, result, table)


def _quantised(value: Any, scale: float, zero: int, low: int, high: int) -> Any:
    steps = nearest(np.float64(value / np.float32(scale))) + zero
    return np.int32(min(max(np.float64(low), steps), np.float64(high)))  # NaN becomes `low`


def dequantize(op: Operator, values: Values) -> None:
    source = _like_output(op, "int8", "uint8")
    scale, zero_point = source.quantisation

    def table(every: Any) -> Any:
        with np.errstate(over="ignore"):
            return (scale * (every - zero_point)).astype(np.float32)

    values.mapped(source, op.output.expect("float32"), table)


def _like_output(op: Operator, *dtypes: str) -> Any:
    op.gives(op.input(0).shape)
    return op.input(0).expect(*dtypes)
