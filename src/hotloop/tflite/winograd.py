"""Float 3 by 3 layers by Winograd's method, for images that are a whole number of tiles."""

from typing import Any

import numpy as np

from hotloop.network.builder import Builder
from hotloop.network.convolution import Convolution, are_small, convolution_call, in_bands
from hotloop.network.finishing import activated
from hotloop.network.rounding import ACTIVATIONS
from hotloop.network.steps import Slot, each
from hotloop.network.target import target
from hotloop.ops import choosing
from hotloop.ops.filters import MOST_INPUTS
from hotloop.ops.winograd import gather, spread, transformed_filters


def tile_side(layer: Convolution, out: Slot, other_bytes: int) -> int:
    """The side that is predicted to be quickest; 1 is the direct method."""
    w, host = layer.filters, target()
    is_plain = w.shape[1:3] == (3, 3) and {*layer.stride, *layer.dilation, layer.groups} == {1}
    if layer.quantised or not is_plain or not np.isfinite(w).all():
        return 1
    sides = [n for n in (2, 4) if out.shape[1] % n == out.shape[2] % n == 0]
    prices = [choosing.price_of(w, n, host, other_bytes) for n in (1, *sides)]
    accurate = (p for p in prices if p.side == 1 or w.shape[3] <= MOST_INPUTS[p.side])
    return min(accurate, key=lambda price: choosing.cycles(price, out.shape)).side


def add_winograd(builder: Builder, layer: Convolution, image: Slot, out: Slot, side: int) -> None:
    with np.errstate(over="ignore"):
        filters = transformed_filters(layer.filters, side).astype(np.float32)
    bands = builder.band_count(out, side) if are_small(filters.nbytes) else 1
    image, out = in_bands(layer, image, out, bands)

    def private(*shape: int) -> Slot:
        """An array of its own for each band."""
        whole = builder.array((bands * out.shape[0], *shape), "float32")
        return whole._replace(shape=(out.shape[0], *shape), pitch=whole.strides[0] * (bands > 1))

    tiles = out.shape[1] // side, out.shape[2] // side, side + 2, side + 2
    values, products = (private(*tiles, n) for n in filters.shape[1:])
    probes = private(*tiles[:2], out.shape[3])
    constants = builder.constant(filters), builder.constant(layer.bias)
    limits, outputs = ACTIVATIONS[layer.activation], tuple(range(side))
    direct = convolution_call(builder, layer, image, out)
    rows = image.reshaped((image.shape[2] * image.shape[3],), kept_axes=2)
    arrays = rows, private(tiles[0], side + 2, rows.shape[2]), values, products, probes
    builder.add(convolve, *arrays, *constants, out, outputs, limits, *direct, bands=bands)


def convolve(
    image: Any,
    lines: Any,
    values: Any,
    products: Any,
    probes: Any,
    filters: Any,
    bias: Any,
    out: Any,
    outputs: tuple[int, ...],
    limits: Any,
    direct: Any,
    *direct_arguments: Any,
) -> None:
    """`values` and `products` are `[image, tile row, tile column, point down, point across, c]`."""
    _spread_tiles(image, lines, values, _pixels(outputs))
    _multiply(_by_tile(values), filters, _by_tile(products))
    _gather_tiles(products, bias, out, probes, outputs, limits)
    if not np.isfinite(probes.ravel().sum()):
        direct(*direct_arguments)  # a number that is not finite has spoilt its whole tile


def _by_tile(a: Any) -> Any:
    return a.reshape(-1, a.shape[3] * a.shape[4], a.shape[5])


def _spread_tiles(image: Any, lines: Any, values: Any, pixels: tuple[int, ...]) -> None:
    """Down first, since neighbouring tiles share those columns."""
    side, channels = len(pixels) - 2, values.shape[5]
    for n in each(values.shape[0]):
        for y in each(values.shape[1]):
            for c in range(lines.shape[3]):
                column = spread([image[n, y * side + i, c] for i in pixels])
                for i in pixels:
                    lines[n, y, i, c] = column[i]
    for n in each(values.shape[0]):
        for y in each(values.shape[1]):
            for i in range(len(pixels)):
                for x in each(values.shape[2]):
                    for c in range(channels):
                        row = spread(
                            [lines[n, y, i, (x * side + j) * channels + c] for j in pixels]
                        )
                        for j in pixels:
                            values[n, y, x, i, j, c] = row[j]


def _multiply(values: Any, filters: Any, products: Any) -> None:
    for point in range(filters.shape[0]):
        for tile in range(values.shape[0]):
            for c in range(filters.shape[2]):
                total = np.float32(0)
                for k in range(filters.shape[1]):
                    total += values[tile, point, k] * filters[point, k, c]
                products[tile, point, c] = total


def _gather_tiles(
    products: Any, bias: Any, out: Any, probes: Any, outputs: Any, limits: Any
) -> None:
    """Each of `probes` depends on all the products of its tile."""
    side, pixels = len(outputs), _pixels(outputs)
    for n in each(products.shape[0]):
        for y in each(products.shape[1]):
            for x in each(products.shape[2]):
                for c in range(products.shape[5]):
                    rows = [gather([products[n, y, x, i, j, c] for j in pixels]) for i in pixels]
                    columns = [gather([row[j] for row in rows]) for j in outputs]
                    left, right = columns[0], columns[-1]
                    probes[n, y, x, c] = left[0] + left[-1] + right[0] + right[-1]
                    for i in outputs:
                        for j in outputs:
                            result = activated(columns[j][i] + bias[c], c, None, *limits)
                            out[n, y * side + i, x * side + j, c] = result


def _pixels(outputs: tuple[int, ...]) -> tuple[int, ...]:
    return (*outputs, len(outputs), len(outputs) + 1)
