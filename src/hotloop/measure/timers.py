"""Counters, and the IR that adds a stretch of code's time to them."""

import copy
import ctypes
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Literal, NamedTuple

from hotloop.errors import HotloopError
from hotloop.ir import build, walk
from hotloop.ir.nodes import Body, Call, Exit, Expr, Position, Scope, Stmt, Var
from hotloop.ir.types import I64

MAX_COUNTERS = 2048


class Lines(NamedTuple):
    """Where the source loops of one nest start. There are several where they were fused."""

    file: str
    numbers: tuple[int, ...]

    @classmethod
    def of(cls, positions: Iterable[Position | None]) -> "Lines":
        known = [at for at in positions if at] or [Position("", 0)]
        numbers = {at.line for at in known if at.file == known[0].file}
        return cls(known[0].file, tuple(sorted(numbers)))


class Counter(NamedTuple):
    """A `nest`'s or a `region`'s time goes on in `more`, which adds no starts. `parallel` is the
    time of a nest's threaded loops, and `tasks` the part of that in which the threads had work.

    An `outer` loop has nests in it, whose time is its `inner`. A loop whose iterations are `shared`
    among threads keeps them `busy` for a time that adds up all threads, as do the counters in it.
    """

    kind: Literal[
        "nest", "more", "declined", "pack", "merge", "parallel", "tasks", "region", "covered",
        "outer", "inner", "shared", "busy",
    ]  # fmt: skip
    nest: Lines | None = None
    name: str = ""


class Tally(NamedTuple):
    seconds: float = 0.0
    starts: int = 0


COVERED = Counter("covered")  # the time in any nest or region, counted once


class Timers:
    """The counters of one compiled signature, as `runtime/native/counters.py` lays them out."""

    def __init__(self) -> None:
        self.words = (ctypes.c_int64 * (1 + 2 * MAX_COUNTERS))()
        self.inseparable: set[str] = set()  # regions whose time includes code fused with them
        self._numbers: dict[tuple[Counter, Lines | None], int] = {}
        self._shared_loop: Lines | None = None
        self._serial = count()

    def within(self, shared_loop: Lines | None) -> "Timers":
        """The same counters, for code in the iterations of that loop."""
        view = copy.copy(self)
        view._shared_loop = shared_loop
        return view

    def word(self, counter: Counter) -> int:
        key = counter, self._shared_loop
        if len(self._numbers) == MAX_COUNTERS and key not in self._numbers:
            raise HotloopError(f"cannot profile a kernel of over {MAX_COUNTERS} nests and phases")
        return self._numbers.setdefault(key, 1 + 2 * len(self._numbers))

    def take(self) -> Iterator[tuple[Counter, Tally]]:
        """The counters so far, by the clock on the wall. They start again from zero."""
        tallies = {}
        for key, word in self._numbers.items():
            tallies[key] = Tally(self.words[word] / 1e9, self.words[word + 1])
            self.words[word] = self.words[word + 1] = 0
        busiest: dict[Lines | None, float] = defaultdict(float)
        for (_, loop), tally in tallies.items():
            busiest[loop] = max(busiest[loop], tally.seconds)
        for (counter, loop), (seconds, starts) in tallies.items():
            if loop:
                wall, busy = (tallies[Counter(kind, loop), None] for kind in ("shared", "busy"))
                if counter.kind in ("parallel", "tasks") and busy.starts > wall.starts:
                    continue  # the threads were taken, so it ran on its caller alone
                # While one thread compiles the others go on, which `busy` leaves out.
                seconds *= wall.seconds / max(wall.seconds, busy.seconds, busiest[loop], 1e-9)
            yield counter, Tally(seconds, starts)

    def timed(self, body: Body, counters: Sequence[Counter], sharers: Expr = build.ONE) -> Body:
        """`sharers` threads run such code at once, so each adds that fraction of its time."""
        if not body or not counters:
            return body
        serial = next(self._serial)
        start, end = Var(f"timer {serial} start", I64), Var(f"timer {serial} end", I64)
        # The clock jumps back when another thread has finished compiling.
        ns = build.op("floordiv", build.op("max", build.sub(end, start), 0), sharers)
        adds = (Call("count", (build.const(self.word(each)), ns)) for each in counters)
        stop = (Call("clock", results=(end,)), *adds)
        inner = {stmt.label for stmt in walk.statements(body) if isinstance(stmt, Scope)}

        def stopping(stmt: Stmt) -> Body:
            leaves = isinstance(stmt, Exit) and stmt.label not in inner
            return (*stop, stmt) if leaves else (stmt,)

        return (Call("clock", results=(start,)), *expanded(body, stopping), *stop)


def expanded(body: Body, rule: Callable[[Stmt], Body]) -> Body:
    """Replaces each statement, at any depth and inner ones first, by those that `rule` gives."""
    inner = (walk.map_bodies(stmt, lambda b: expanded(b, rule)) for stmt in body)
    return tuple(new for stmt in inner for new in rule(stmt))
