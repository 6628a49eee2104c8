"""Rounds int8 sums with two float32 multiply-adds, where that gives the reference's bytes.

A channel's output is a staircase of its sum, with at most 255 steps. So is a rounded line, and the
two are equal if each step is at the same sum. Most steps lie far enough between two sums for any
nearly right line to do. `fitted` tries ways to split the slope in two until the rest are right.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hotloop.hints import fused
from hotloop.network.rounding import clamped

ROUNDER = 3 << 22  # a float32 this large is whole, and holds what is added to it in its low bits
ROUNDER_BITS = int(np.float32(ROUNDER).view(np.int32))
MOST_ERROR = 2.0**-22  # of a line, as a share of its sum
# In float64, as `fused` is outside kernels, a line this near to a step could still tie.
LEAST_MARGIN = 2.0**-28
LONE_STEP_SUM = 1 << 22  # where the step of a channel that has only one is moved to
MAX_CHANNELS, MAX_CLOSE_STEPS = 2048, 64  # beyond these, a search would slow the load
# The first factors that are tried, in batches: few channels need more than the first.
_GAINS = np.split((1 + np.arange(512) * 0.6180339887 % 1).astype(np.float32), [4, 32])

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


class Staircase(NamedTuple):
    """`output(sums)` gives each channel's bytes, along the last axis. Up to the reference's own
    errors, that is the nearest integer to `(sum +- nudge) * slope + zero`, within the limits, where
    the nudge has the sign of the sum and is 0, or from a half to 1."""

    output: Callable[[Integers], Any]
    slopes: Floats
    nudges: Floats
    zero: int
    limits: tuple[int, int]


class _Steps(NamedTuple):
    """Each is the first sum at which a channel's output is above a height, less the zero point."""

    channels: Integers
    sums: Integers
    heights: Floats


def along_line(
    total: Any, channel: Any, table: Any, has_negatives: bool, low: int, high: int
) -> Any:
    """The low bits of the result are the output."""
    value, nudge = np.float32(total), table[1, channel]
    value = fused(value, table[0, channel], np.copysign(nudge, value) if has_negatives else nudge)
    bits = fused(value, table[2, channel], table[3, channel]).view(np.int32)
    return clamped(bits, ROUNDER_BITS + low, ROUNDER_BITS + high)


def fitted(stairs: Staircase, sums: Integers) -> tuple[Integers, NDArray[Any], bool] | None:
    """What to add to each channel's sums, and the `table` and `has_negatives` of `along_line`.
    `sums` has the least and the greatest that each channel can reach."""
    if sums.shape[1] > MAX_CHANNELS:
        return None
    least, most = (stairs.output(row).astype(np.int64) for row in sums)
    has_negatives = bool(stairs.nudges.any() and least.min() < stairs.zero)
    table = np.zeros((4, len(least)), np.float32)
    table[3] = ROUNDER + least  # with no slope, this serves a channel whose output is constant

    outputs = np.arange(least.min() + 1, most.max() + 1)[:, None]
    heights = outputs - stairs.zero - 0.5
    is_reached = (least < outputs) & (outputs <= most)
    places = heights / np.where(least < most, stairs.slopes, 1) - np.sign(heights) * stairs.nudges
    firsts = np.rint(places * is_reached).astype(np.int64)
    firsts += stairs.output(firsts) < outputs

    # Training leaves some channels all but silent, with a tiny slope and a huge bias.
    is_lone = (most == least + 1) & (sums[1] - sums[0] < LONE_STEP_SUM)
    moves = (LONE_STEP_SUM - (firsts * is_reached).sum(0)) * is_lone
    table[:3, is_lone] = np.array([[1], [0.5], [0.5 / LONE_STEP_SUM]])

    is_open = (least < most) & ~is_lone
    margins = 0.5 - np.abs(firsts - places - 0.5)
    is_close = margins <= (np.abs(places) + 2) * MOST_ERROR + LEAST_MARGIN * np.abs(
        places / heights
    )
    is_close &= is_reached & is_open
    if is_close.sum(0).max() > MAX_CLOSE_STEPS:
        return None
    rows, channels = np.nonzero(is_close)
    steps = _Steps(channels, firsts[is_close], heights[rows, 0])
    table[3, is_open] = ROUNDER + stairs.zero
    for gains in _GAINS:
        factors = _factors(stairs, gains)
        works = _works(steps, factors, has_negatives) & is_open[:, None]
        solved = np.flatnonzero(works.any(1))
        table[:3, solved] = factors[:, solved, works[solved].argmax(1)]
        is_open[solved] = False
        if not is_open.any():
            return moves, table, has_negatives
        steps = _Steps(*(column[is_open[steps.channels]] for column in steps))
    return None


def _factors(stairs: Staircase, gains: NDArray[np.float32]) -> NDArray[np.float32]:
    """The first three rows of a table, by channel and gain."""
    rows = gains, stairs.nudges[:, None] * gains, stairs.slopes[:, None] / gains
    return np.array(np.broadcast_arrays(*rows), np.float32)


def _works(steps: _Steps, factors: NDArray[np.float32], has_negatives: bool) -> NDArray[np.bool_]:
    """By channel and gain, whether the line passes each step's height just before its sum. Every
    product and sum here is exact in float64."""
    gains, nudges, slopes = factors[:, steps.channels].astype(np.float64)

    def excess(sums: Integers) -> Any:
        values = sums.astype(np.float32)[:, None]
        values = values * gains + (np.copysign(nudges, values) if has_negatives else nudges)
        return values.astype(np.float32) * slopes - steps.heights[:, None]

    is_right = (excess(steps.sums - 1) < -LEAST_MARGIN) & (excess(steps.sums) > LEAST_MARGIN)
    works = np.ones(factors.shape[1:], bool)
    wrong_steps, wrong_gains = np.nonzero(~is_right)
    works[steps.channels[wrong_steps], wrong_gains] = False
    return works
