"""Counters, and the IR that adds a stretch of code's time to them."""

import ctypes
from collections.abc import Callable, Iterable, Sequence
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
    """A `nest`'s time goes on in `more`, which adds no starts. `parallel` is the time of its
    threaded loops, and `tasks` the part of that in which the threads had work."""

    kind: Literal[
        "nest", "more", "declined", "pack", "merge", "parallel", "tasks", "region", "covered"
    ]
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
        self._numbers: dict[Counter, int] = {}
        self._serial = count()

    def word(self, counter: Counter) -> int:
        if len(self._numbers) == MAX_COUNTERS and counter not in self._numbers:
            raise HotloopError(f"cannot profile a kernel of over {MAX_COUNTERS} nests and phases")
        return self._numbers.setdefault(counter, 1 + 2 * len(self._numbers))

    def take(self) -> dict[Counter, Tally]:
        """The counters so far, which start again from zero."""
        tallies = {}
        for counter, word in self._numbers.items():
            tallies[counter] = Tally(self.words[word] / 1e9, self.words[word + 1])
            self.words[word] = self.words[word + 1] = 0
        return tallies

    def timed(self, body: Body, counters: Sequence[Counter], sharers: Expr = build.ONE) -> Body:
        """`sharers` threads run such code at once, so each adds that fraction of its time."""
        if not body or not counters:
            return body
        serial = next(self._serial)
        start, end = Var(f"timer {serial} start", I64), Var(f"timer {serial} end", I64)
        ns = build.op("floordiv", build.sub(end, start), sharers)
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
