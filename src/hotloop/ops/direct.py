"""Convolution by its definition, where vectors lie along one group's outputs.

Arguments are trusted to fit, images are NHWC, and the output is not empty.
"""

from typing import Any, NamedTuple

import numpy as np

from hotloop import machine
from hotloop.hints import constant, in_tasks, is_dense, split_last
from hotloop.network.steps import each
from hotloop.ops.products import in_panels
from hotloop.ops.windows import Window, reach

VECTOR_BYTES, CORES = machine.current().vector_bytes, machine.current().cores
TASK_MULTIPLIES = 45_000  # of vectors; the scheduler shares out sums of twice as many


class Sums(NamedTuple):
    """How the sums start and end. That is all that sets int8 apart from floats."""

    table: Any  # [item, output]; the first item is where a sum starts
    border: Any  # a pixel of the padding, as the loops read it
    finish: Any  # takes a sum and its column of the table
    skips_border: Any  # whether its terms are all zero, which they are not to an infinite weight
    offset: int = 0  # the loops read each pixel plus this, in the dtype of `border`


def padded(
    x: Any,
    window: Window,
    corner: Any,
    out_shape: Any,
    sums: Sums,
    spare: Any = 0,
    tasks: Any = None,
) -> Any:
    """A contiguous image that holds every pixel read and `spare` more columns, with `x` starting
    at `corner`. Given `tasks`, so many threads share the copy, however small it is."""
    (top, left), (images, height, width, channels) = corner, x.shape
    rows = max((out_shape[1] - 1) * window.stride[0] + reach(window, 0), 0)
    columns = max((out_shape[2] - 1) * window.stride[1] + reach(window, 1), 0) + spare
    x, dtype = np.ascontiguousarray(x), sums.border.dtype
    if x.dtype == dtype and top == 0 and left == 0 and rows <= height and columns <= width:
        return x
    source = x.reshape(images, height, width * channels)
    result = np.empty((images, rows, columns * channels), dtype)

    def task(number: Any) -> None:
        low, high = _share(images, number, tasks) if images >= tasks else (0, images)
        first, stop = (0, rows) if images >= tasks else _share(rows, number, tasks)
        part = result[low:high, first:stop]
        _surround(source[low:high], part, top - first, left * channels, sums)

    if tasks is None:
        _surround(source, result, top, left * channels, sums)
    else:
        in_tasks(tasks, task)
    return result.reshape(images, rows, columns, channels)


def _share(count: Any, number: Any, parts: Any) -> Any:
    return count * number // parts, count * (number + 1) // parts


def _surround(source: Any, result: Any, top: Any, start: Any, sums: Sums) -> None:
    item = result.dtype.type
    for n in range(result.shape[0]):
        for y in range(result.shape[1]):
            for i in range(result.shape[2]):
                if 0 <= y - top < source.shape[1] and 0 <= i - start < source.shape[2]:
                    pixel = item(source[n, y - top, i - start])
                    result[n, y, i] = pixel + item(sums.offset) if sums.offset else pixel
                else:
                    result[n, y, i] = sums.border


def patches(x: Any, window: Window, corner: Any, out_shape: Any, sums: Sums) -> Any:
    """An image whose pixels each hold all that an output reads, in the order of its filter."""
    image = padded(x, window, corner, out_shape, sums)
    if window.size == window.stride == (1, 1):
        return image
    (y_stride, x_stride), (y_dilation, x_dilation) = window.stride, window.dilation
    reaches = reach(window, 0), reach(window, 1)
    spans = np.lib.stride_tricks.sliding_window_view(image, reaches, (1, 2))
    read = spans[:, ::y_stride, ::x_stride, :, ::y_dilation, ::x_dilation]
    return np.moveaxis(read, 3, -1).copy().reshape(*out_shape[:3], -1)


def by_group(a: Any, groups: Any) -> Any:
    return split_last(a, groups, a.shape[-1] // groups)


def runs_of(image: Any, groups: Any, length: Any) -> Any:
    """A view `[n, y, x, group, k]` of the `length` items that start at each group of each pixel of
    a contiguous image. The last ones would pass its end, and must not be read."""
    images, rows, columns, channels = image.shape
    runs = np.lib.stride_tricks.sliding_window_view(image.reshape(-1), length).T
    runs = split_last(runs, images, rows * columns * channels)
    runs = split_last(split_last(runs, rows, columns * channels), columns, channels)
    return np.moveaxis(split_last(runs, groups, max(channels // groups, 1))[..., 0], 0, -1)


def taps_in_a_run(window: Window, groups: Any) -> Any:
    """How many of a filter row's pixels lie end to end, so that one loop can sum them."""
    return window.size[1] if groups == 1 and window.dilation[1] == 1 else 1


def in_runs(w: Any, window: Window, groups: Any, items: int) -> Any:
    """The filters as `[group, dy, run, word, item, output]`. Zeros fill a run's last word."""
    (outputs, height, width, inputs), taps = w.shape, taps_in_a_run(window, groups)
    words = -(-taps * inputs // items)
    runs = np.ascontiguousarray(w).reshape(outputs, height, width // taps, taps * inputs)
    if items > 1 and runs.shape[3] % items:
        whole = np.zeros((*runs.shape[:3], words * items), w.dtype)
        whole[..., : runs.shape[3]] = runs
        runs = whole
    shape = groups, outputs // groups, height, width // taps, words, items
    return np.moveaxis(runs.reshape(shape), 1, -1)


def cut(a: Any) -> Any:
    """Views of the panels, and of the rest as one narrower panel: `[..., panel, output]`."""
    panels, rest = in_panels(a[..., None, :], a.dtype if a.dtype.kind == "f" else np.dtype("i4"))
    return panels[..., 0, :], rest


def convolve(x: Any, parts: Any, sums: Sums, out: Any, window: Window, corner: Any) -> None:
    """`parts` has all the filters, or those of the two parts from `cut`, with None for an empty
    one. Each is `[group, panel, dy, run, word, output, item]`."""
    groups, _, height, width, words, _, items = (parts[-1] if parts[0] is None else parts[0]).shape
    overrun = words * items - taps_in_a_run(window, groups) * (x.shape[3] // groups)
    # Threads that will share the sums pad their own rows: another core's are slow to come by.
    vectors = -(-out.shape[3] * sums.table.itemsize // constant(VECTOR_BYTES))
    multiplies = out.size // out.shape[3] * vectors * height * width * words
    tasks = min(max(multiplies // TASK_MULTIPLIES, 1), constant(CORES))
    image = padded(x, window, corner, out.shape, sums, overrun, tasks)
    if window.size == window.stride == (1, 1) and overrun == 0 and is_dense(out):
        pixels = out.shape[0] * out.shape[1] * out.shape[2]  # one long row fills the tiles best
        image = image.reshape(1, 1, pixels, image.shape[3])
        out = out.reshape(1, 1, pixels, out.shape[3])
    runs = runs_of(image, groups, words * items)
    skips_rows = sums.skips_border and window.size[0] > 1
    inside = (corner[0], corner[0] + x.shape[1]) if skips_rows else None
    table, target = by_group(sums.table, groups), by_group(out, groups)
    if len(parts) == 1:
        _sum(runs, parts[0], table[..., None, :], target[..., None, :], window, inside, sums.finish)
        return
    for n in (0, 1):
        if parts[n] is not None:
            _sum(runs, parts[n], cut(table)[n], cut(target)[n], window, inside, sums.finish)


def _sum(runs: Any, w: Any, table: Any, out: Any, window: Window, inside: Any, finish: Any) -> None:
    """Output channels are numbered by group `g`, panel `p` and `j`."""
    (y_stride, x_stride), (y_dilation, x_dilation) = window.stride, window.dilation
    wide, items = table.dtype.type, w.shape[6]
    for g in range(out.shape[3]):
        for p in range(out.shape[4]):
            for n in range(out.shape[0]):
                for y in range(out.shape[1]):
                    for x in range(out.shape[2]):
                        for j in range(out.shape[5]):
                            total = table[0, g, p, j]
                            for dy in range(w.shape[2]):
                                row = y * y_stride + dy * y_dilation
                                if inside is None or inside[0] <= row < inside[1]:
                                    for dx in range(w.shape[3]):
                                        column = x * x_stride + dx * x_dilation
                                        for k in range(w.shape[4]):
                                            for item in each(items):
                                                pixel = wide(
                                                    runs[n, row, column, g, k * items + item]
                                                )
                                                total += pixel * wide(w[g, p, dy, dx, k, j, item])
                            out[n, y, x, g, p, j] = finish(total, table[:, g, p, j])
