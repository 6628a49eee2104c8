"""Convolution by its definition. Arguments are trusted to fit, and images are NHWC."""

from typing import Any

import numpy as np

from hotloop.hints import is_dense, split_last
from hotloop.ops.windows import Window, reach


def padded(x: Any, window: Window, corner: Any, out_shape: Any) -> Any:
    """A contiguous image that holds every pixel read, with `x` starting at `corner`."""
    (top, left), (images, height, width, channels) = corner, x.shape
    rows = max((out_shape[1] - 1) * window.stride[0] + reach(window, 0), 0)
    columns = max((out_shape[2] - 1) * window.stride[1] + reach(window, 1), 0)
    x = np.ascontiguousarray(x)
    if top == 0 and left == 0 and rows <= height and columns <= width:
        return x
    source = x.reshape(images, height, width * channels)
    result = np.empty((images, rows, columns * channels), x.dtype)
    start, zero = left * channels, x.dtype.type(0)
    for n in range(images):
        for y in range(rows):
            for i in range(result.shape[2]):
                is_inside = 0 <= y - top < height and 0 <= i - start < source.shape[2]
                result[n, y, i] = source[n, y - top, i - start] if is_inside else zero
    return result.reshape(images, rows, columns, channels)


def grouped(x: Any, out: Any, window: Window, corner: Any, groups: Any) -> Any:
    """The padded image and the output, as `[n, y, x, group, channel]`."""
    image = padded(x, window, corner, out.shape)
    if window.size == (1, 1) and window.stride == (1, 1) and is_dense(out):
        pixels = out.shape[0] * out.shape[1] * out.shape[2]  # one long row fills the tiles best
        image = image.reshape(1, 1, pixels, image.shape[3])
        out = out.reshape(1, 1, pixels, out.shape[3])
    return by_group(image, groups), by_group(out, groups)


def by_group(a: Any, groups: Any) -> Any:
    return split_last(a, groups, a.shape[-1] // groups)


def is_depthwise(w_shape: Any, groups: Any) -> Any:
    return w_shape[3] == 1 and groups > 1


def depthwise_view(w: Any) -> Any:
    return np.moveaxis(w[..., 0], 0, -1)


def dense_view(w: Any, groups: Any) -> Any:
    """The filters as `dense` takes them, in one panel."""
    return np.moveaxis(by_group(np.moveaxis(w, 0, -1), groups), -2, 0)[:, None]


def dense(image: Any, w: Any, bias: Any, out: Any, window: Window, activation: Any) -> None:
    """Output channels are numbered by group `g`, panel `p` and `j`:

    image[n, y, x, g, c], w[g, p, dy, dx, c, j], bias[g, p, j], out[n, y, x, g, p, j]
    """
    (y_stride, x_stride), (y_dilation, x_dilation) = window.stride, window.dilation
    for g in range(out.shape[3]):
        for p in range(out.shape[4]):
            for n in range(out.shape[0]):
                for y in range(out.shape[1]):
                    for x in range(out.shape[2]):
                        for j in range(out.shape[5]):
                            total = bias[g, p, j]
                            for dy in range(w.shape[2]):
                                for dx in range(w.shape[3]):
                                    for c in range(w.shape[4]):
                                        row = y * y_stride + dy * y_dilation
                                        column = x * x_stride + dx * x_dilation
                                        total += image[n, row, column, g, c] * w[g, p, dy, dx, c, j]
                            out[n, y, x, g, p, j] = activation(total)


def depthwise(
    x: Any, w: Any, bias: Any, out: Any, window: Window, corner: Any, activation: Any
) -> None:
    """One input channel for each output channel, and `w[dy, dx, c]`."""
    (y_stride, x_stride), (y_dilation, x_dilation) = window.stride, window.dilation
    repeats = out.shape[3] // x.shape[3]
    image, (top, left) = np.ascontiguousarray(x), corner
    if repeats != 1:
        image = np.repeat(x, repeats, 3)
    if not np.isfinite(w).all():  # only then is a zero's term different from no term
        image, top, left = padded(image, window, corner, out.shape), 0, 0
    for n in range(out.shape[0]):
        for y in range(out.shape[1]):
            for i in range(out.shape[2]):
                for c in range(out.shape[3]):
                    total = bias[c]
                    for dy in range(w.shape[0]):
                        for dx in range(w.shape[1]):
                            row = y * y_stride + dy * y_dilation - top
                            column = i * x_stride + dx * x_dilation - left
                            if 0 <= row < image.shape[1] and 0 <= column < image.shape[2]:
                                total += image[n, row, column, c] * w[dy, dx, c]
                    out[n, y, i, c] = activation(total)
