"""Emits the variables, branches and loops that C and Fortran have in common.

A variable of the source is one IR variable, assigned as often as the source does. `webs` and
`positions` tidy that afterwards.
"""

import ast
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from hotloop.captures import Captures
from hotloop.errors import CompileError, InternalError
from hotloop.foreign.files import error_at
from hotloop.foreign.inductions import Trace
from hotloop.frontend.builder import Block, Builder
from hotloop.frontend.finish import freeze
from hotloop.frontend.scalars import is_accumulation
from hotloop.ir import build, walk
from hotloop.ir.nodes import (
    Array,
    Assign,
    Exit,
    Expr,
    For,
    If,
    Load,
    Op,
    Position,
    Scope,
    Store,
    Var,
)
from hotloop.ir.types import I64, Type
from hotloop.limits import MAX_CALL_DEPTH

Place = Var | Load


def _no_python(*_: object) -> NoReturn:
    raise InternalError("a loaded function called Python")


class Retry(Exception):
    """`reaches` has grown, so what was emitted so far assumed too much."""


class Emitter(Builder):
    at: Position

    def __init__(self, math: str, routine: str, at: Position) -> None:
        super().__init__(math, Captures(), _no_python)
        self.routine = routine
        self.at = at
        self.prologue: Block = []  # runs before all else
        self.stems: dict[Var, str] = {}  # the source's variables, with their names there
        self.fitting: dict[Var, Type] = {}  # `I64` variables whose values also fit that type
        self.tables: dict[Array, dict[tuple[Expr, ...], Expr]] = {}  # arrays that never change
        self.homes: dict[Array, Block] = {}  # the block in which each local array was allocated
        self.pointer_count = 0
        self.reaches: dict[int, frozenset[str]] = {}  # the storage of each pointer that moves
        self.moving: set[Array] = set()  # what such pointers hold
        self.labels: dict[str, str] = {}  # of the scopes that a `goto` may leave
        self._open: list[Block] = [self.block, self.prologue]
        self._calls: list[tuple[str, Position]] = []

    def refuse(self, message: str, hint: str = "", node: ast.AST | None = None) -> CompileError:
        calls = tuple((at.file, at.line) for _, at in reversed(self._calls))
        return error_at(self.at.file, self.at.line, message, hint, calls)

    def new_storage(self) -> str:
        name = f"new {len(self.allocations)}"
        self.allocations.append((self.at, name))
        return name

    @contextmanager
    def inlining(self, name: str) -> Iterator[None]:
        if name == self.routine or any(name == caller for caller, _ in self._calls):
            raise self.refuse(f"{name} is recursive, which is not supported", "Write it as a loop.")
        if len(self._calls) >= MAX_CALL_DEPTH:
            raise self.refuse(f"calls are nested too deeply: the limit is {MAX_CALL_DEPTH}")
        self._calls.append((name, self.at))
        labels, self.labels = self.labels, {}
        yield
        self.labels = labels
        self.at = self._calls.pop()[1]

    @contextmanager
    def apart(self, block: Block | None = None) -> Iterator[Block]:
        """Collects statements in a block, which the caller puts in its place."""
        at = self.at
        with self.into([] if block is None else block, afresh=block is not None) as inner:
            self._open.append(inner)
            yield inner
            self._open.pop()
        self.at = at

    def is_open(self, block: Block) -> bool:
        return any(block is each for each in self._open)

    @contextmanager
    def scope(self, hint: str) -> Iterator[str]:
        """Gives the label with which `leave` goes to the end of what is emitted within."""
        label = self.name(hint)
        with self.apart() as block:
            yield label
        self.emit(Scope(label, block, at=self.at))

    def with_jumps(
        self,
        labels: Sequence[str | None],
        jumps: Sequence[Collection[str]],
        emit: Callable[[int], object],
    ) -> None:
        """Emits a list of statements by their numbers. Each may have a label, and jumps within it.
        A jump to a later statement of the list leaves a scope that ends there."""
        places = {label: place for place, label in enumerate(labels) if label}
        ahead = [
            (start, places[label])
            for start, targets in enumerate(jumps)
            for label in targets
            if places.get(label, 0) > start
        ]

        def run(first: int, stop: int) -> None:
            inside = [(start, end) for start, end in ahead if first <= start and end <= stop]
            if inside:
                start, end = min(inside)[0], max(end for _, end in inside)
                run(first, start)
                ahead[:] = [jump for jump in ahead if jump[1] != end]
                with self.scope("goto") as self.labels[labels[end] or ""]:
                    run(start, end)
                del self.labels[labels[end] or ""]
                first = end
            for number in range(first, stop):
                emit(number)

        run(0, len(labels))

    def jump(self, label: str) -> None:
        if label not in self.labels:
            hint = "It can go forwards, to a statement in its own block or one around that."
            raise self.refuse(f"this `goto` cannot reach {label}", hint)
        self.leave(self.labels[label])

    def leave(self, label: str, condition: Expr = build.TRUE) -> None:
        self.branch(condition, lambda: self.emit(Exit(label, at=self.at)))

    def variable(self, name: str, type: Type, value: Expr | None = None) -> Var:
        var = Var(f"{name}#{len(self.stems)}", type)
        self.stems[var] = name
        self.mutable.add(var)
        self.assign(var, build.const(0, type) if value is None else value)
        return var

    def write(self, place: Place, value: Expr) -> None:
        if isinstance(value, Op) and value.name in ("add", "mul") and value.args[1] == place:
            value = value._replace(args=value.args[::-1])
        regroup = self.math != "exact" and is_accumulation(place, value)
        if isinstance(place, Var):
            self.assign(place, value, regroup)
        elif place.array in self.tables:
            message = f"`{place.array.name}` is a constant here, and cannot be set"
            raise self.refuse(message, "Make it a parameter, and pass a NumPy array.")
        else:
            self.emit(Store(place, value, regroup, at=self.at))

    def read(self, place: Expr) -> Expr:
        if isinstance(place, Load) and place.array in self.tables:
            return self.tables[place.array].get(place.indices, place)
        return place

    def branch(
        self,
        condition: Expr,
        then: Callable[[], object],
        otherwise: Callable[[], object] = lambda: None,
    ) -> None:
        """An arm that cannot run is not translated."""
        if (known := build.integer_value(condition)) is not None:
            (then if known else otherwise)()
            return
        with self.apart() as taken:
            then()
        with self.apart() as skipped:
            otherwise()
        self.emit(If(condition, taken, skipped, at=self.at))

    def count(self, var: Var, limit: Expr, step: Expr, body: Block) -> None:
        """Runs `body` while `var`, from the value it has, stops short of the `I64` `limit`."""
        first, limit = self.pin(var, "first"), self.pin(limit, "limit")
        counter = self.fresh(self.stems[var], I64)
        self.fitting[counter] = var.type
        start = build.cast(first, I64)
        if step == build.ONE:
            setting: Block = [Assign(var, build.cast(counter, var.type), at=self.at)]
            ending: Block = [Assign(var, build.cast(build.op("max", start, limit), var.type))]
        else:
            size = build.op("abs", step)
            forwards = build.op("gt", step, 0)
            distance = build.select(forwards, build.sub(limit, start), build.sub(start, limit))
            start, limit = build.ZERO, build.ceil_div(distance, size)
            setting, ending = (
                self._moved([(var, first, step)], steps)
                for steps in (counter, build.op("max", limit, 0))
            )
        steps = Trace(freeze([setting, body])).steps()
        steps.pop(var, None)
        moving = (
            each
            for each in steps
            if each in self.stems and counter not in walk.variables(steps[each])
        )
        moves = [(each, self.pin(each), self.pin(steps[each], "step")) for each in moving]
        block: Block = [setting, *self._moved(moves, build.sub(counter, start)), body]
        self.emit(For(counter, start, limit, block, at=self.at))
        self.emit(ending)
        self.emit(self._moved(moves, build.op("max", build.sub(limit, start), 0)))

    def _moved(self, moves: list[tuple[Var, Expr, Expr]], steps: Expr) -> Block:
        """Sets each variable from its first value and its step, so that no iteration needs the one
        before for that."""
        code: Block = []
        for var, first, step in moves:
            position = self.fresh(self.stems[var], I64)
            self.fitting[position] = var.type if var.type.is_signed else I64
            value = build.add(build.cast(first, I64), build.mul(steps, step))
            code.append(Assign(position, value, at=self.at))
            code.append(Assign(var, build.cast(position, var.type), at=self.at))
        return code

    def each(self, extents: tuple[Expr, ...], body: Callable[[tuple[Expr, ...]], object]) -> None:
        """Emits `body` for every offset in a box, with the first axis innermost."""
        if not extents:
            body(())
            return
        counter = self.fresh(f"i{len(extents)}", I64)
        self.fitting[counter] = I64
        with self.apart() as block:
            self.each(extents[:-1], lambda inner: body((*inner, counter)))
        self.emit(For(counter, build.ZERO, extents[-1], block, at=self.at))

    def evaluate(self, expr: Expr) -> None:
        """Drops a value, but not the exception that it may raise."""
        if any(isinstance(part, Load) for part in walk.subexpressions(expr)):
            self.pin(expr)
