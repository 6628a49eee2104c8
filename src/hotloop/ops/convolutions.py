"""`conv2d`, and `Conv2d` for filters that are used again. Images are NHWC and filters OHWI."""

from typing import Any

import numpy as np

from hotloop.hints import constant, is_dense, split_last, unshared, usually
from hotloop.kernel import Kernel, kernel
from hotloop.ops import choosing, direct, narrow, quantised, winograd
from hotloop.ops.filters import Filters, in_one_panel, prepare, table_of
from hotloop.ops.windows import Window, checked_output, window_of
from hotloop.runtime.vectorcall import enable_vectorcall

__all__ = ["Conv2d", "Filters", "conv2d", "convolve", "prepare"]

# For fewer pixels under longer filters, `conv2d` rearranges the image rather than the filters.
MANY_PIXELS, LONG_SUM = 512, 256


@kernel
def conv2d(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: Any = 1,
    activation: Any = None,
    quantisation: Any = None,
    out: Any = None,
) -> Any:
    """Slides the filters `w[output, dy, dx, input]` over the images `x[n, y, x, channel]`.

    `stride` and `dilation` are integers or pairs. `padding` adds zeros: an integer, a pair,
    `((top, bottom), (left, right))`, "same" or "valid". `activation` is None, "relu", "relu6" or a
    function of one number. int8 arrays need a `quantisation`, and are padded with its zero point.
    """
    return _conv2d(x, w, bias, (stride, padding, dilation), groups, activation, quantisation, out)


@enable_vectorcall
class Conv2d(Kernel):
    """A kernel `layer(x, out=None)` that holds a copy of its filters, laid out for speed.

    The options are those of `conv2d`. `algorithm` is "direct", "winograd" (for 3 by 3 filters with
    no stride, dilation or groups), or "auto" for whichever is predicted to be faster on each image.
    """

    def __init__(
        self,
        w: Any,
        bias: Any = None,
        *,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        activation: Any = None,
        algorithm: str = "auto",
        quantisation: Any = None,
    ) -> None:
        options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        options |= {"activation": activation, "quantisation": quantisation}
        filters = prepare(w, bias, algorithm=algorithm, **options)
        if not callable(_activation(activation)):
            raise TypeError(f"Conv2d: activation is {activation!r}; expected a name or a function")
        self.__setstate__((filters, activation))

    def __setstate__(self, state: Any) -> None:
        filters, activation = self._state = state

        def layer(x: Any, out: Any = None) -> Any:
            return convolve(x, filters, activation, out)

        Kernel.__init__(self, layer)

    def __reduce__(self) -> tuple[Any, ...]:
        return Conv2d.__new__, (Conv2d,), self._state

    def __repr__(self) -> str:
        return f"<hotloop.Conv2d with filters of shape {self._state[0].shape}>"


def convolve(x: Any, filters: Filters, activation: Any = None, out: Any = None) -> Any:
    """Applies prepared filters. Kernels may call it, with `filters` an argument or a capture."""
    shape, window, groups = constant((filters.shape, filters.window, filters.groups))
    rounding, is_narrow = filters.rounding, constant(filters.is_narrow)
    corner, out = checked_output(x, shape, _dtype_of(filters.table), window, groups, out)
    x = unshared(x, out)
    if out.size == 0 or _by_winograd(x, filters, out, corner, _activation(activation)):
        return out
    pairs = zip(filters.parts, constant(filters.shapes), strict=True)
    parts = [None if part is None else part.reshape(sizes) for part, sizes in pairs]
    table = filters.table.reshape(4 if rounding else 1, shape[0])
    is_quick = constant(rounding.is_quick) if rounding else False
    sums = _sums(table, activation, rounding, is_quick, is_narrow, constant(filters.is_finite))
    image, target = _with_channels(x, shape[3] * groups), _with_channels(out, shape[0])
    if is_narrow:
        narrow.convolve(image, parts[0], sums, target, window, corner)
    else:
        direct.convolve(image, parts, sums, target, window, corner)
    return out


def _with_channels(image: Any, channels: int) -> Any:
    """The same array, with that length compiled in."""
    if is_dense(image):
        return image.reshape(*image.shape[:3], channels)
    return split_last(image, 1, channels)[..., 0, :]


def _dtype_of(table: Any) -> Any:
    return table.dtype if table.dtype.kind == "f" else np.dtype(np.int8)


def _sums(
    table: Any, activation: Any, rounding: Any, is_quick: bool, is_narrow: bool, is_finite: Any
) -> Any:
    if rounding is not None:
        return quantised.sums_of(table, rounding, is_quick, is_narrow)
    finish = _activation(activation)
    return direct.Sums(table, table.dtype.type(0), lambda total, column: finish(total), is_finite)


def _by_winograd(x: Any, filters: Filters, out: Any, corner: Any, activation: Any) -> Any:
    """False if the direct method is faster, or is needed for a number that is not finite."""
    if not filters.transformed:
        return False
    costs = [choosing.cycles(price, out.shape) for price in filters.prices]
    for n in tuple(range(len(filters.transformed))):
        if not costs or costs[n] == min(costs):
            plan = filters.transformed[n]
            return winograd.convolve(x, plan, filters.table[0], out, corner, activation)
    return False


def _conv2d(
    x: Any, w: Any, bias: Any, moves: Any, groups: Any, activation: Any, given: Any, out: Any
) -> Any:
    window = window_of(np.shape(w), *moves)
    table, rounding, is_narrow = table_of(w, bias, groups, activation, given)
    corner, out = checked_output(x, w.shape, _dtype_of(table), window, groups, out)
    x, w = unshared(x, out), unshared(w, out)
    if out.size == 0:
        return out
    for is_quick in (False, True) if rounding else (False,):  # each has code of its own
        if rounding and rounding.is_quick != is_quick:
            continue
        if is_narrow:
            is_finite = bool(rounding) or usually(np.isfinite(w).all())
            sums = _sums(table, activation, rounding, is_quick, True, is_finite)
            narrow.convolve(x, narrow.laid_out(w, groups), sums, out, window, corner)
        else:
            sums = _sums(table, activation, rounding, is_quick, False, False)
            _by_new_filters(x, w, groups, sums, out, window, corner)
    return out


def _by_new_filters(
    x: Any, w: Any, groups: Any, sums: direct.Sums, out: Any, window: Window, corner: Any
) -> None:
    """Rearranges the image or the filters, whichever is less work."""
    if groups == 1 and out.size < MANY_PIXELS * len(w) and w[0].size >= LONG_SUM:
        patches = direct.patches(x, window, corner, out.shape, sums)
        point = window_of((1,) * 4, stride=1, padding=0, dilation=1)
        filters = in_one_panel(w.reshape(len(w), 1, 1, -1), point, 1)
        direct.convolve(patches, [filters], sums._replace(offset=0), out, point, (0, 0))
    else:
        direct.convolve(x, [in_one_panel(w, window, groups).copy()], sums, out, window, corner)


def _activation(activation: Any) -> Any:
    if activation is None:
        return lambda value: value
    if not isinstance(activation, str):
        return activation
    if activation == "relu":
        return lambda value: max(value, 0)
    if activation == "relu6":
        return lambda value: min(max(value, 0), 6)
    raise ValueError(
        f'conv2d: activation is {activation!r}; expected None, "relu", "relu6" or a function'
    )
