"""What becomes of a convolution's sum: each function here takes it and its output channel."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hotloop.network import lines
from hotloop.network.rounding import (
    clamped,
    factors_of,
    nearest,
    quick_form,
    scaled,
    scaled_quickly,
)
from hotloop.network.target import target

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
    slopes: NDArray[np.float64],
    zero: int,
    limits: tuple[int, int],
    rounds_once: bool,
) -> Finish:
    """The quickest way to the reference's bytes. `sums` has the least and the greatest sum that
    each channel can reach."""
    greatest_sums, options = np.abs(sums).max(0), (zero, *limits)
    if rounds_once:
        plain = Finish(starts.astype(np.int32), rounded_once, slopes, options)
        nudges = np.zeros(len(slopes))
    else:
        multiplier, shift = factor = factors_of(slopes)
        plain = Finish(starts.astype(np.int32), rounded_twice, np.array(factor, np.int32), options)
        slopes = np.ldexp(multiplier, shift - 31)
        nudges = (shift < 0) * 2**30 / np.maximum(multiplier, 1)
        greatest_sums <<= np.clip(shift, 0, 31) * (greatest_sums < 2**31)

    def output(totals: Any) -> Any:
        return plain.function(totals, np.arange(len(slopes)), plain.table, *options)

    if target().has_fma and greatest_sums.max() < 2**31:  # beyond that, the reference wraps
        if line := lines.fitted(lines.Staircase(output, slopes, nudges, zero, limits), sums):
            moves, table, has_negatives = line
            moved = (starts + moves).astype(np.int32)
            return Finish(moved, lines.along_line, table, (has_negatives, *limits))
    if rounds_once or not is_quick(greatest_sums, shift).all():
        return plain
    table = np.array(quick_form(*factor, zero), np.int32)
    return Finish(plain.starts, rounded_twice_quickly, table, (limits[0] < zero, *limits))
