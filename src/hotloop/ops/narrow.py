"""Convolution by its definition, where a group's outputs cannot fill a vector, as when it is
depthwise. Vectors then lie across the groups.

Arguments are as for `direct`, but filters are `w[dy, dx, input, output, group]`.
"""

from typing import Any

import numpy as np

from hotloop.hints import constant, is_dense
from hotloop.ops.direct import VECTOR_BYTES, Sums, by_group, padded, runs_of
from hotloop.ops.windows import Window

LEAST_FILLED_SHARE = 0.8  # of the vectors along a pixel


def is_narrow(w: Any, groups: Any) -> Any:
    outputs, inputs, lanes = w.shape[0] // groups, w.shape[3], _lanes(w)
    is_depthwise = inputs == 1 and (outputs == 1 or groups > 1)
    return bool(is_depthwise or (w.dtype.kind == "f" and 2 * outputs <= lanes <= 2 * groups))


def laid_out(w: Any, groups: Any) -> Any:
    """With one input to a group, each output counts as a group."""
    groups = w.shape[0] if w.shape[3] == 1 else groups
    view = np.swapaxes(by_group(np.moveaxis(w, 0, -1), max(groups, 1)), -1, -2)
    result = np.empty(view.shape, np.int32 if w.dtype.kind == "i" else w.dtype)
    result[...] = view
    return result


def convolve(x: Any, w: Any, sums: Sums, out: Any, window: Window, corner: Any) -> None:
    if w.dtype.kind == "f" and w.shape[2] != 1:
        _across_groups(padded(x, window, corner, out.shape, sums), w, sums, out, window)
        return
    channels, lanes = w.shape[4], _lanes(w)
    image = np.ascontiguousarray(x)
    if channels != x.shape[3]:
        image = _repeated(x, channels // x.shape[3])
    is_sparse = channels < LEAST_FILLED_SHARE * lanes * -(-channels // lanes)
    if is_sparse and window.stride[1] == 1:
        _along_rows(padded(image, window, corner, out.shape, sums), w, sums, out, window)
    else:
        if not sums.skips_border:
            image, corner = padded(image, window, corner, out.shape, sums), (0, 0)
        _depthwise(image, w[:, :, 0, 0], sums, out, window, corner)


def _lanes(w: Any) -> Any:
    return constant(VECTOR_BYTES) // max(w.itemsize, 4)


def _repeated(x: Any, times: Any) -> Any:
    image = np.empty((*x.shape, times), x.dtype)
    image[...] = x[..., None]
    return image.reshape(*x.shape[:3], x.shape[3] * times)


def _term(pixel: Any, weight: Any, sums: Sums) -> Any:
    """Integer weights are stored wide, ready for use, and known to suit a 16-bit multiply."""
    if weight.dtype.kind == "f":
        return pixel * weight
    return (np.int32(pixel) - np.int32(sums.border)) * np.int32(np.int16(weight))


def _depthwise(image: Any, w: Any, sums: Sums, out: Any, window: Window, corner: Any) -> None:
    (y_stride, x_stride), (y_dilation, x_dilation) = window.stride, window.dilation
    top, left = corner
    for n in range(out.shape[0]):
        for y in range(out.shape[1]):
            for x in range(out.shape[2]):
                for c in range(w.shape[2]):
                    total = sums.table[0, c]
                    for dy in range(w.shape[0]):
                        for dx in range(w.shape[1]):
                            row = y * y_stride + dy * y_dilation - top
                            column = x * x_stride + dx * x_dilation - left
                            if 0 <= row < image.shape[1] and 0 <= column < image.shape[2]:
                                total += _term(image[n, row, column, c], w[dy, dx, c], sums)
                    out[n, y, x, c] = sums.finish(total, sums.table[:, c])


def _along_rows(image: Any, w: Any, sums: Sums, out: Any, window: Window) -> None:
    """Takes a row of outputs as one pixel with many channels, whose filters repeat."""
    (y_stride, _), (y_dilation, x_dilation) = window.stride, window.dilation
    images, height, width, channels = out.shape
    target = out if is_dense(out) else np.empty(out.shape, out.dtype)
    rows = target.reshape(images, height, width * channels)
    runs = runs_of(image, 1, rows.shape[2])[..., 0, :]
    filters, table = _tiled(w[:, :, 0, 0], width), _tiled(sums.table, width)
    for n in range(images):
        for y in range(height):
            for i in range(rows.shape[2]):
                total = table[0, i]
                for dy in range(w.shape[0]):
                    for dx in range(w.shape[1]):
                        pixel = runs[n, y * y_stride + dy * y_dilation, dx * x_dilation, i]
                        total += _term(pixel, filters[dy, dx, i], sums)
                rows[n, y, i] = sums.finish(total, table[:, i])
    if not is_dense(out):
        out[...] = target


def _tiled(a: Any, times: Any) -> Any:
    result = np.empty((*a.shape[:-1], times, a.shape[-1]), a.dtype)
    result[...] = a[..., None, :]
    return result.reshape(*a.shape[:-1], times * a.shape[-1])


def _across_groups(padded_image: Any, w: Any, sums: Sums, out: Any, window: Window) -> None:
    (y_stride, x_stride), (y_dilation, x_dilation) = window.stride, window.dilation
    groups = w.shape[4]
    image = np.swapaxes(by_group(padded_image, groups), -1, -2).copy()
    table = np.swapaxes(by_group(sums.table, groups), -1, -2).copy()
    result = np.empty((*out.shape[:3], w.shape[3], groups), out.dtype)
    for n in range(out.shape[0]):
        for y in range(out.shape[1]):
            for x in range(out.shape[2]):
                for j in range(w.shape[3]):
                    for g in range(groups):
                        total = table[0, j, g]
                        for dy in range(w.shape[0]):
                            for dx in range(w.shape[1]):
                                for c in range(w.shape[2]):
                                    row = y * y_stride + dy * y_dilation
                                    column = x * x_stride + dx * x_dilation
                                    total += image[n, row, column, c, g] * w[dy, dx, c, j, g]
                        result[n, y, x, j, g] = sums.finish(total, table[:, j, g])
    by_group(out, groups)[...] = np.swapaxes(result, -1, -2)
