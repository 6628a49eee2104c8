"""The options of a convolution, checked, and where they put its filter on the image."""

from typing import Any, NamedTuple

import numpy as np


class Window(NamedTuple):
    """Each member is a pair: down, then across."""

    size: Any
    stride: Any
    dilation: Any
    padding: Any  # or "same"; each of the pair is itself (before, after)


def window_of(w_shape: Any, stride: Any, padding: Any, dilation: Any) -> Window:
    if len(w_shape) != 4 or w_shape[1] < 1 or w_shape[2] < 1:
        raise ValueError(
            f"conv2d: w has shape {w_shape}; expected (outputs, height, width, inputs / groups), "
            "with a height and a width of at least 1"
        )
    strides, dilations = _pair("stride", stride, 1), _pair("dilation", dilation, 1)
    return Window(w_shape[1:3], strides, dilations, _padding(padding))


def check_outputs(w_shape: Any, bias: Any, groups: Any) -> None:
    if not isinstance(groups, (int, np.integer)):
        raise TypeError(f"conv2d: groups is {groups!r}; expected an integer")
    if groups < 1 or w_shape[0] % groups:
        raise ValueError(
            f"conv2d: groups is {groups}; expected a divisor of the outputs of w, which has "
            f"shape {w_shape}"
        )
    if bias is not None and np.shape(bias) != w_shape[:1]:
        raise ValueError(
            f"conv2d: bias has shape {np.shape(bias)}; expected {w_shape[:1]} for w of {w_shape}"
        )


def _pair(name: str, value: Any, least: int) -> Any:
    pair = value if isinstance(value, (tuple, list)) else (value, value)
    if len(pair) != 2 or not (_is_integer(pair[0]) and _is_integer(pair[1])):
        raise TypeError(f"conv2d: {name} is {value!r}; expected an integer or a pair of them")
    if pair[0] < least or pair[1] < least:
        raise ValueError(f"conv2d: {name} is {value}; expected at least {least}")
    return int(pair[0]), int(pair[1])


def _is_integer(value: Any) -> bool:
    return isinstance(value, (int, np.integer))


def _padding(padding: Any) -> Any:
    if isinstance(padding, str):
        if padding not in ("same", "valid"):
            raise ValueError(f'conv2d: padding is {padding!r}; expected "same", "valid" or numbers')
        return padding if padding == "same" else ((0, 0), (0, 0))
    sides = padding if isinstance(padding, (tuple, list)) else (padding, padding)
    if len(sides) != 2:
        raise TypeError(
            f"conv2d: padding is {padding}; expected an integer, (rows, columns) "
            "or ((top, bottom), (left, right))"
        )
    return _pair("padding", sides[0], 0), _pair("padding", sides[1], 0)


def reach(window: Window, axis: int) -> Any:
    """How many pixels the dilated filter spans."""
    return (window.size[axis] - 1) * window.dilation[axis] + 1


def same_padding(length: Any, span: Any, stride: Any) -> Any:
    """The outputs along an axis, and the padding on each side. As in TensorFlow, an odd pixel goes
    after the image."""
    count = -(-length // stride)
    missing = max((count - 1) * stride + span - length, 0)
    return count, (missing // 2, missing - missing // 2)


def placed(window: Window, x_shape: Any, axis: int) -> Any:
    """The padding before the image along an axis (0 is down), and the number of outputs."""
    length, stride, span = x_shape[1 + axis], window.stride[axis], reach(window, axis)
    if isinstance(window.padding, str):
        count, (before, _) = same_padding(length, span, stride)
        return before, count
    before, after = window.padding[axis]
    if before + length + after < span:
        spans = reach(window, 0), reach(window, 1)
        raise ValueError(
            f"conv2d: x has shape {x_shape}; expected an image that holds a filter spanning "
            f"{spans} once padded by {window.padding}"
        )
    return before, (before + length + after - span) // stride + 1


def checked_bias(w: Any, bias: Any, groups: Any) -> Any:
    """Checks all that does not depend on the image. Gives a new bias, in the dtype of `w`."""
    if w.dtype.kind != "f" or w.dtype.itemsize not in (4, 8):
        raise TypeError(f"conv2d: w is {w.dtype}; expected float32 or float64")
    check_outputs(w.shape, bias, groups)
    if bias is None:
        return np.zeros(w.shape[0], w.dtype.type)
    if not np.can_cast(bias.dtype, w.dtype, "same_kind"):
        raise TypeError(f"conv2d: bias is {bias.dtype}; expected {w.dtype}, like w")
    return bias.astype(w.dtype.type)


def checked_output(x: Any, w_shape: Any, dtype: Any, window: Window, groups: Any, out: Any) -> Any:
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
