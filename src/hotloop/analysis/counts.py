"""Python integers that only move in small steps, and so need no check for overflow."""

from collections import defaultdict
from collections.abc import Mapping

from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, Op, Stmt, Var
from hotloop.ir.types import I64, PYINT

MAX_STEP = 1024  # a count in such steps needs more than 2**52 of them to overflow


def find_counts(body: Body) -> list[Var]:
    """Each is only ever set to a small number, or to a count give or take one."""
    sources: dict[Var, list[Expr]] = defaultdict(list)
    for stmt in walk.statements(body):
        for var in (var for var in walk.targets(stmt) if var.type == PYINT):
            sources[var] += _origins(stmt.value) if isinstance(stmt, Assign) else [build.FALSE]
    counts = dict(sources)
    while strays := [var for var in counts if not all(each in counts for each in counts[var])]:
        for var in strays:
            del counts[var]
    used = {origin for origins in counts.values() for origin in origins}
    return [var for var, origins in counts.items() if origins or var in used]


def _is_small(expr: Expr) -> bool:
    if isinstance(expr, Op) and expr.name == "cast":
        return expr.args[0].type.kind == "bool"
    if isinstance(expr, Op) and expr.name == "select":
        return all(map(_is_small, expr.args[1:]))
    value = build.integer_value(expr)
    return value is not None and abs(value) <= MAX_STEP


def _origins(value: Expr) -> list[Expr]:
    """What the value is a small step away from, other than zero."""
    if _is_small(value):
        return []
    if isinstance(value, Op) and value.name == "select":
        return [*_origins(value.args[1]), *_origins(value.args[2])]
    if isinstance(value, Op) and value.name in ("add", "sub") and _is_small(value.args[1]):
        return _origins(value.args[0])
    return [value]


def with_unchecked_counts(body: Body, twins: Mapping[Var, Var]) -> Body:
    """Each count gives way to its twin, an `I64`."""
    read = walk.substitution({var: build.cast(twin, PYINT) for var, twin in twins.items()})

    def unchecked(value: Expr) -> Expr:
        if isinstance(value, Op) and value.name == "select" and not _is_small(value):
            return build.select(read(value.args[0]), *map(unchecked, value.args[1:]))
        if isinstance(value, Op) and value.name in ("add", "sub"):
            return build.op(value.name, *map(unchecked, value.args))
        return build.cast(read(value), I64)

    def converted(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Assign) and stmt.target in twins:
            return Assign(twins[stmt.target], unchecked(stmt.value), at=stmt.at)
        inner = walk.map_bodies(stmt, lambda body: tuple(map(converted, body)))
        return walk.map_expressions(inner, read)

    return tuple(map(converted, body)) if twins else body
