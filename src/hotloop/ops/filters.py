"""Copies a convolution's filters into the layouts that its loops read."""

from typing import Any, NamedTuple

import numpy as np

from hotloop import machine
from hotloop.hints import constant
from hotloop.network.builder import aligned_bytes
from hotloop.ops import choosing, direct, narrow, quantised, winograd
from hotloop.ops.choosing import Price
from hotloop.ops.products import Packed, in_panels
from hotloop.ops.windows import Window, checked_bias, window_of
from hotloop.ops.winograd import Transformed

ALGORITHMS = ("auto", "direct", "winograd")
# Errors grow with the length of the sums. Up to these numbers of inputs, each side of tile keeps
# them under 1e-5 of the largest output in float32.
MOST_INPUTS = {4: 768, 2: 16384}


class Filters(NamedTuple):
    """What `prepare` makes for `convolve`."""

    shape: Any  # of the filters as they were given
    window: Window
    groups: int
    table: Any  # as `direct.Sums` has it
    rounding: quantised.Rounding | None
    is_narrow: bool
    is_finite: bool
    shapes: Any  # of the parts, to be compiled in
    parts: Any  # the one array that `narrow` reads, or the two that `direct` does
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
    activation: Any = None,
    quantisation: Any = None,
) -> Filters:
    """Only int8 filters need the `activation` this early."""
    if algorithm not in ALGORITHMS:
        raise ValueError(f"Conv2d: algorithm is {algorithm!r}; expected one of {ALGORITHMS}")
    w, bias = np.asarray(w), None if bias is None else np.asarray(bias)
    window = window_of(w.shape, stride, padding, dilation)
    table, rounding, is_narrow = table_of(w, bias, groups, activation, quantisation)
    parts, is_finite = _parts(w, window, groups, is_narrow), bool(np.isfinite(w).all())
    shapes = tuple(None if part is None else part.shape for part in parts)
    filters = Filters(
        w.shape, window, int(groups), aligned(table), rounding, is_narrow, is_finite, shapes, parts
    )
    if rounding and algorithm == "winograd":
        raise ValueError(f'Conv2d: algorithm is {algorithm!r}; int8 has only "direct"')
    suits_winograd = window[:3] == ((3, 3), (1, 1), (1, 1)) and groups == 1
    if algorithm == "winograd" and not suits_winograd:
        raise ValueError(
            f"Conv2d: w has shape {w.shape}, with stride {stride}, dilation {dilation} and groups "
            f'{groups}; "winograd" needs 3 by 3 filters, and 1 for the others'
        )
    if rounding or algorithm == "direct" or not suits_winograd:
        return filters
    if not w.size or not is_finite or (is_narrow and algorithm == "auto"):
        return filters
    prices = _contenders(w, algorithm == "auto")
    transformed = tuple(_transformed(w, price) for price in prices if price.side > 1)
    return filters._replace(transformed=transformed, prices=tuple(prices) * (len(prices) > 1))


def table_of(w: Any, bias: Any, groups: Any, activation: Any, quantisation: Any) -> Any:
    """Checks all that does not depend on the image. Gives the `table`, `rounding` and `is_narrow`
    of `Filters`. Kernels may call it."""
    if quantisation is not None or w.dtype == np.int8:
        return quantised.prepare(w, bias, groups, activation, quantisation)
    return checked_bias(w, bias, groups)[None], None, narrow.is_narrow(w, groups)


def in_one_panel(w: Any, window: Window, groups: Any) -> Any:
    """As `direct` reads filters, and if possible a view. Kernels may call it."""
    items = constant(quantised.WORD_ITEMS) if w.dtype.kind == "i" else 1
    return np.swapaxes(direct.in_runs(w, window, groups, items), -1, -2)[:, None]


def _parts(w: Any, window: Window, groups: int, is_narrow: bool) -> Any:
    if is_narrow:
        return (aligned(narrow.laid_out(w, groups)),)
    whole = in_one_panel(w.astype(quantised.FILTER) if w.dtype.kind == "i" else w, window, groups)
    parts = direct.cut(np.swapaxes(whole[:, 0], -1, -2))
    panels, rest = (aligned(part.transpose(0, 5, 1, 2, 3, 6, 4)) for part in parts)
    return panels if panels.size else None, rest if rest.size or not panels.size else None


def _contenders(w: Any, allows_direct: bool) -> list[Price]:
    """Those that may win on some image."""
    host = machine.current()
    plain, large, small = (choosing.price_of(w, side, host, 0) for side in (1, 4, 2))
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
    result = aligned_bytes(a.nbytes)[: a.nbytes].view(a.dtype.newbyteorder("=")).reshape(a.shape)
    result[...] = a
    return result
