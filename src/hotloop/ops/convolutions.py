"""`conv2d`, and `Conv2d` for filters that are used again. Images are NHWC and filters OHWI."""

from typing import Any, NamedTuple

import numpy as np

from hotloop.hints import constant, unshared
from hotloop.kernel import Kernel, kernel
from hotloop.ops import direct
from hotloop.ops.products import in_panels
from hotloop.ops.windows import Window, placed, window_of
from hotloop.runtime.vectorcall import enable_vectorcall

ALGORITHMS = ("auto", "direct", "winograd")


class Filters(NamedTuple):
    """What `prepare` makes for `convolve`. A layout that will not be used is None."""

    shape: Any  # of the filters as they were given
    window: Window
    groups: int
    bias: Any
    depthwise: Any  # [dy, dx, output]
    panels: Any  # [group, panel, dy, dx, input, output]
    rest: Any  # the same, for one narrower panel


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
    out: Any = None,
) -> Any:
    """Slides the filters `w[output, dy, dx, input]` over the images `x[n, y, x, channel]`.

    `stride` and `dilation` are integers or pairs. `padding` adds zeros: an integer, a pair,
    `((top, bottom), (left, right))`, "same" or "valid". `activation` is None, "relu", "relu6" or a
    function of one number.
    """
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
    ) -> None:
        options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        _activation(activation)
        self.__setstate__((prepare(w, bias, algorithm=algorithm, **options), activation))

    def __setstate__(self, state: Any) -> None:
        filters, activation = self._state = state

        def layer(x: Any, out: Any = None) -> Any:
            return convolve(x, filters, activation, out)

        Kernel.__init__(self, layer)

    def __reduce__(self) -> tuple[Any, ...]:
        return Conv2d.__new__, (Conv2d,), self._state

    def __repr__(self) -> str:
        return f"<hotloop.Conv2d with filters of shape {self._state[0].shape}>"


def prepare(
    w: Any,
    bias: Any = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    algorithm: str = "auto",
) -> Filters:
    """Checks the options and copies the filters. This is ordinary Python."""
    if algorithm not in ALGORITHMS:
        raise ValueError(f"Conv2d: algorithm is {algorithm!r}; expected one of {ALGORITHMS}")
    w = np.asarray(w)
    window = window_of(w.shape, stride, padding, dilation)
    bias = _aligned(_checked_bias(w, None if bias is None else np.asarray(bias), groups))
    filters = Filters(w.shape, window, int(groups), bias, None, None, None)
    if _is_depthwise(w.shape, groups):
        return filters._replace(depthwise=_aligned(_depthwise_view(w)))
    panels, rest = _panelled(_dense_view(w, groups)[:, 0])
    return filters._replace(
        panels=_aligned(np.moveaxis(panels, -3, 1)) if panels.size else None,
        rest=_aligned(rest[:, None]) if rest.size or not panels.size else None,
    )


def convolve(x: Any, filters: Filters, activation: Any = None, out: Any = None) -> Any:
    """Applies prepared filters. Kernels may call it, with `filters` an argument or a capture."""
    window, groups = constant(filters.window), constant(filters.groups)
    corner, out = _checked_output(x, filters.shape, filters.bias.dtype, window, groups, out)
    x, finish = unshared(x, out), _activation(activation)
    if filters.depthwise is not None:
        direct.depthwise(x, filters.depthwise, filters.bias, out, window, corner, finish)
        return out
    image, target = direct.as_rows(direct.padded(x, window, corner, out.shape), out, window)
    image, target = direct.by_group(image, groups), direct.by_group(target, groups)
    bias = direct.by_group(filters.bias, groups)
    target_panels, target_rest = _panelled(target)
    bias_panels, bias_rest = _panelled(bias[:, None])
    if filters.panels is not None:
        target_panels = np.swapaxes(target_panels, -3, -2)
        direct.dense(image, filters.panels, bias_panels[:, :, 0], target_panels, window, finish)
    if filters.rest is not None:
        direct.dense(image, filters.rest, bias_rest, target_rest[..., None, :], window, finish)
    return out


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
    bias = _checked_bias(w, bias, groups)
    corner, out = _checked_output(x, w.shape, bias.dtype, window, groups, out)
    x, w, finish = unshared(x, out), unshared(w, out), _activation(activation)
    if _is_depthwise(w.shape, groups):
        direct.depthwise(x, _depthwise_view(w).copy(), bias, out, window, corner, finish)
        return out
    image, target = direct.as_rows(direct.padded(x, window, corner, out.shape), out, window)
    image, target = direct.by_group(image, groups), direct.by_group(target, groups)[..., None, :]
    bias = direct.by_group(bias, groups)[:, None]
    direct.dense(image, _dense_view(w, groups), bias, target, window, finish)
    return out


def _is_depthwise(w_shape: Any, groups: Any) -> Any:
    return w_shape[3] == 1 and groups > 1


def _depthwise_view(w: Any) -> Any:
    return np.moveaxis(w[..., 0], 0, -1)


def _dense_view(w: Any, groups: Any) -> Any:
    """The filters as `direct.dense` takes them, in one panel."""
    return np.moveaxis(direct.by_group(np.moveaxis(w, 0, -1), groups), -2, 0)[:, None]


def _panelled(a: Any) -> Any:
    return in_panels(a, a.dtype)


def _aligned(a: Any) -> Any:
    """A contiguous, native copy that starts on a cache line."""
    memory = np.empty(a.nbytes + 64, np.uint8)
    start = -memory.ctypes.data % 64
    result = memory[start : start + a.nbytes].view(a.dtype.newbyteorder("=")).reshape(a.shape)
    result[...] = a
    return result


def _checked_bias(w: Any, bias: Any, groups: Any) -> Any:
    """Checks all that does not depend on the image. Gives a new bias, in the dtype of `w`."""
    if w.dtype.kind != "f" or w.dtype.itemsize not in (4, 8):
        raise TypeError(f"conv2d: w is {w.dtype}; expected float32 or float64")
    if not isinstance(groups, (int, np.integer)):
        raise TypeError(f"conv2d: groups is {groups!r}; expected an integer")
    if groups < 1 or w.shape[0] % groups:
        raise ValueError(
            f"conv2d: groups is {groups}; expected a divisor of the outputs of w, which has "
            f"shape {w.shape}"
        )
    if bias is None:
        return np.zeros(w.shape[0], w.dtype.type)
    if np.shape(bias) != w.shape[:1]:
        raise ValueError(
            f"conv2d: bias has shape {np.shape(bias)}; expected {w.shape[:1]} for w of {w.shape}"
        )
    if not np.can_cast(bias.dtype, w.dtype, "same_kind"):
        raise TypeError(f"conv2d: bias is {bias.dtype}; expected {w.dtype}, like w")
    return bias.astype(w.dtype.type)


def _checked_output(x: Any, w_shape: Any, dtype: Any, window: Window, groups: Any, out: Any) -> Any:
    """The padding above and to the left, and the array to write."""
    channels = w_shape[3] * groups
    if np.ndim(x) != 4 or x.shape[3] != channels:
        raise ValueError(
            f"conv2d: x has shape {np.shape(x)}; expected (N, H, W, {channels}) for w of "
            f"{w_shape} and groups={groups}"
        )
    if x.dtype.type is not dtype.type:
        raise TypeError(f"conv2d: x is {x.dtype}; expected {dtype}, like w")
    (top, height), (left, width) = placed(window, x.shape, 0), placed(window, x.shape, 1)
    shape = (x.shape[0], height, width, w_shape[0])
    if out is None:
        return (top, left), np.empty(shape, dtype)
    if np.shape(out) != shape:
        raise ValueError(
            f"conv2d: out has shape {np.shape(out)}; expected {shape} for x of {x.shape} "
            f"and w of {w_shape}"
        )
    if out.dtype.type is not dtype.type:
        raise TypeError(f"conv2d: out is {out.dtype}; expected {dtype}, like x")
    return (top, left), out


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
