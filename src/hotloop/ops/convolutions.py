"""`conv2d`, and `Conv2d` for filters that are used again. Images are NHWC and filters OHWI."""

from typing import Any

import numpy as np

from hotloop.hints import constant, unshared
from hotloop.kernel import Kernel, kernel
from hotloop.ops import choosing, direct, quantised, winograd
from hotloop.ops.filters import Filters, aligned, prepare
from hotloop.ops.products import in_panels
from hotloop.ops.windows import Window, checked_bias, checked_output, window_of
from hotloop.runtime.vectorcall import enable_vectorcall

__all__ = ["Conv2d", "Filters", "conv2d", "convolve", "prepare"]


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
    if quantisation is not None or w.dtype == np.int8:
        window = window_of(np.shape(w), stride, padding, dilation)
        return _int8_conv2d(
            x, quantised.prepare(w, bias, window, groups, activation, quantisation), out
        )
    return _conv2d(x, w, bias, stride, padding, dilation, groups, activation, out)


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
        if quantisation is not None or np.asarray(w).dtype == np.int8:
            if algorithm not in ("auto", "direct"):
                raise ValueError(f'Conv2d: algorithm is {algorithm!r}; int8 has only "direct"')
            w, bias = np.asarray(w), None if bias is None else np.asarray(bias)
            window = window_of(w.shape, stride, padding, dilation)
            filters = quantised.prepare(w, bias, window, groups, activation, quantisation)
            self.__setstate__((filters._replace(words=aligned(filters.words)), None))
            return
        options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        _activation(activation)
        self.__setstate__((prepare(w, bias, algorithm=algorithm, **options), activation))

    def __setstate__(self, state: Any) -> None:
        filters, activation = self._state = state

        def layer(x: Any, out: Any = None) -> Any:
            return convolve(x, filters, activation, out)

        def int8_layer(x: Any, out: Any = None) -> Any:
            fixed = filters._replace(shape=constant(filters.shape), groups=constant(filters.groups))
            return _int8_conv2d(x, fixed._replace(window=constant(filters.window)), out)

        Kernel.__init__(self, int8_layer if isinstance(filters, quantised.Filters) else layer)

    def __reduce__(self) -> tuple[Any, ...]:
        return Conv2d.__new__, (Conv2d,), self._state

    def __repr__(self) -> str:
        return f"<hotloop.Conv2d with filters of shape {self._state[0].shape}>"


def convolve(x: Any, filters: Filters, activation: Any = None, out: Any = None) -> Any:
    """Applies prepared filters. Kernels may call it, with `filters` an argument or a capture."""
    window, groups = constant(filters.window), constant(filters.groups)
    corner, out = checked_output(x, filters.shape, filters.bias.dtype, window, groups, out)
    x, finish = unshared(x, out), _activation(activation)
    if filters.depthwise is not None:
        direct.depthwise(x, filters.depthwise, filters.bias, out, window, corner, finish)
    elif not _by_winograd(x, filters, out, corner, finish):
        _by_panels(x, filters, groups, out, window, corner, finish)
    return out


def _by_winograd(x: Any, filters: Filters, out: Any, corner: Any, activation: Any) -> Any:
    """False if the direct method is faster, or is needed for a number that is not finite."""
    if not filters.transformed:
        return False
    costs = [choosing.cycles(price, out.shape) for price in filters.prices]
    for n in tuple(range(len(filters.transformed))):
        if not costs or costs[n] == min(costs):
            plan = filters.transformed[n]
            return winograd.convolve(x, plan, filters.bias, out, corner, activation)
    return False


def _by_panels(
    x: Any, filters: Filters, groups: Any, out: Any, window: Window, corner: Any, activation: Any
) -> None:
    image, target = direct.grouped(x, out, window, corner, groups)
    panels, rest = in_panels(target, out.dtype)
    bias_panels, bias_rest = in_panels(direct.by_group(filters.bias, groups)[:, None], out.dtype)
    if filters.panels is not None:
        panels = np.swapaxes(panels, -3, -2)
        direct.dense(image, filters.panels, bias_panels[:, :, 0], panels, window, activation)
    if filters.rest is not None:
        direct.dense(image, filters.rest, bias_rest, rest[..., None, :], window, activation)


def _conv2d(
    x: Any,
    w: Any,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: Any,
    activation: Any,
    out: Any,
) -> Any:
    window = window_of(np.shape(w), stride, padding, dilation)
    bias = checked_bias(w, bias, groups)
    corner, out = checked_output(x, w.shape, bias.dtype, window, groups, out)
    x, w, finish = unshared(x, out), unshared(w, out), _activation(activation)
    if direct.is_depthwise(w.shape, groups):
        direct.depthwise(x, direct.depthwise_view(w).copy(), bias, out, window, corner, finish)
        return out
    image, target = direct.grouped(x, out, window, corner, groups)
    bias = direct.by_group(bias, groups)[:, None]
    direct.dense(image, direct.dense_view(w, groups), bias, target[..., None, :], window, finish)
    return out


def _int8_conv2d(x: Any, filters: Any, out: Any) -> Any:
    int8 = np.dtype(np.int8)
    corner, out = checked_output(x, filters.shape, int8, filters.window, filters.groups, out)
    quantised.convolve(x, filters, corner, out)
    return out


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
