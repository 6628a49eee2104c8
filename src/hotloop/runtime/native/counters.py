"""The clock and the counters of a build that is being profiled. No other build calls them."""

from __future__ import annotations

from hotloop.runtime.native.calls import Context
from hotloop.runtime.native.language import atomic_add
from hotloop.runtime.native.workers import now_ns


def clock(context: Context) -> int:
    """The first word of the counters is the time spent compiling, which does not count."""
    return now_ns() - context.call.program.counters[0]


def count(context: Context, word: int, ns: int) -> None:
    atomic_add(context.call.program.counters[word], ns)
    atomic_add(context.call.program.counters[word + 1], 1)
