"""Operators that combine many elements into one: convolutions, products, pools and means."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from hotloop.network.builder import Border
from hotloop.network.convolution import Convolution, Pair, Quantised, add_convolution
from hotloop.network.finishing import activated
from hotloop.network.rounding import ACTIVATIONS, clamped, factor_of, scaled
from hotloop.network.steps import each, for_each
from hotloop.ops.windows import same_padding
from hotloop.tflite.flatbuffer import ModelError
from hotloop.tflite.graph import Operator, Tensor
from hotloop.tflite.values import Values, stored, zero_of
from hotloop.tflite.winograd import add_winograd, tile_side

SAME, VALID = 0, 1
WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
MAX_SUMMED_BYTES = 2**23  # so that their sum fits in an int32


class Window(NamedTuple):
    taps: Pair
    stride: Pair
    dilation: Pair
    outputs: Pair
    border: Border


def window_of(op: Operator) -> Window:
    """For a convolution or a pool."""

    def pair(field: int, default: int = 0) -> Pair:
        width, height = (op.options.scalar(field + n, "i", default) for n in (0, 1))
        return height, width

    image, padding = op.input(0).expect("float32", "int8", rank=4), op.options.scalar(0, "b")
    stride, dilation, fill = pair(1), (1, 1), stored(image, 0)
    if op.name.endswith("CONV_2D"):
        _, height, width, _ = op.input(1).expect(image.dtype, rank=4).shape
        taps, fill = (height, width), zero_of(image)
        dilation = pair(4 if op.name == "CONV_2D" else 5, 1)
    else:
        taps = pair(3)
    if op.name == "MAX_POOL_2D":
        fill = stored(image, -128) if image.dtype == "int8" else float(np.finfo(np.float32).min)
    if padding not in (SAME, VALID) or not all(0 < n < 2**15 for n in taps + stride + dilation):
        raise ModelError(
            f"it has padding {padding}, size {taps}, stride {stride}, dilation {dilation}"
        )
    outputs, widths = [], []
    for length, count, step, gap in zip(image.shape[1:3], taps, stride, dilation, strict=True):
        span = (count - 1) * gap + 1
        valid = (length - span) // step + 1, (0, 0)
        axis = same_padding(length, span, step) if padding == SAME else valid
        outputs.append(axis[0])
        widths.append(axis[1])
    border = Border(((0, 0), *widths, (0, 0)), fill)
    return Window(taps, stride, dilation, (outputs[0], outputs[1]), border)


def terms_of(op: Operator) -> int:
    """How many elements of its input go into each of any operator's outputs."""
    if op.name in WEIGHTED:
        shape = op.input(1).shape
        return prod(shape[:-1] if op.name == "DEPTHWISE_CONV_2D" else shape[1:])
    if op.name == "MEAN":
        return prod(op.input(0).shape) // max(prod(op.output.shape), 1)
    return prod(window_of(op).taps) if op.name.endswith("POOL_2D") else 1


def convolution(op: Operator, values: Values) -> None:
    image, window = op.input(0), window_of(op)
    filters, channels = op.input(1).constant(image.dtype), image.shape[3]
    is_depthwise = op.name == "DEPTHWISE_CONV_2D"
    filters = filters.transpose(3, 1, 2, 0) if is_depthwise else filters
    groups, left_over = divmod(channels, filters.shape[3])
    if left_over or len(filters) % groups or (is_depthwise and groups != channels):
        raise ModelError(
            f"filters of shape {op.input(1).shape} do not fit an input of {image.shape}"
        )
    op.gives((image.shape[0], *window.outputs, len(filters)))
    layer = _layer(op, filters, 3 * is_depthwise, op.activation(3 + is_depthwise))
    layer = layer._replace(stride=window.stride, dilation=window.dilation, groups=groups)
    source, out = values.padded(image, window.border), values.new(op.output)
    if (side := tile_side(layer, out, values.file_bytes)) > 1:
        add_winograd(values.builder, layer, source, out, side)
    else:
        add_convolution(values.builder, layer, source, out)


def fully_connected(op: Operator, values: Values) -> None:
    source = op.input(0).expect("float32", "int8")
    weights = op.input(1).expect(source.dtype, rank=2).constant(source.dtype)
    if op.options.scalar(1, "b"):
        raise ModelError("shuffled weights are not supported")
    (outputs, inputs), keeps_axes = weights.shape, op.options.scalar(2, "B")
    rows, left_over = divmod(prod(source.shape), inputs)
    if left_over or (keeps_axes and source.shape[-1:] != (inputs,)):
        raise ModelError(f"weights of shape {weights.shape} do not fit an input of {source.shape}")
    op.gives((*source.shape[:-1], outputs) if keeps_axes else (rows, outputs))
    layer = _layer(op, weights[:, None, None], 0, op.activation(0))
    if layer.quantised:
        layer = layer._replace(quantised=layer.quantised._replace(rounds_once=True))
    image = values.slot(source, 0).reshaped((1, 1, rows, inputs))
    out = values.new(op.output, is_dense=True).reshaped((1, 1, rows, outputs))
    add_convolution(values.builder, layer, image, out)


def _layer(op: Operator, filters: Any, scaled_axis: int, activation: str | None) -> Convolution:
    source, given = op.input(0), op.optional(2)
    op.output.expect(source.dtype)
    bias_dtype = "int32" if source.dtype == "int8" else "float32"
    bias = given.constant(bias_dtype).ravel() if given else np.zeros(len(filters), bias_dtype)
    if len(bias) != len(filters):
        raise ModelError(f"it has {len(bias)} biases for {len(filters)} outputs")
    layer = Convolution(filters, bias, activation=activation)
    if source.dtype == "float32":
        return layer
    scales = _filter_scales(op.input(1), scaled_axis)
    return layer._replace(quantised=Quantised(source.quantisation, scales, op.output.quantisation))


def _filter_scales(filters: Tensor, axis: int) -> Any:
    count = len(filters.scales)
    if count != 1 and (count != filters.shape[axis] or filters.scaled_axis != axis):
        raise ModelError(
            f"{filters.label} has {count} scales along axis {filters.scaled_axis}; expected one, "
            f"or {filters.shape[axis]} along axis {axis}"
        )
    if filters.zero_points.any():
        raise ModelError(f"{filters.label} has a zero point other than 0, which is not supported")
    if not np.all((filters.scales >= 0) & (filters.scales < np.inf)):
        raise ModelError(f"{filters.label} has a scale that is negative or not finite")
    return filters.scales


def pool(op: Operator, values: Values) -> None:
    image, window, activation = op.input(0), window_of(op), op.activation(5)
    op.output.expect(image.dtype)
    op.gives((image.shape[0], *window.outputs, image.shape[3]))
    is_float = image.dtype == "float32"
    limits: Any = ACTIVATIONS[activation]
    if not is_float:
        _check_sum(prod(window.taps))
        limits = tuple(stored(image, n) for n in op.output.quantisation.limits(activation))
    arrays = values.padded(image, window.border), values.new(op.output)
    geometry = window.taps, window.stride, limits
    if op.name == "MAX_POOL_2D":
        values.builder.add(max_pool, *arrays, *geometry, window.border.fill)
        return
    counts = []  # of the taps that are not in the border, along each axis
    for axis in (0, 1):
        starts = np.arange(window.outputs[axis]) * window.stride[axis]
        starts -= window.border.widths[axis + 1][0]
        counts.append(
            np.minimum(starts + window.taps[axis], image.shape[axis + 1]) - np.maximum(starts, 0)
        )
    tables = (values.builder.constant(n.astype("float32" if is_float else "int32")) for n in counts)
    values.builder.add(average_pool, *arrays, *geometry, *tables, stored(image, 0))


def max_pool(image: Any, out: Any, taps: Pair, stride: Pair, limits: Any, lowest: float) -> None:
    def compute(index: Any) -> None:
        n, y, x, c = index
        most = out.dtype.type(max(lowest, limits[0]))
        for ky in each(taps[0]):
            for kx in each(taps[1]):
                most = max(most, image[n, y * stride[0] + ky, x * stride[1] + kx, c])
        out[n, y, x, c] = min(most, out.dtype.type(limits[1]))

    for_each(out.shape, compute)


def average_pool(
    image: Any,
    out: Any,
    taps: Pair,
    stride: Pair,
    limits: Any,
    rows: Any,
    columns: Any,
    offset: int,
) -> None:
    """`rows` and `columns` count the taps that are inside the image."""

    def compute(index: Any) -> None:
        n, y, x, c = index
        total = rows.dtype.type(-offset * taps[0] * taps[1])
        for ky in each(taps[0]):
            for kx in each(taps[1]):
                total += rows.dtype.type(image[n, y * stride[0] + ky, x * stride[1] + kx, c])
        count = rows[y] * columns[x]
        if out.dtype.kind == "f":
            out[n, y, x, c] = activated(total / count, c, None, *limits)
        else:  # a float64 quotient is exact enough to truncate, and can be a vector
            rounded = total + (count >> 1) if total > 0 else total - (count >> 1)
            out[n, y, x, c] = out.dtype.type(clamped(np.int32(rounded / count) + offset, *limits))

    for_each(out.shape, compute)


def mean(op: Operator, values: Values) -> None:
    source = op.input(0).expect("float32", "int8")
    given, rank = op.input(1).constant("int32").ravel(), len(source.shape)
    if not np.all((given >= -rank) & (given < rank)):
        raise ModelError(f"its axes are out of range for shape {source.shape}")
    reduced = np.unique(given % max(rank, 1)).tolist()
    kept = [axis for axis in range(rank) if axis not in reduced]
    ones = tuple(1 if axis in reduced else n for axis, n in enumerate(source.shape))
    keeps_axes = op.options.scalar(0, "B")
    op.gives(ones if keeps_axes else tuple(source.shape[axis] for axis in kept))
    op.output.expect(source.dtype)
    terms, out = values.slot(source).permuted(kept + reduced), values.new(op.output)
    arrays = terms, out.permuted(kept) if keeps_axes else out
    count = prod(source.shape[axis] for axis in reduced)
    if source.dtype == "float32":
        values.builder.add(sum_last_axes, *arrays, np.float32, _divided, count)
        return
    _check_sum(count)
    multiplier, shift = factor_of(source.quantisation.scale / op.output.quantisation.scale)
    spare_bits = min(count.bit_length() - 1, 31 + shift)
    factor = (multiplier << spare_bits) // count, shift - spare_bits
    zeros = zero_of(source) * count, zero_of(op.output), stored(source, -128)
    values.builder.add(sum_last_axes, *arrays, np.int32, _rescaled, factor, *zeros)


def sum_last_axes(terms: Any, out: Any, wide: Any, finish: Any, *options: Any) -> None:
    def compute(index: Any) -> None:
        out[index] = out.dtype.type(finish(_with_terms(wide(0), terms, index), *options))

    for_each(out.shape, compute)


def _with_terms(total: Any, terms: Any, index: Any) -> Any:
    if len(index) == terms.ndim:
        total += terms[index]
    else:
        for position in each(terms.shape[len(index)]):
            total = _with_terms(total, terms, (*index, position))
    return total


def _divided(total: Any, count: int) -> Any:
    return total / np.float32(count)


def _rescaled(total: Any, factor: Pair, zeros: int, zero: int, low: int) -> Any:
    return clamped(scaled(np.int64(total) - zeros, *factor) + zero, low, low + 255)


def _check_sum(count: int) -> None:
    if count > MAX_SUMMED_BYTES:
        raise ModelError(f"it sums {count:,} values, which could overflow")
