"""The operations in one instance of a statement, and the axes that each depends on."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from math import frexp
from typing import Literal, NamedTuple

from hotloop.analysis import scalars
from hotloop.analysis.affine import parse
from hotloop.analysis.sizes import UNKNOWN_TRIP_COUNT
from hotloop.ir import walk
from hotloop.ir.nodes import Assign, Body, Const, Expr, For, Forever, Load, Op, Store, Var
from hotloop.ir.operations import DIVISIONS, DOTS, SPECIAL
from hotloop.ir.types import BOOL, Type

Kind = Literal["add", "multiply", "fma", "divide", "special", "other", "load", "store"]
_FLOAT_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("add", "sub"), "add"),
    **dict.fromkeys(("div", "ratio", "sqrt"), "divide"),
    **dict.fromkeys((*SPECIAL, "fmod"), "special"),
    "mul": "multiply",
    "fma": "fma",
}

STORED = Var("what the statement stores", BOOL)  # among the uses of whatever reads those arrays


class Operation(NamedTuple):
    kind: Kind
    type: Type
    uses: frozenset[Var]  # the axes and outer variables that its result depends on
    element: Load | None = None
    repeats: int = 1  # a guess, within a loop whose trip count depends on data
    name: str = ""


class Chain(NamedTuple):
    """Operations that wait for one another: so many adds, and the others in multiply latencies."""

    adds: int = 0
    others: float = 0


class Update(NamedTuple):
    """A value that feeds its own next value."""

    target: Expr
    chain: Chain
    is_reduction: bool


class Recurrence(NamedTuple):
    """An element that is computed from another of its array, as `x[i]` from `x[i - 1]`."""

    target: Load
    source: Load
    chain: Chain


class Work(NamedTuple):
    operations: tuple[Operation, ...]
    updates: tuple[Update, ...]
    constants: int = 0  # floating values that stay the same throughout
    recurrences: tuple[Recurrence, ...] = ()
    temporaries: int = 0  # floating values that its deepest expression holds at once

    @property
    def element_bytes(self) -> int:
        """The widest data that it handles, which sets how many lanes fill a vector."""
        data = [op.type.bytes for op in self.operations if op.element or op.type.is_float]
        products = (op for op in self.operations if op.kind in ("multiply", "fma"))
        return max([*(data or [8]), *(min(op.type.bytes, 4) for op in products)])


@lru_cache(maxsize=1024)
def work_of(body: Body) -> Work:
    sources: dict[Var, frozenset[Var]] = {}
    seen: set[tuple[Expr, int]] = set()
    changes: Counter[object] = Counter()  # how often each variable and array has been written
    operations: list[Operation] = []
    updates: list[Update] = []
    scalars_read: set[Expr] = set()
    recurrences: list[Recurrence] = []
    depths, written = [0], walk.arrays_written(body)

    def uses(expr: Expr) -> frozenset[Var]:
        parts = list(walk.subexpressions(expr))
        direct = [part for part in parts if isinstance(part, Var)]
        direct += [STORED for part in parts if isinstance(part, Load) and part.array in written]
        return frozenset(source for var in direct for source in sources.get(var, (var,)))

    def count(expr: Expr, repeats: int) -> None:
        if not isinstance(expr, (Op, Load)):
            scalars_read.update([expr] * expr.type.is_float)
            return
        parts = walk.subexpressions(expr)
        named = (p.array if isinstance(p, Load) else p for p in parts if not isinstance(p, Op))
        age = sum(changes[name] for name in named) if changes else 0
        if (expr, age) in seen or parse(expr):
            return
        seen.add((expr, age))
        for operand in walk.operands(expr):
            count(operand, repeats)
        if isinstance(expr, Load):
            operations.append(Operation("load", expr.type, uses(expr), expr, repeats))
        else:
            repeats *= 2 * len(expr.args) if expr.name == "pack" else 1  # widen, shift and merge
            operations.append(
                Operation(_kind(expr), expr.type, uses(expr), None, repeats, expr.name)
            )

    def visit(statements: Body, repeats: int) -> None:
        for stmt in statements:
            if not isinstance(stmt, (Assign, Store)):
                for expr in walk.expressions(stmt):
                    count(expr, repeats)
                for inner in walk.bodies(stmt):
                    visit(
                        inner,
                        repeats * (UNKNOWN_TRIP_COUNT if isinstance(stmt, (For, Forever)) else 1),
                    )
                continue
            value, reduces = stmt.value, scalars.reduction(stmt)
            term = reduces[1] if reduces and stmt.regroup and reduces[0] in ("add", "sub") else None
            if isinstance(term, Op) and term.name == "mul" and term.type.is_float:
                value = Op("fma", (*term.args, stmt.target), value.type)
            elif reduces and isinstance(dot := reduces[1], Op) and dot.name in DOTS:
                value = Op(dot.name, (*dot.args, stmt.target), value.type)
            count(value, repeats)
            depths.append(_temporaries(value) * value.type.is_float)
            if any(chain := _longest(value, stmt.target)):
                updates.append(Update(stmt.target, chain, reduces is not None))
            if isinstance(stmt, Assign):
                sources[stmt.target] = uses(value)
                changes[stmt.target] += 1
            else:
                changes[stmt.target.array] += 1
                recurrences.extend(_recurrences(stmt.target, value))
                operations.append(
                    Operation("store", value.type, uses(stmt.target), stmt.target, repeats)
                )

    visit(body, 1)
    constants = len(scalars_read - sources.keys())
    return Work(tuple(operations), tuple(updates), constants, tuple(recurrences), max(depths))


def _recurrences(target: Load, value: Expr) -> Iterator[Recurrence]:
    for source in walk.subexpressions(value):
        if isinstance(source, Load) and source.array == target.array and source != target:
            yield Recurrence(target, source, _longest(value, source))


def _temporaries(expr: Expr) -> int:
    """Evaluating the most demanding operand first, and taking plain operands from memory."""
    if not isinstance(expr, Op):
        return 0
    needs = sorted(map(_temporaries, expr.args), reverse=True)
    return max((need + waiting for waiting, need in enumerate(needs) if need), default=1)


def _kind(expr: Op) -> Kind:
    if expr.name == "div" and isinstance(divisor := expr.args[1], Const):
        if isinstance(divisor.value, float) and abs(frexp(divisor.value)[0]) == 0.5:
            return "multiply"  # by a power of two's exact reciprocal
    if expr.type.is_float:
        return _FLOAT_KINDS.get(expr.name, "other")
    if expr.name in DOTS:
        return "fma"
    if expr.name in DIVISIONS:  # by a constant, it becomes a shift or a multiply
        return "multiply" if isinstance(expr.args[1], Const) else "divide"
    return "multiply" if expr.name == "mul" else "other"


def _longest(expr: Expr, source: Expr) -> Chain:
    return max(_chains(expr, source), key=sum, default=Chain())


def _chains(expr: Expr, source: Expr) -> Iterator[Chain]:
    """One for each path from a read of the source."""
    if expr == source:
        yield Chain()
    elif isinstance(expr, Op):
        kind = _kind(expr)
        step = {"divide": 3.5, "special": 10, "other": 0.25, "add": 0}.get(kind, 1)
        for adds, others in (chain for arg in expr.args for chain in _chains(arg, source)):
            yield Chain(adds + (kind == "add"), others + step)
