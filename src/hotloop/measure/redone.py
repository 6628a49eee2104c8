"""Finds work that a loop repeats with the same inputs, and so could be done once before it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hotloop.analysis import scalars
from hotloop.ir import operations, walk
from hotloop.ir.nodes import (
    Allocate,
    Body,
    Call,
    Exit,
    Expr,
    For,
    Forever,
    Load,
    Op,
    Position,
    Stmt,
    Store,
    Var,
)
from hotloop.measure.timers import Counter

Thing = Var | str  # a variable, or the storage of arrays


class Redone(NamedTuple):
    work: str  # a special function's name, or "" for a whole loop
    at: Position
    loop: Position
    lines: frozenset[int]  # of the loops around the work, and its own
    advice: str = "Move it before that loop."
    counter: Counter | None = None  # that times just this work


def redone(body: Body) -> list[Redone]:
    """Each piece of work is named once, with the outermost loop that repeats it."""
    found: dict[tuple[str, Position], Redone] = {}

    def visit(statements: Body, around: frozenset[int]) -> None:
        for stmt in statements:
            inside = around
            if isinstance(stmt, For | Forever) and stmt.at:
                inside |= {stmt.at.line}
                for work, at, lines in _steady_work(stmt.body, changing(stmt), inside):
                    found.setdefault((work, at), Redone(work, at, stmt.at, lines))
            for inner in walk.bodies(stmt):
                visit(inner, inside)

    visit(body, frozenset())
    whole = {each.at for each in found.values() if not each.work}
    return [each for each in found.values() if not each.work or each.at not in whole]


def inputs(*roots: Expr) -> set[Thing]:
    loads = (expr for expr in walk.subexpressions(*roots) if isinstance(expr, Load))
    return {*walk.variables(*roots), *(name for load in loads for name in load.array.storage)}


def changing(loop: For | Forever) -> set[Thing]:
    """All that may differ from one iteration to the next."""
    assigned = set(walk.variables_set(loop.body))
    found: set[Thing] = {*walk.targets(loop), *assigned.intersection(scalars.exposed(loop.body))}
    found |= carried_storage(loop.body)
    flows = list(_flows(loop.body, set()))
    while new := {t for reads, writes in flows if reads & found for t in writes} - found:
        found |= new
    return found


def carried_storage(body: Body) -> set[Thing]:
    """Arrays that may be read before an iteration has written them."""
    fresh: set[str] = set()
    stored: set[Load] = set()
    read: set[str] = set()
    carried: set[Thing] = set()
    for stmt in walk.statements(body):
        if isinstance(stmt, Allocate):
            fresh |= stmt.array.storage
        roots = (stmt.value, *stmt.target.indices) if isinstance(stmt, Store) else None
        for expr in walk.subexpressions(*(roots or walk.expressions(stmt))):
            if isinstance(expr, Load) and expr not in stored:
                read |= expr.array.storage
        if isinstance(stmt, Store):
            carried |= (stmt.target.array.storage & read) - fresh
            stored.add(stmt.target)
    return carried


def _flows(body: Body, control: set[Thing]) -> Iterator[tuple[set[Thing], set[Thing]]]:
    """What each statement reads, with the conditions that it runs under, and what it writes."""
    for stmt in body:
        reads = control | inputs(*walk.expressions(stmt))
        for inner in walk.statements((stmt,)):
            if any(isinstance(s, Exit) for each in walk.bodies(inner) for s in each):
                control = control | inputs(*walk.expressions(inner))
                reads |= control
        yield reads, _outputs([stmt])
        for each in walk.bodies(stmt):
            yield from _flows(each, reads)


def _outputs(statements: Iterable[Stmt]) -> set[Thing]:
    found: set[Thing] = set()
    for stmt in statements:
        found.update(stmt.target.array.storage if isinstance(stmt, Store) else walk.targets(stmt))
    return found


def _steady_work(
    body: Body, changes: set[Thing], lines: frozenset[int]
) -> Iterator[tuple[str, Position, frozenset[int]]]:
    for stmt in body:
        if stmt.at is None:
            continue
        inside = lines
        if isinstance(stmt, For):
            inside |= {stmt.at.line}
            inner = list(walk.statements((stmt,)))
            reads = inputs(*(expr for each in inner for expr in walk.expressions(each)))
            is_opaque = any(isinstance(each, Call) for each in inner) or walk.escapes((stmt,))
            if not is_opaque and changes.isdisjoint(reads | _outputs(inner)):
                yield "", stmt.at, inside
                continue
        for expr in walk.subexpressions(*walk.expressions(stmt)):
            if isinstance(expr, Op) and expr.name in operations.SPECIAL:
                if changes.isdisjoint(inputs(expr)):
                    yield expr.name, stmt.at, inside
        for each in walk.bodies(stmt):
            yield from _steady_work(each, changes, inside)
