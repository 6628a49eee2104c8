"""Steps that compute each element of their output from one element of each operand."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotloop.network.builder import Builder
from hotloop.network.rounding import clamped
from hotloop.network.steps import Slot, for_each, with_axes_merged

LINE_BITS = 16
SLOPES_TRIED = 256  # on each side of the best fit


def element(array: Any, index: Any) -> Any:
    """An axis of length one is broadcast."""
    return array[tuple([at if length > 1 else 0 for at, length in zip(index, array.shape)])]  # noqa: B905


def apply(out: Any, function: Any, count: int, *arguments: Any) -> None:
    """The first `count` arguments are the operands, and the rest are passed on whole."""

    def compute(index: Any) -> None:
        values = [element(operand, index) for operand in arguments[:count]]
        out[index] = out.dtype.type(function(*values, *arguments[count:]))

    for_each(out.shape, compute)


def add_elementwise(
    builder: Builder, out: Slot, function: Any, operands: list[Slot], *options: Any
) -> None:
    slots = [out, *(operand.broadcast(out.shape) for operand in operands)]
    if (bands := builder.band_count(out)) > 1:
        slots = [slot.band(out.shape[1] // bands, out.shape[1] // bands) for slot in slots]
    slots = with_axes_merged(slots)
    for n, slot in enumerate(slots):
        lengths = (n if stride else 1 for n, stride in zip(slot.shape, slot.strides, strict=True))
        slots[n] = slot._replace(shape=tuple(lengths)) if slot.shape else slot.reshaped((1,))
    builder.add(apply, slots[0], function, len(operands), *slots[1:], *options, bands=bands)


def same(value: Any) -> Any:
    return value


def _moved(value: Any, distance: int) -> Any:
    return np.int16(value) + np.int16(distance)


def _along_line(value: Any, slope: int, intercept: int, bits: int, low: int, high: int) -> Any:
    return clamped((np.int32(value) * slope + intercept) >> bits, low, high)


def _looked_up(value: Any, table: Any, lowest: int) -> Any:
    return table[(np.int64(value) - lowest) & 255]


def add_table(builder: Builder, out: Slot, source: Slot, lowest: int, table: NDArray[Any]) -> None:
    """`out = table[source - lowest]`, by arithmetic where that gives the same 256 results."""
    inputs = np.arange(lowest, lowest + 256)
    if table.dtype.kind != "f" and np.ptp(table - inputs) == 0:
        add_elementwise(builder, out, _moved, [source], int(table[0]) - lowest)
    elif table.dtype.kind != "f" and (line := _line_through(inputs, table)):
        add_elementwise(builder, out, _along_line, [source], *line)
    else:
        constant = builder.constant(table.astype(out.dtype))
        add_elementwise(builder, out, _looked_up, [source], constant, lowest)


def _line_through(inputs: NDArray[Any], outputs: NDArray[Any]) -> tuple[int, ...] | None:
    low, high = int(outputs.min()), int(outputs.max())
    free = (outputs > low) & (outputs < high)
    if free.sum() < 2:
        return None
    x, y = inputs[free] - inputs[free].mean(), outputs[free]
    fitted = round((x * y).sum() / (x * x).sum() * 2**LINE_BITS)
    slopes = fitted + np.arange(-SLOPES_TRIED, SLOPES_TRIED)
    gaps = (outputs << LINE_BITS) - slopes[:, None] * inputs
    least, most = gaps[:, outputs > low].max(1), gaps[:, outputs < high].min(1) + 2**LINE_BITS - 1
    fits = (least <= most) & (np.abs(slopes) * 256 + np.abs(least) < 2**31)
    best = fits.argmax()
    return (int(slopes[best]), int(least[best]), LINE_BITS, low, high) if fits[best] else None
