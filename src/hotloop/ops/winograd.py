"""3 by 3 convolution with fewer multiplies (Lavin and Gray, "Fast algorithms for convolutional
neural networks").

A line of `m` outputs needs `m + 2` pixels. `spread` turns those into values at `m + 2` points,
where the convolution is one multiply each, and `gather` turns the products into the outputs. Done
both down and across, that makes the convolution one matrix product for each pair of points.
"""

from typing import Any, NamedTuple

import numpy as np

from hotloop.hints import constant, in_tasks, usually
from hotloop.ops.products import Packed, multiply, replace

# Points closer together than the textbook's 1 and 2 make a quarter of its error.
NEAR, FAR = 0.625, 1.5
# For lines of each length. There is always one more, at infinity.
POINTS = {2: (0, 1, -1), 4: (0, NEAR, -NEAR, FAR, -FAR)}
TASK_MULTIPLIES = 1 << 20  # the fewest that repay another thread


class Transformed(NamedTuple):
    """Filters for square tiles of outputs."""

    side: int
    filters: Packed  # [point, input, output]
    tiles_at_once: int
    cores: int  # not the threads, so that their number changes no result


def transformed_filters(w: Any, side: int) -> Any:
    """In float64, as `[point, input, output]`. This is ordinary Python."""
    both = np.kron(filter_transform(side), filter_transform(side))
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
    """Returns False if it met a number that is not finite, which spoils its whole tile.

    A task takes some tiles from start to finish. If that makes too few tasks, each takes only some
    of the output channels, and spreads the tiles for itself.
    """
    (images, height, width, _), side = out.shape, constant(plan.side)
    panels, rest = plan.filters
    rows, columns = -(-height // side), -(-width // side)
    image_parts, images_each = _parts(images, plan.tiles_at_once // max(rows * columns, 1))
    row_parts, rows_each = _parts(rows, plan.tiles_at_once // max(columns, 1))
    wanted = -(-plan.cores // max(image_parts * row_parts, 1))
    affordable = images_each * rows_each * columns * panels.size // TASK_MULTIPLIES
    channel_parts = max(min(wanted, affordable, panels.shape[1]), 1)
    is_finite = np.empty(image_parts * row_parts * channel_parts, np.bool_)

    def task(number: Any) -> None:
        place, channel_part = divmod(number, channel_parts)
        image_part, row_part = divmod(place, row_parts)
        chosen = slice(image_part * images_each, (image_part + 1) * images_each)
        top = row_part * rows_each * side
        first = channel_part * panels.shape[1] // channel_parts
        stop = (channel_part + 1) * panels.shape[1] // channel_parts
        rest_width = rest.shape[2] if channel_part == channel_parts - 1 else 0
        channels = slice(first * panels.shape[3], stop * panels.shape[3] + rest_width)
        target = out[chosen, top : top + rows_each * side, :, channels]

        tiles = len(target), -(-target.shape[1] // side), columns
        values = _spread_tiles(x[chosen], side, tiles, corner[0] - top, corner[1])
        products = np.empty((*values.shape[:-1], target.shape[3]), out.dtype)
        filters = Packed(panels[:, first:stop], rest[..., :rest_width])
        multiply(_as_matrices(values), filters, _as_matrices(products), replace)
        is_finite[number] = _gather_tiles(products, side, bias[channels], target, activation)

    in_tasks(len(is_finite), task)
    return usually(is_finite.all())


def _parts(count: Any, most: Any) -> Any:
    """The fewest even parts of at most `most`, or of one, and their size."""
    parts = -(-count // max(most, 1))
    return parts, -(-count // max(parts, 1))


def _as_matrices(a: Any) -> Any:
    down, across, images, rows, columns, channels = a.shape
    return a.reshape(down * across, images * rows * columns, channels)


def _spread_tiles(x: Any, side: int, tiles: Any, top: Any, left: Any) -> Any:
    """As `[point down, point across, image, tile row, tile column, channel]`."""
    (images, rows, columns), (_, height, width, channels) = tiles, x.shape
    points, zero = tuple(range(side + 2)), x.dtype.type(0)  # a loop over a tuple unrolls
    values = np.empty((len(points), len(points), images, rows, columns, channels), x.dtype)
    lines = np.empty((len(points), images, rows, columns * side + 2, channels), x.dtype)
    for n in range(images):
        for row in range(rows):
            for i in range(columns * side + 2):
                for c in range(channels):
                    y, is_inside = row * side - top, 0 <= i - left < width
                    pixels = [
                        x[n, y + k, i - left, c] if is_inside and 0 <= y + k < height else zero
                        for k in points
                    ]
                    spread_down = spread(pixels)
                    for k in points:
                        lines[k, n, row, i, c] = spread_down[k]
    for n in range(images):
        for row in range(rows):
            for down in range(len(points)):
                for column in range(columns):
                    for c in range(channels):
                        line = spread([lines[down, n, row, column * side + k, c] for k in points])
                        for k in points:
                            values[down, k, n, row, column, c] = line[k]
    return values


def _gather_tiles(products: Any, side: int, bias: Any, out: Any, activation: Any) -> Any:
    """Says whether all the products were finite."""
    images, rows, columns, channels = products.shape[2:]
    offsets, points = tuple(range(side)), tuple(range(side + 2))
    lines = np.empty((len(points), images, rows, columns * side, channels), out.dtype)
    for n in range(images):
        for row in range(rows):
            for down in range(len(points)):
                for column in range(columns):
                    for c in range(channels):
                        line = gather([products[down, k, n, row, column, c] for k in points])
                        for k in offsets:
                            lines[down, n, row, column * side + k, c] = line[k]
    bits = np.int32 if out.itemsize == 4 else np.int64
    nan_bits = bits(0)
    for n in range(images):
        for row in range(rows):
            for i in range(out.shape[2]):
                for c in range(channels):
                    sums = gather([lines[k, n, row, i, c] for k in points])
                    ends = sums[0] + sums[-1]  # they depend on every point
                    nan_bits |= (ends - ends).view(bits)
                    for k in offsets:
                        if row * side + k < out.shape[1]:
                            out[n, row * side + k, i, c] = activation(sums[k] + bias[c])
    return nan_bits == 0
