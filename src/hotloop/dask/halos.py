"""Finds how far from a window's cut ends its values may differ from the whole array's."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import NamedTuple, TypeAlias

from hotloop.dask.values import Buffer, Place, Unsplittable
from hotloop.ir.nodes import Position

# Tests that may raise count as stores to this, so that some window makes each on the right values.
CHECKS = Buffer("$checks")


class Flow(NamedTuple):
    """A store. In a sweep, it happens at positions from `start` to the length less `margin`."""

    target: Place
    reads: frozenset[Place]
    start: int = 0
    margin: int = 0


class Repeat(NamedTuple):
    trace: Trace
    times: int | None  # None if it is not known beforehand
    at: Position | None


Trace: TypeAlias = Sequence[Flow | Repeat]


class Halos:
    """A buffer's elements are right from `before[buffer]` up to the length less `after[buffer]`,
    and all the way to an end that the window shares with the whole array."""

    def __init__(self, whole_length: int) -> None:
        self.whole_length = whole_length
        self.least_length = 1
        self.before: dict[Buffer, float] = {}
        self.after: dict[Buffer, float] = {}

    def depths(self, buffer: Buffer) -> tuple[float, float]:
        return self.before.get(buffer, -inf), self.after.get(buffer, -inf)

    def follow(self, trace: Trace) -> None:
        for step in trace:
            if isinstance(step, Flow):
                self._store(step)
            else:
                self._repeat(step)

    def _repeat(self, loop: Repeat) -> None:
        done = 0
        while done != loop.times:
            old = dict(self.before), dict(self.after)
            self.follow(loop.trace)
            if old == (self.before, self.after):
                return
            done += 1
            if loop.times is None and done > 2 * len(self.before) + 2:
                reason = "its halo grows with a number of steps that is not known beforehand"
                raise Unsplittable(reason, loop.at)
            if self.least_length >= self.whole_length:
                return  # every window is the whole array

    def _store(self, flow: Flow) -> None:
        target = flow.target
        before, after = self.depths(target.buffer)
        sources = [(read, *self.depths(read.buffer)) for read in flow.reads]
        needed: list[float] = [self.least_length]
        if target.anchor == "position":
            start = max([flow.start, *(depth - read.low for read, depth, _ in sources)])
            margin = max([flow.margin, *(depth + read.high for read, _, depth in sources)])
            before, after = max(before, start + target.low), max(after, margin - target.low)
            needed.append(start + margin + 1)
        elif target.anchor == "start":
            before = max(before, target.high + 1)
            needed += [read.high + depth + 1 for read, _, depth in sources]
        else:
            after = max(after, -target.low)
            needed += [depth - read.low for read, depth, _ in sources]
        self.before[target.buffer], self.after[target.buffer] = before, after
        self.least_length = int(max(needed))
