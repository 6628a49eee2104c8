"""Operators that work element by element."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hotloop.network.elementwise import add_elementwise
from hotloop.network.finishing import activated
from hotloop.network.rounding import ACTIVATIONS, clamped, factor_of, nearest, scaled
from hotloop.tflite.flatbuffer import ModelError
from hotloop.tflite.graph import Operator
from hotloop.tflite.values import Values, stored, zero_of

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
                number = np.int64(stored(fixed, fixed.data.item()))

                def table(every: Any) -> Any:
                    pair = (stored(varying, every), number)[::order]  # noqa: B023
                    return function(*pair, *options) - stored(result, 0)

                values.mapped(varying, result, table)
                return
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
    left = scaled(np.int64((np.int32(a) - zeros[0]) << bits), *factors[0])
    right = scaled(np.int64((np.int32(b) - zeros[1]) << bits), *factors[1])
    return clamped(scaled(left + sign * right, *factors[2]) + zeros[2], *limits)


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
