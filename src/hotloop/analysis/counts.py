"""Python integers that only move in small steps, and so need no check for overflow."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, Function, Op, Stmt, Var
from hotloop.ir.ranges import Bounds, Ranges, bounds
from hotloop.ir.types import I64, PYINT

MAX_STEP = 1024  # a count in such steps needs more than 2**52 of them to overflow
MAX_START = 2**60  # no array is longer


def find_counts(body: Body, given: Collection[Var] = ()) -> list[Var]:
    """Each is only ever set to a modest number, or to a count give or take a step. The `given`
    variables may start from any value."""
    sizes = walk.variables(*(size for array in walk.arrays(body) for size in array.shape))
    starts = Ranges(dict.fromkeys(sizes, Bounds(0, MAX_START)))
    sources: dict[Var, list[Expr]] = defaultdict(list, {var: [build.FALSE] for var in given})
    for stmt in walk.statements(body):
        for var in (var for var in walk.targets(stmt) if var.type == PYINT):
            value = stmt.value if isinstance(stmt, Assign) else None
            sources[var] += _origins(value, starts) if value else [build.FALSE]
    counts = dict(sources)
    while strays := [var for var in counts if not all(each in counts for each in counts[var])]:
        for var in strays:
            del counts[var]
    used = {origin for origins in counts.values() for origin in origins}
    return [var for var, origins in counts.items() if origins or var in used]


def _is_step(expr: Expr) -> bool:
    return max(map(abs, bounds(expr))) <= MAX_STEP


def _origins(value: Expr, starts: Ranges) -> list[Expr]:
    """What the value is a step away from, other than modest numbers."""
    if max(map(abs, starts.bounds(value))) <= MAX_START:
        return []
    if isinstance(value, Op) and value.name == "select":
        return [*_origins(value.args[1], starts), *_origins(value.args[2], starts)]
    if isinstance(value, Op) and value.name in ("add", "sub") and _is_step(value.args[1]):
        return _origins(value.args[0], starts)
    return [value]


def with_unchecked_counts(body: Body, twins: Mapping[Var, Var]) -> Body:
    """Each count gives way to its twin: an `I64`, or itself."""
    read = walk.substitution({var: build.cast(twin, PYINT) for var, twin in twins.items()})

    def unchecked(value: Expr) -> Expr:
        if isinstance(value, Op) and value.name == "select":
            return build.select(read(value.args[0]), *map(unchecked, value.args[1:]))
        if isinstance(value, Op) and value.name in ("add", "sub"):
            return build.op(value.name, *map(unchecked, value.args))
        return build.cast(read(value), I64)

    def converted(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Assign) and (twin := twins.get(stmt.target)):
            return Assign(twin, build.cast(unchecked(stmt.value), twin.type), at=stmt.at)
        inner = walk.map_bodies(stmt, lambda body: tuple(map(converted, body)))
        return walk.map_expressions(inner, read)

    return tuple(map(converted, body)) if twins else body


def without_checks_on_counts(function: Function) -> Function:
    counts = find_counts(function.body, function.params)
    return replace(function, body=with_unchecked_counts(function.body, {v: v for v in counts}))
