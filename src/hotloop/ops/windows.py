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


def _pair(name: str, value: Any, least: int) -> Any:
    pair = value if isinstance(value, tuple) else (value, value)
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
    sides = padding if isinstance(padding, tuple) else (padding, padding)
    if len(sides) != 2:
        raise TypeError(
            f"conv2d: padding is {padding}; expected an integer, (rows, columns) "
            "or ((top, bottom), (left, right))"
        )
    return _pair("padding", sides[0], 0), _pair("padding", sides[1], 0)


def reach(window: Window, axis: int) -> Any:
    """How many pixels the dilated filter spans."""
    return (window.size[axis] - 1) * window.dilation[axis] + 1


def placed(window: Window, x_shape: Any, axis: int) -> Any:
    """The padding before the image along an axis (0 is down), and the number of outputs."""
    length, stride, span = x_shape[1 + axis], window.stride[axis], reach(window, axis)
    if isinstance(window.padding, str):  # as in TensorFlow, an odd pixel goes after the image
        count = -(-length // stride)
        return max((count - 1) * stride + span - length, 0) // 2, count
    before, after = window.padding[axis]
    if before + length + after < span:
        spans = reach(window, 0), reach(window, 1)
        raise ValueError(
            f"conv2d: x has shape {x_shape}; expected an image that holds a filter spanning "
            f"{spans} once padded by {window.padding}"
        )
    return before, (before + length + after - span) // stride + 1
