"""What becomes of a convolution's sum: each function here takes it and its output channel."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hotloop.network.rounding import Factor, clamped, nearest, quick_form, scaled, scaled_quickly

QUICK_SUM_LIMIT = 2**28
QUICK_SHIFT_LIMIT = 20


class Finish(NamedTuple):
    """Sums start from `starts`, and end as `function(sum, channel, table, *options)`."""

    starts: NDArray[Any]
    function: Any
    table: NDArray[Any]
    options: tuple[Any, ...]

    def repeated(self, times: int) -> "Finish":
        """For several pixels side by side."""
        return self._replace(starts=np.tile(self.starts, times), table=np.tile(self.table, times))


def activated(total: Any, channel: Any, table: Any, low: float, high: float) -> Any:
    """Like the reference, it lets NaN through."""
    if low > -np.inf:
        total = max(total, np.float32(low))
    if high < np.inf:
        total = min(total, np.float32(high))
    return total


def rounded_once(total: Any, channel: Any, table: Any, zero: int, low: int, high: int) -> Any:
    return np.int32(clamped(nearest(np.float64(total) * table[channel]) + zero, low, high))


def rounded_twice(total: Any, channel: Any, table: Any, zero: int, low: int, high: int) -> Any:
    value = scaled(np.int64(total), np.int64(table[0, channel]), np.int64(table[1, channel]))
    return np.int32(clamped(value + zero, low, high))


def rounded_twice_quickly(
    total: Any, channel: Any, table: Any, has_negatives: bool, low: int, high: int
) -> Any:
    factor = table[0, channel], table[1, channel], table[2, channel]
    return clamped(scaled_quickly(total, *factor, has_negatives), low, high)


def is_quick(greatest_sums: Any, shift: Any) -> Any:
    """Which channels `rounded_twice_quickly` can serve."""
    return (greatest_sums < QUICK_SUM_LIMIT) & (shift < 0) & (-shift <= QUICK_SHIFT_LIMIT)


def requantising(
    starts: NDArray[np.int64],
    sums: NDArray[np.int64],
    factor: Factor,
    zero: int,
    limits: tuple[int, int],
) -> Finish:
    """`sums` has the least and the greatest sum that each channel can reach."""
    multiplier, shift = factor
    table = np.array(quick_form(*factor, zero))
    quick_starts = starts.copy()
    for channel in np.flatnonzero(~is_quick(np.abs(sums).max(0), shift)):
        own = Factor(multiplier[channel], shift[channel])
        step = _single_step(sums[0, channel], sums[1, channel], own, zero, limits)
        if step is None:
            table = np.array(factor, np.int32)
            return Finish(starts.astype(np.int32), rounded_twice, table, (zero, *limits))
        # Sums below the step give a product under zero, and the others one of at least zero.
        threshold, value, rises = step
        quick_starts[channel] -= threshold
        table[:, channel] = rises << QUICK_SHIFT_LIMIT, value << 22, 22
    options = (limits[0] < zero, *limits)
    return Finish(
        quick_starts.astype(np.int32), rounded_twice_quickly, table.astype(np.int32), options
    )


def _single_step(
    least: int, most: int, factor: Factor, zero: int, limits: tuple[int, int]
) -> tuple[int, int, int] | None:
    """For a channel that training has all but silenced, with a tiny scale and a huge bias: the
    first sum that gives its greatest output, that output, and 1 if lesser sums give one less."""

    def output(total: int) -> int:
        return int(clamped(scaled(np.int64(total), *factor) + zero, *limits))

    if least < -(2**31) or most >= 2**31 or most - least >= QUICK_SUM_LIMIT or factor.shift > 0:
        return None
    value = output(most)
    rises = value - output(least)
    while rises == 1 and least < most:
        middle = (least + most) // 2
        least, most = (least, middle) if output(middle) == value else (middle + 1, most)
    return (most, value, rises) if rises <= 1 else None
