"""Copies a convolution's filters into the layouts that its loops read. This is ordinary Python."""

from typing import Any, NamedTuple

import numpy as np

from hotloop import machine
from hotloop.ops import choosing, direct, winograd
from hotloop.ops.choosing import Price
from hotloop.ops.products import Packed, in_panels
from hotloop.ops.windows import Window, checked_bias, placed, window_of
from hotloop.ops.winograd import Transformed

ALGORITHMS = ("auto", "direct", "winograd")
# Errors grow with the length of the sums. Up to these numbers of inputs, each side of tile keeps
# them under 1e-5 of the largest output in float32.
MOST_INPUTS = {4: 768, 2: 16384}


class Filters(NamedTuple):
    """What `prepare` makes for `convolve`. A layout that will not be used is None."""

    shape: Any  # of the filters as they were given
    window: Window
    groups: int
    bias: Any
    depthwise: Any = None  # [dy, dx, output]
    panels: Any = None  # [group, panel, dy, dx, input, output]
    rest: Any = None  # the same, for one narrower panel
    transformed: tuple[Transformed, ...] = ()
    prices: tuple[Price, ...] = ()  # of those and then of the direct method, if there is a choice


def prepare(
    w: Any,
    bias: Any = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    algorithm: str = "auto",
    x_shape: tuple[int, ...] | None = None,
    other_bytes: int = 0,
) -> Filters:
    """Given the `x_shape` to expect, it chooses the algorithm now and prepares no other.
    `other_bytes` is what the rest of a network reads between one call and the next."""
    if algorithm not in ALGORITHMS:
        raise ValueError(f"Conv2d: algorithm is {algorithm!r}; expected one of {ALGORITHMS}")
    w = np.asarray(w)
    window = window_of(w.shape, stride, padding, dilation)
    bias = aligned(checked_bias(w, None if bias is None else np.asarray(bias), groups))
    filters = Filters(w.shape, window, int(groups), bias)
    suits_winograd = window[:3] == ((3, 3), (1, 1), (1, 1)) and groups == 1
    if algorithm == "winograd" and not suits_winograd:
        raise ValueError(
            f"Conv2d: w has shape {w.shape}, with stride {stride}, dilation {dilation} and groups "
            f'{groups}; "winograd" needs 3 by 3 filters, and 1 for the others'
        )
    if direct.is_depthwise(w.shape, groups):
        return filters._replace(depthwise=aligned(direct.depthwise_view(w)))
    panels, rest = in_panels(direct.dense_view(w, groups)[:, 0], w.dtype)
    filters = filters._replace(
        panels=aligned(np.moveaxis(panels, -3, 1)) if panels.size else None,
        rest=aligned(rest[:, None]) if rest.size or not panels.size else None,
    )
    if algorithm == "direct" or not suits_winograd or not w.size or not np.isfinite(w).all():
        return filters
    prices = _contenders(w, algorithm == "auto", other_bytes)
    if x_shape is not None:
        out_shape = x_shape[0], placed(window, x_shape, 0)[1], placed(window, x_shape, 1)[1]
        prices = [min(prices, key=lambda price: choosing.cycles(price, out_shape))]
    transformed = tuple(_transformed(w, price) for price in prices if price.side > 1)
    return filters._replace(transformed=transformed, prices=tuple(prices) * (len(prices) > 1))


def _contenders(w: Any, allows_direct: bool, other_bytes: int) -> list[Price]:
    """Those that may win on some image."""
    host = machine.current()
    plain, large, small = (choosing.price_of(w, side, host, other_bytes) for side in (1, 4, 2))
    prices = [p for p in (large, small) if w.shape[3] <= MOST_INPUTS[p.side] or w.itemsize > 4]
    if len(prices) == 2 and large.fetching < 4 * large.multiplying + small.fetching:
        prices = [large]  # a smaller tile is for images that leave the core waiting for filters
    if not allows_direct:
        return prices or [small]
    huge = (1, 1024, 1024)
    return [*(p for p in prices if choosing.cycles(p, huge) < choosing.cycles(plain, huge)), plain]


def _transformed(w: Any, price: Price) -> Transformed:
    with np.errstate(over="ignore"):  # a call that meets an infinity takes the direct method
        matrices = winograd.transformed_filters(w, price.side).astype(w.dtype)
    packed = Packed(*map(aligned, in_panels(matrices, w.dtype)))
    host = machine.current()
    return Transformed(price.side, packed, choosing.tiles_at_once(w, price, host), host.cores)


def aligned(a: Any) -> Any:
    """A contiguous, native copy that starts on a cache line."""
    memory = np.empty(a.nbytes + 64, np.uint8)
    start = -memory.ctypes.data % 64
    result = memory[start : start + a.nbytes].view(a.dtype.newbyteorder("=")).reshape(a.shape)
    result[...] = a
    return result
