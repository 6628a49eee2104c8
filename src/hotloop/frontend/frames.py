"""The local variables of one function while it is translated, and the places where paths meet."""

from __future__ import annotations

import ast
from types import FunctionType
from typing import NamedTuple

from hotloop.frontend.builder import Block
from hotloop.frontend.source import Source
from hotloop.frontend.values import Value
from hotloop.ir.nodes import Position

Variables = dict[str, Value]
RESULT = "result value"  # not an identifier, so no variable has this name


class Arrival(NamedTuple):
    """One path into a join: a gap at its end, and its variables there."""

    gap: Block
    variables: Variables
    at: Position | None = None


class Junction(NamedTuple):
    """Where `break`, `continue` or `return` lead."""

    label: str
    arrivals: list[Arrival]


class Frame:
    def __init__(
        self,
        source: Source,
        function: FunctionType,
        caller: Frame | None,
        returns: Junction,
        enclosing: Frame | None = None,
    ) -> None:
        self.source = source
        self.function = function  # supplies the globals and cells
        self.caller = caller
        self.enclosing = enclosing  # of a function defined within the kernel
        self.returns = returns
        self.node: ast.AST = source.node
        self.variables: Variables = {}
        self.homes: Variables = {}  # the IR variables of the numbers that a loop carries
        self.iterators: set[str] = set()  # names of those that Python can walk only once
        self.loops: list[tuple[Junction, Junction]] = []  # for `break` and for `continue`
        # Tells this copy of the source from other inlined or unrolled ones.
        self.path: tuple[object, ...] = (caller.path, caller.node) if caller else ()
        self.float_powers: list[ast.expr] = []  # powers of integers whose use converts them
        self.kinds: object = None  # of its arguments
        self.depth: int = caller.depth + 1 if caller else 0
        self.branches = 0  # how many run-time conditions and loops we are inside

    def held_values(self) -> list[Value]:
        """Those of its variables, and of its callers'."""
        return [*self.variables.values(), *(self.caller.held_values() if self.caller else ())]


class Closure:
    """A function defined within a kernel."""

    def __init__(self, source: Source, frame: Frame, defaults: Variables) -> None:
        self.source = source
        self.frame = frame
        self.defaults = defaults
