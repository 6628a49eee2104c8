"""3 by 3 convolution with fewer multiplies (Lavin and Gray, "Fast algorithms for convolutional
neural networks").

A line of `m` outputs needs `m + 2` pixels. `spread` turns those into values at `m + 2` points,
where the convolution is one multiply each, and `gather` turns the products into the outputs. Done
both down and across, that makes the convolution one matrix product for each pair of points.
"""

from typing import Any, NamedTuple

import numpy as np

from hotloop.ops.products import Packed, multiply, replace

# Points closer together than the textbook's 1 and 2 make a quarter of its error.
NEAR, FAR = 0.625, 1.5
# For lines of each length. There is always one more, at infinity.
POINTS = {2: (0, 1, -1), 4: (0, NEAR, -NEAR, FAR, -FAR)}


class Transformed(NamedTuple):
    """Filters for tiles of `len(rows)` by `len(columns)` outputs, which are numbered."""

    rows: tuple[int, ...]
    columns: tuple[int, ...]
    filters: Packed  # [point, input, output]
    tiles_at_once: int


def transformed_filters(w: Any, rows: int, columns: int) -> Any:
    """In float64, as `[point, input, output]`. This is ordinary Python."""
    both = np.kron(filter_transform(rows), filter_transform(columns))
    taps = w.transpose(1, 2, 3, 0).reshape(9, -1)
    return (both @ taps).reshape(len(both), w.shape[3], w.shape[0])


def filter_transform(outputs: int) -> Any:
    points = POINTS[outputs]
    scales = [np.prod([p - other for other in points if other != p]) for p in points]
    return np.vstack([np.vander(points, 3, increasing=True) / np.c_[scales], (0, 0, 1)])


def spread(d: Any) -> Any:
    if len(d) == 4:
        return d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]
    near_even, near_odd = d[4] - FAR**2 * d[2], NEAR * (d[3] - FAR**2 * d[1])
    far_even, far_odd = d[4] - NEAR**2 * d[2], FAR * (d[3] - NEAR**2 * d[1])
    return (
        near_even - NEAR**2 * (d[2] - FAR**2 * d[0]),
        near_even + near_odd,
        near_even - near_odd,
        far_even + far_odd,
        far_even - far_odd,
        (d[5] - FAR**2 * d[3]) - NEAR * near_odd,
    )


def gather(m: Any) -> Any:
    near_even, near_odd = m[1] + m[2], m[1] - m[2]
    if len(m) == 4:
        return m[0] + near_even, near_odd + m[3]
    far_even, far_odd = m[3] + m[4], m[3] - m[4]
    return (
        m[0] + near_even + far_even,
        NEAR * near_odd + FAR * far_odd,
        NEAR**2 * near_even + FAR**2 * far_even,
        NEAR**3 * near_odd + FAR**3 * far_odd + m[5],
    )


def convolve(x: Any, plan: Transformed, bias: Any, out: Any, corner: Any, activation: Any) -> Any:
    """Returns False if it met a number that is not finite, which spoils its whole tile."""
    images, height, width, _ = out.shape
    tile_rows, tile_columns = -(-height // len(plan.rows)), -(-width // len(plan.columns))
    rows_at_once = _evened(tile_rows, plan.tiles_at_once // max(tile_columns, 1))
    images_at_once = _evened(images, plan.tiles_at_once // max(tile_rows * tile_columns, 1))
    for first_image in range(0, images, images_at_once):
        chosen = slice(first_image, first_image + images_at_once)
        for first_row in range(0, height, rows_at_once * len(plan.rows)):
            strip = out[chosen, first_row : first_row + rows_at_once * len(plan.rows)]
            tiles = (len(strip), -(-strip.shape[1] // len(plan.rows)), tile_columns)
            values = _spread_tiles(x[chosen], plan, tiles, corner[0] - first_row, corner[1])
            products = np.empty((*values.shape[:-1], out.shape[3]), out.dtype)
            multiply(_as_matrices(values), plan.filters, _as_matrices(products), replace)
            if not _gather_tiles(products, plan, bias, strip, activation):
                return False
    return True


def _evened(count: Any, most: Any) -> Any:
    """The size of the fewest equal parts of `count` that are at most `most`, or else 1."""
    parts = max(-(-count // max(most, 1)), 1)
    return max(-(-count // parts), 1)


def _as_matrices(a: Any) -> Any:
    down, across, images, rows, columns, channels = a.shape
    return a.reshape(down * across, images * rows * columns, channels)


def _pixels(outputs: Any) -> Any:
    return (*outputs, len(outputs), len(outputs) + 1)


def _spread_tiles(x: Any, plan: Transformed, tiles: Any, top: Any, left: Any) -> Any:
    """As `[point down, point across, image, tile row, tile column, channel]`."""
    (images, rows, columns), (_, height, width, channels) = tiles, x.shape
    down, across, zero = _pixels(plan.rows), _pixels(plan.columns), x.dtype.type(0)
    length = columns * len(plan.columns) + 2
    values = np.empty((len(down), len(across), images, rows, columns, channels), x.dtype)
    lines = np.empty((len(down), images, rows, length, channels), x.dtype)
    for n in range(images):
        for row in range(rows):
            for i in range(length):
                for c in range(channels):
                    y = row * len(plan.rows) - top
                    is_inside = 0 <= i - left < width
                    pixels = [
                        x[n, y + k, i - left, c] if is_inside and 0 <= y + k < height else zero
                        for k in down
                    ]
                    spread_down = spread(pixels)
                    for k in down:
                        lines[k, n, row, i, c] = spread_down[k]
    for n in range(images):
        for row in range(rows):
            for point in range(len(down)):
                for column in range(columns):
                    for c in range(channels):
                        first = column * len(plan.columns)
                        spread_across = spread([lines[point, n, row, first + k, c] for k in across])
                        for k in across:
                            values[point, k, n, row, column, c] = spread_across[k]
    return values


def _gather_tiles(products: Any, plan: Transformed, bias: Any, out: Any, activation: Any) -> Any:
    """Says whether all the products were finite."""
    images, rows, columns, channels = products.shape[2:]
    down, across = _pixels(plan.rows), _pixels(plan.columns)
    lines = np.empty((len(down), images, rows, columns * len(plan.columns), channels), out.dtype)
    for n in range(images):
        for row in range(rows):
            for point in range(len(down)):
                for column in range(columns):
                    for c in range(channels):
                        line = gather([products[point, k, n, row, column, c] for k in across])
                        for k in plan.columns:
                            lines[point, n, row, column * len(plan.columns) + k, c] = line[k]
    bits = np.int32 if out.itemsize == 4 else np.int64
    nan_bits = bits(0)
    for n in range(images):
        for row in range(rows):
            for i in range(out.shape[2]):
                for c in range(channels):
                    sums = gather([lines[k, n, row, i, c] for k in down])
                    ends = sums[0] + sums[-1]  # they depend on every point
                    nan_bits |= (ends - ends).view(bits)
                    for k in plan.rows:
                        if row * len(plan.rows) + k < out.shape[1]:
                            out[n, row * len(plan.rows) + k, i, c] = activation(sums[k] + bias[c])
    return nan_bits == 0
