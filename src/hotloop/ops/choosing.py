"""Predicts whether a 3 by 3 layer is faster by its definition or by Winograd's method.

What depends on the filters and the machine is worked out once. The rest is a few operations on the
image's size, which the kernel does at each call.
"""

from typing import Any, NamedTuple

from hotloop.machine import Machine

# For each vector at each point of a tile, on its way into the products or out of them.
TRANSFORM_CYCLES = 6
TRANSFORM_START_CYCLES = 1500
UNHIDDEN_SHARE = 0.2  # of the lesser of arithmetic and waiting for filters
MULTIPLYING_PER_FETCHING = 4
FETCHING_SPEED_SHARE = 0.5  # filters come in bursts, as each panel is first used


class Price(NamedTuple):
    """A method's cycles, for square tiles of outputs."""

    side: int
    multiplying: float  # each tile
    transforming: float  # each tile
    fetching: float  # the filters, once
    starting: float


def price_of(w: Any, side: int, machine: Machine, other_bytes: int) -> Price:
    """Tiles of one output stand for the direct method. Between one call and the next, `other_bytes`
    pass through the caches."""
    outputs, _, _, inputs = w.shape
    lanes, points = machine.vector_bytes // w.itemsize, (side + 2) ** 2
    input_vectors, output_vectors = -(-inputs // lanes), -(-outputs // lanes)
    multiplying = points * inputs * output_vectors / machine.fma_units
    filter_bytes = points * inputs * outputs * w.itemsize
    # The filters can count on half of a cache.
    missed = [c for c in machine.caches if filter_bytes + other_bytes > c.size_bytes / 2]
    fetching = filter_bytes / missed[-1].fill_bytes_per_cycle if missed else 0.0
    fetching /= FETCHING_SPEED_SHARE
    if side == 1:
        return Price(1, multiplying, 0.0, fetching, 0.0)
    transforming = float(TRANSFORM_CYCLES * points * (input_vectors + output_vectors))
    return Price(side, multiplying, transforming, fetching, float(TRANSFORM_START_CYCLES))


def cycles(price: Price, out_shape: Any) -> Any:
    tiles = out_shape[0] * -(-out_shape[1] // price.side) * -(-out_shape[2] // price.side)
    longer = max(tiles * price.multiplying, price.fetching)
    shorter = min(tiles * price.multiplying, price.fetching)
    return longer + UNHIDDEN_SHARE * shorter + tiles * price.transforming + price.starting


def tiles_at_once(w: Any, price: Price, machine: Machine) -> int:
    """Their values and products fill half of L2, unless the filters need more to repay fetching."""
    tile_bytes: int = (price.side + 2) ** 2 * (w.shape[0] + w.shape[3]) * w.itemsize
    fitting = machine.caches[1].size_bytes // (2 * tile_bytes)
    return max(fitting, round(MULTIPLYING_PER_FETCHING * price.fetching / price.multiplying), 1)
