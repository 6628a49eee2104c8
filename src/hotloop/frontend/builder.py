"""The state of one translation: the statements emitted so far, and where in the source we are.

Until `finish` freezes them, bodies are lists. A list within a body is a gap to be filled later.
"""

from __future__ import annotations

import ast
import linecache
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, TypeAlias

from hotloop.errors import CompileError
from hotloop.frontend.values import Value
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Const, Expr, For, If, Load, Op, Position, Raise, Scope, Var
from hotloop.ir.types import I64, Type
from hotloop.limits import MAX_STATEMENTS

if TYPE_CHECKING:
    from hotloop.frontend.frames import Frame

Block: TypeAlias = Any
Mark: TypeAlias = tuple[int, int, int, int, int, dict[Expr, Expr]]


class Captures(Protocol):
    def index_of(self, holder: Any, name: str) -> int | None: ...


class DeadEnd(Exception):
    """Control cannot get past what was just emitted."""


class Builder:
    def __init__(self, math: str, captures: Captures, call: Callable[..., Value]) -> None:
        self.math = math
        self.captures = captures
        self.dots: Collection[str] = ()  # those that the target has instructions for
        self.vector_bytes = 16
        self.has_shortcuts = True
        self._call = call
        self.frame: Frame
        self.at: Position | None = None
        self.regions: tuple[str, ...] = ()  # the `hotloop.counter` regions that we are in
        self.captured: list[Value] = []  # the hidden arguments
        self.captured_slots: tuple[Var, ...] = ()
        self.label = "array"  # what to call the next allocation
        self.block: Block = []
        self.mutable: set[Var] = set()  # may be assigned again while a value refers to them
        self.counters: dict[Expr, Expr | None] = {}  # with the extent of a whole-array loop
        self.nonnegative: set[Expr] = set()
        self.definitions: dict[Var, Expr] = {}
        self.inputs: dict[Var, tuple[int, ...] | None] = {}  # with the path of a number argument
        self.owners: dict[Var, Expr] = {}  # the block that each pointer points into
        self.references: dict[Var, None] = {}  # pointers that hold a count on a block
        self.flags: dict[Expr, Expr] = {}  # the size that each broadcast flag belongs to
        self.allocations: list[tuple[object, str]] = []  # where, and the name of its storage
        self._storage: dict[object, str] = {}
        self.stored: list[frozenset[str]] = []
        self.exchanged: list[frozenset[str]] = []  # storage that changes places in a loop
        self.loop_types: dict[object, dict[str, Value]] = {}
        self.warnings: list[tuple[str, str, int]] = []
        self.recursion_depth: Expr = build.ZERO
        self.tested_flags: list[tuple[int, ...]] = []  # the bool arguments that branches test
        self.routines: dict[object, Any] = {}
        self._names: dict[str, tuple[str, int]] = {}  # with the hint, and its count before
        self._counts: dict[str, int] = {}
        self._known: dict[Expr, Expr] = {}
        self._statements = 0
        self._open_axes = 0  # whole-array loops around this point; reports show their names

    def call(self, function: Value, *args: Value, **keywords: Value) -> Value:
        return self._call(self, function, args, keywords)

    def count_statement(self) -> None:
        self._statements += 1
        if self._statements > MAX_STATEMENTS:
            problem = f"over {MAX_STATEMENTS:,} statements, with calls inlined and tuples unrolled"
            raise self.refuse(
                f"the kernel has {problem}", "Loop over an array, or split the kernel."
            )

    def name(self, hint: str) -> str:
        count = self._counts.get(hint, 0) + 1
        while (name := f"{hint}_{count}" if count > 1 else hint) in self._names:
            count += 1
        self._names[name] = hint, self._counts.get(hint, 0)
        self._counts[hint] = count
        return name

    def fresh(self, hint: str, type: Type) -> Var:
        var = Var(self.name(hint), type)
        # A name is used again after `rewind`.
        self.mutable.discard(var)
        self.counters.pop(var, None)
        self.nonnegative.discard(var)
        for facts in (self.definitions, self.inputs, self.owners, self.references, self.flags):
            facts.pop(var, None)
        return var

    def new_storage(self) -> str:
        """Named after its place in the source, so that translating a loop again finds the same."""
        place = self.frame.path, self.frame.node
        key = place, sum(other == place for other, _ in self.allocations)
        name = self._storage.setdefault(key, f"new {len(self._storage)}")
        self.allocations.append((place, name))
        return name

    def emit(self, stmt: Block) -> None:
        self.block.append(stmt)

    def assign(self, var: Var, value: Expr, regroup: bool = False) -> None:
        if var != value:
            self.block.append(Assign(var, value, regroup, at=self.at))

    def pin(self, expr: Expr, hint: str = "t") -> Expr:
        """The value that `expr` has now, in a form that is free to repeat and cannot change."""
        leaf = expr
        if isinstance(expr, Op) and expr.name == "cast" and expr.type.is_integer:
            leaf = expr.args[0] if expr.args[0].type.is_integer else expr
        if isinstance(leaf, Const) or (isinstance(leaf, Var) and leaf not in self.mutable):
            return expr
        var = self.fresh(hint, expr.type)
        self.assign(var, expr)
        self.definitions[var] = expr
        if self.is_nonnegative(expr):
            self.nonnegative.add(var)
        return var

    def share(self, expr: Expr) -> Expr:
        """A form of `expr` that is free to repeat within one statement."""
        return expr if isinstance(expr, Var) else self.pin(expr)

    def named(self, expr: Expr, hint: str) -> Expr:
        """Like `pin`, but the same expression gives the same variable."""
        if expr in self._known:
            return self._known[expr]
        result = self.pin(expr, hint)
        if self._is_fixed(expr):
            self._known[expr] = result
        return result

    def dimension(self, expr: Expr, hint: str) -> Expr:
        """Like `named`, but fit for an array's shape or strides: never a cast or a counter."""
        result = self.named(expr, hint)
        if isinstance(result, Op) or result in self.counters:
            return self.named(Op("add", (result, build.ZERO), I64), hint)
        return result

    def _is_fixed(self, expr: Expr) -> bool:
        parts = walk.subexpressions(expr)
        return not any(isinstance(part, Load) or part in self.mutable for part in parts)

    def is_nonnegative(self, expr: Expr) -> bool:
        if isinstance(expr, Const):
            return isinstance(expr.value, int) and expr.value >= 0
        if not isinstance(expr, Op) or not expr.type.is_signed:
            return expr in self.nonnegative
        if expr.name == "max":
            return any(map(self.is_nonnegative, expr.args))
        keeps_sign = (
            expr.name in ("min", "floordiv", "mod")
            or (expr.name in ("add", "mul") and expr.type.kind == "pyint")
            or (expr.name == "cast" and expr.type.bits == 64 and expr.args[0].type.is_signed)
        )
        return expr.name == "index" or (keeps_sign and all(map(self.is_nonnegative, expr.args)))

    def leaves(self, expr: Expr) -> Iterator[Expr]:
        """The variables and loads that `expr` was computed from, through pinned values."""
        pending, seen = [expr], set()
        while pending:
            for part in walk.subexpressions(pending.pop()):
                if isinstance(part, Var) and part in self.definitions:
                    if part not in seen:
                        seen.add(part)
                        pending.append(self.definitions[part])
                elif isinstance(part, (Var, Load)):
                    yield part

    def is_in_loop(self) -> bool:
        frame = self.frame
        while not frame.loops and frame.caller is not None:
            frame = frame.caller
        return bool(frame.loops or self._open_axes) or self.recursion_depth != build.ZERO

    def note_test(self, test: Expr) -> None:
        flags = [x for x in walk.variables(test) if x.type.kind == "bool"]
        self.tested_flags += [path for x in flags if (path := self.inputs.get(x))]

    @contextmanager
    def into(self, block: Block, afresh: bool = False) -> Iterator[Block]:
        """Emits into `block`, which may not run; `afresh` if it is another function's."""
        outer, known = self.block, self._known
        self.block, self._known = block, {} if afresh else dict(known)
        try:
            yield block
        finally:
            self.block, self._known = outer, known

    def counter(self, hint: str, start: Expr) -> Var:
        var = self.fresh(hint, I64)
        self.inputs[var] = None
        self.counters[var] = None
        if self.is_nonnegative(start):
            self.nonnegative.add(var)
        return var

    def nest(self, shape: tuple[Expr, ...], body: Callable[[tuple[Expr, ...]], object]) -> None:
        """Emits `body` within one loop for each axis."""

        def level(indices: tuple[Expr, ...]) -> None:
            if len(indices) == len(shape):
                body(indices)
            elif shape[len(indices)] == build.ONE:
                level((*indices, build.ZERO))
            else:
                var = self.counter(f"i{self._open_axes}", build.ZERO)
                self.counters[var] = shape[len(indices)]
                block: Block = []
                self.emit(For(var, build.ZERO, shape[len(indices)], block, at=self.at))
                self._open_axes += 1
                with self.into(block):
                    try:
                        level((*indices, var))
                    except DeadEnd:
                        return
                    finally:
                        self._open_axes -= 1

        level(())

    def mark(self) -> Mark:
        counts = len(self.block), len(self._names), len(self.allocations), len(self.warnings)
        return (*counts, self._statements, dict(self._known))

    def rewind(self, mark: Mark) -> None:
        """Forgets all that was emitted into the current block since `mark`."""
        length, names, allocations, warnings, self._statements, known = mark
        del self.block[length:], self.allocations[allocations:], self.warnings[warnings:]
        while len(self._names) > names:
            _, (hint, count) = self._names.popitem()
            self._counts[hint] = count
        self._known = dict(known)

    def enclose(self, mark: Mark, label: str) -> None:
        """Puts what was emitted since `mark` in a scope, which an `Exit` may leave early."""
        self.block[mark[0] :] = [Scope(label, self.block[mark[0] :], at=self.at)]
        self._known = dict(mark[-1])

    def check(self, failed: Expr, error: str, message: str, *values: Expr) -> None:
        """Raises at run time if `failed`."""
        if failed == build.FALSE or self._known.get(failed) == build.FALSE:
            return
        raised = Raise(error, message, tuple(build.cast(v, I64) for v in values), at=self.at)
        self.emit(raised if failed == build.TRUE else If(failed, (raised,), at=self.at))
        if failed != build.TRUE and self._is_fixed(failed):
            self._known[failed] = build.FALSE

    def fail(self, error: str, message: str) -> NoReturn:
        """Raises at run time, as the plain function would here."""
        self.check(build.TRUE, error, message.replace("{", "{{").replace("}", "}}"))
        raise DeadEnd

    def warn(self, message: str) -> None:
        if self.at is not None and not self.frame.source.is_library:
            self.warnings.append((message, self.at.file, self.at.line))

    def refuse(self, message: str, hint: str = "", node: ast.AST | None = None) -> CompileError:
        """The error for code that cannot be compiled, placed in the user's source."""
        places = []
        frame: Frame | None = self.frame
        while frame is not None:
            if not frame.source.is_library or frame.caller is None:
                places.append((frame.source.file, node or frame.node))
            frame, node = frame.caller, None
        where: Any
        (file, where), *calls = places
        text = linecache.getline(file, where.lineno).rstrip()
        stop = where.end_col_offset if where.end_lineno == where.lineno else None
        start, stop = (
            len(text.encode()[:n].decode(errors="ignore")) for n in (where.col_offset, stop)
        )
        lines = [(name, getattr(call, "lineno", 0)) for name, call in calls]
        chain = tuple((*line, linecache.getline(*line).rstrip()) for line in lines)
        return CompileError(message, file, where.lineno, text, (start, stop), hint, chain)
