"""int8 convolution, with TensorFlow Lite's rounding. All of it can run in a kernel."""

from typing import Any, NamedTuple

import numpy as np

from hotloop.hints import constant, split_last
from hotloop.network.rounding import clamped, factors_of, nearest, scaled, storage
from hotloop.ops.windows import Window, check_outputs, reach

# Each is the dtype of the pixels that the loops read, what is added to them, the filters' dtype,
# and how many of those fill a word.
_PIXEL, _OFFSET, _FILTER, _ITEMS = storage()


class Quantisation(NamedTuple):
    """An int8 `q` stands for `scale * (q - zero_point)`. The filters' zero point is 0, and they
    have one scale, or one for each output. A bias has the scale of the products."""

    input_scale: float
    input_zero_point: int
    filter_scales: Any
    output_scale: float
    output_zero_point: int


class Filters(NamedTuple):
    shape: Any  # of the filters as they were given
    window: Window
    groups: int
    words: Any  # [group, dy, dx, word, output * item], or for depthwise filters [dy, dx, output]
    table: Any  # for each output: where its sum starts, its multiplier and its shift
    zero_points: Any  # of the input and the output
    limits: Any


def prepare(w: Any, bias: Any, window: Window, groups: Any, activation: Any, given: Any) -> Filters:
    if w.dtype != np.int8:
        raise TypeError(f"conv2d: w is {w.dtype}; expected int8, since `quantisation` is given")
    check_outputs(w.shape, bias, groups)
    if bias is not None and bias.dtype.type is not np.int32:
        raise TypeError(f"conv2d: bias is {bias.dtype}; expected int32 for int8 filters")
    input_scale, input_zero, filter_scales, output_scale, output_zero = _checked(given, w.shape[0])
    if activation is not None and activation not in ("relu", "relu6"):
        raise ValueError('conv2d: with int8, expected an activation of None, "relu" or "relu6"')
    table = np.empty((3, w.shape[0]), np.int32)
    zeros = (input_zero + constant(_OFFSET)) * w.sum((1, 2, 3), np.int64)
    table[0] = ((0 if bias is None else bias) - zeros).astype(np.int32)
    table[1], table[2] = factors_of(
        np.float64(input_scale) * filter_scales / np.float64(output_scale)
    )
    low, high = -128 if activation is None else output_zero, 127
    if activation == "relu6":
        high = int(min(nearest(np.float64(np.float32(6) / output_scale)) + output_zero, 127))
    words = _in_words(w, groups)
    return Filters(w.shape, window, groups, words, table, (input_zero, output_zero), (low, high))


def _checked(given: Any, outputs: Any) -> Any:
    """Scales are rounded to float32, as a model file has them."""
    if given is None or len(given) != 5:
        raise TypeError("conv2d: w is int8; expected a hotloop.Quantisation as `quantisation`")
    scales = np.asarray(given[2]).astype(np.float32).reshape(-1)
    if scales.size != 1 and scales.size != outputs:
        raise ValueError(f"conv2d: there are {scales.size} filter scales; expected 1 or {outputs}")
    input_scale, output_scale = np.float32(given[0]), np.float32(given[3])
    if not (0 < input_scale < np.inf and 0 < output_scale < np.inf and np.all(scales >= 0)):
        raise ValueError("conv2d: a scale is not a positive, finite number")
    input_zero, output_zero = int(given[1]), int(given[4])
    if not (-128 <= input_zero <= 127 and -128 <= output_zero <= 127):
        raise ValueError(
            f"conv2d: the zero points are {input_zero} and {output_zero}; expected int8"
        )
    return input_scale, input_zero, scales.astype(np.float64), output_scale, output_zero


def _in_words(w: Any, groups: Any) -> Any:
    """Depthwise filters have no use for words, and just put their outputs last."""
    (outputs, height, width, inputs), items = w.shape, constant(_ITEMS)
    if inputs == 1 and groups == outputs:
        return np.moveaxis(w, 0, -1).astype(_FILTER).copy().reshape(1, height, width, 1, outputs)
    count = -(-inputs // items)
    whole = np.zeros((outputs, height, width, count * items), _FILTER)
    whole[..., :inputs] = w
    words = whole.reshape(groups, outputs // groups, height, width, count, items)
    in_order = words.transpose(0, 2, 3, 4, 1, 5).copy()
    return in_order.reshape(groups, height, width, count, outputs // groups * items)


def convolve(x: Any, filters: Filters, corner: Any, out: Any) -> None:
    """`x` and `out` have been checked. They may overlap, since `x` is copied first."""
    (outputs, _, _, inputs), groups, items = filters.shape, filters.groups, constant(_ITEMS)
    if inputs == 1 and groups == outputs:
        image = _padded(x[..., None, :], filters, corner, out.shape, outputs)
        _depthwise(image, filters, out)
    else:
        pixels = x.reshape(*x.shape[:3], groups, inputs)
        image = _padded(pixels, filters, corner, out.shape, filters.words.shape[3] * items)
        words = filters.words.reshape(*filters.words.shape[:4], outputs // groups, items)
        _dense(image, words, filters, out)


def _padded(x: Any, filters: Filters, corner: Any, out_shape: Any, channels: Any) -> Any:
    """The padding is the zero point."""
    window, (top, left), (images, height, width, groups, _) = filters.window, corner, x.shape
    rows = max((out_shape[1] - 1) * window.stride[0] + reach(window, 0), top + height)
    columns = max((out_shape[2] - 1) * window.stride[1] + reach(window, 1), left + width)
    offset = constant(_OFFSET)
    image = np.empty((images, rows, columns, groups, channels), _PIXEL)
    image.reshape(-1)[:] = filters.zero_points[0] + offset
    inside = image[:, top : top + height, left : left + width, :, : x.shape[4]]
    inside[...] = (x.astype(np.int16) + offset).astype(_PIXEL)
    return image


def _dense(image: Any, words: Any, filters: Filters, out: Any) -> None:
    (y_stride, x_stride), (y_dilation, x_dilation) = filters.window.stride, filters.window.dilation
    channels = words.shape[4]
    tables = split_last(filters.table, words.shape[0], channels)
    target = split_last(out, words.shape[0], channels)
    for g in range(words.shape[0]):
        table = tables[:, g]
        for n in range(out.shape[0]):
            for y in range(out.shape[1]):
                for x in range(out.shape[2]):
                    for c in range(channels):
                        total = table[0, c]
                        for dy in range(words.shape[1]):
                            for dx in range(words.shape[2]):
                                for k in range(words.shape[3]):
                                    for item in range(words.shape[5]):
                                        row = y * y_stride + dy * y_dilation
                                        column = x * x_stride + dx * x_dilation
                                        pixel = image[n, row, column, g, k * words.shape[5] + item]
                                        weight = words[g, dy, dx, k, c, item]
                                        total += np.int32(pixel) * np.int32(weight)
                        target[n, y, x, g, c] = _rounded(total, table, c, filters)


def _depthwise(image: Any, filters: Filters, out: Any) -> None:
    (y_stride, x_stride), (y_dilation, x_dilation) = filters.window.stride, filters.window.dilation
    w = filters.words
    for n in range(out.shape[0]):
        for y in range(out.shape[1]):
            for x in range(out.shape[2]):
                for c in range(out.shape[3]):
                    total = filters.table[0, c]
                    for dy in range(w.shape[1]):
                        for dx in range(w.shape[2]):
                            row = y * y_stride + dy * y_dilation
                            column = x * x_stride + dx * x_dilation
                            pixel = np.int32(image[n, row, column, 0, c])
                            total += pixel * np.int32(w[0, dy, dx, 0, c])
                    out[n, y, x, c] = _rounded(total, filters.table, c, filters)


def _rounded(total: Any, table: Any, channel: Any, filters: Filters) -> Any:
    value = scaled(np.int64(total), np.int64(table[1, channel]), np.int64(table[2, channel]))
    return np.int8(clamped(value + filters.zero_points[1], *filters.limits))
