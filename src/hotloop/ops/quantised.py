"""How int8 sums start and end, with TensorFlow Lite's rounding. All of it can run in a kernel."""

from typing import Any, NamedTuple

import numpy as np

from hotloop.hints import constant
from hotloop.network import finishing
from hotloop.network.rounding import factors_of, nearest, quick_form
from hotloop.network.target import storage
from hotloop.ops import narrow
from hotloop.ops.direct import Sums
from hotloop.ops.windows import check_outputs

# Each is the dtype of the pixels that the loops read, what is added to them, the filters' dtype,
# and how many of those fill a word.
PIXEL, OFFSET, FILTER, WORD_ITEMS = storage()


class Quantisation(NamedTuple):
    """An int8 `q` stands for `scale * (q - zero_point)`. The filters' zero point is 0, and they
    have one scale, or one for each output. A bias has the scale of the products."""

    input_scale: float
    input_zero_point: int
    filter_scales: Any
    output_scale: float
    output_zero_point: int


class Rounding(NamedTuple):
    is_quick: Any
    has_negatives: Any  # whether a result can be under the output's zero point
    zero_points: Any  # of the input and the output
    limits: Any


def prepare(w: Any, bias: Any, groups: Any, activation: Any, given: Any) -> Any:
    """As `filters.table_of`."""
    if w.dtype != np.int8:
        raise TypeError(f"conv2d: w is {w.dtype}; expected int8, since `quantisation` is given")
    check_outputs(w.shape, bias, groups)
    if bias is not None and bias.dtype.type is not np.int32:
        raise TypeError(f"conv2d: bias is {bias.dtype}; expected int32 for int8 filters")
    input_scale, input_zero, filter_scales, output_scale, output_zero = _checked(given, w.shape[0])
    if activation is not None and activation not in ("relu", "relu6"):
        raise ValueError('conv2d: with int8, expected an activation of None, "relu" or "relu6"')
    starts = np.zeros(w.shape[0], np.int64) if bias is None else bias.astype(np.int64)
    multiplier, shift = factors_of(
        np.float64(input_scale) * filter_scales / np.float64(output_scale)
    )
    greatest_sums = np.abs(starts) + 255 * 128 * w.shape[1] * w.shape[2] * w.shape[3]
    is_quick = bool(finishing.is_quick(greatest_sums, shift).all())
    table = np.zeros((4, w.shape[0]), np.int32)
    is_narrow = narrow.is_narrow(w, groups)
    zero = 0 if is_narrow else input_zero + constant(OFFSET)
    table[0] = (starts - zero * w.sum((1, 2, 3), np.int32).astype(np.int64)).astype(np.int32)
    if is_quick:
        table[1], table[2], table[3] = quick_form(multiplier, shift, output_zero)
    else:
        table[1], table[2] = multiplier, shift
    low, high = -128 if activation is None else output_zero, 127
    if activation == "relu6":
        high = int(min(nearest(np.float64(np.float32(6) / output_scale)) + output_zero, 127))
    rounding = Rounding(is_quick, activation is None, (input_zero, output_zero), (low, high))
    return table, rounding, is_narrow


def sums_of(table: Any, rounding: Rounding, is_quick: bool, is_narrow: bool) -> Sums:
    has_negatives = constant(rounding.has_negatives)
    input_zero, output_zero = rounding.zero_points
    limits: Any = np.int32(rounding.limits[0]), np.int32(rounding.limits[1])

    def finish(total: Any, column: Any) -> Any:
        factors = column[1:, None]
        if is_quick:
            return np.int8(
                finishing.rounded_twice_quickly(total, 0, factors, has_negatives, *limits)
            )
        return np.int8(finishing.rounded_twice(total, 0, factors, output_zero, *limits))

    if is_narrow:
        return Sums(table, np.int8(input_zero), finish, skips_border=True)
    border = np.dtype(PIXEL).type(input_zero + constant(OFFSET))
    return Sums(table, border, finish, skips_border=False, offset=constant(OFFSET))


def _checked(given: Any, outputs: Any) -> Any:
    """Scales are rounded to float32, as a model file has them."""
    if not isinstance(given, (tuple, list)) or len(given) != 5:
        raise TypeError("conv2d: w is int8; expected a hotloop.Quantisation as `quantisation`")
    scales = np.asarray(given[2]).astype(np.float32).reshape(-1)
    if scales.size != 1 and scales.size != outputs:
        raise ValueError(f"conv2d: there are {scales.size} filter scales; expected 1 or {outputs}")
    input_scale, output_scale = np.float32(_sole(given[0])), np.float32(_sole(given[3]))
    are_finite = input_scale < np.inf and output_scale < np.inf and np.all(scales < np.inf)
    if not (are_finite and input_scale > 0 and output_scale > 0 and np.all(scales >= 0)):
        raise ValueError("conv2d: a scale is not a positive, finite number")
    input_zero, output_zero = _sole(given[1]), _sole(given[4])
    if not (_is_int8(input_zero) and _is_int8(output_zero)):
        raise ValueError(
            f"conv2d: the zero points are {input_zero} and {output_zero}; expected int8"
        )
    return input_scale, int(input_zero), scales.astype(np.float64), output_scale, int(output_zero)


def _sole(value: Any) -> Any:
    """A model's scales and zero points often come as arrays of one."""
    if np.ndim(value) == 0:
        return value
    if np.size(value) != 1:
        raise ValueError(
            f"conv2d: a scale or zero point has shape {np.shape(value)}; expected one number"
        )
    return np.asarray(value).reshape(-1)[0]


def _is_int8(value: Any) -> Any:
    return -128 <= value <= 127 and value == int(value)
