"""Makes reductions of the variables that a loop only marks, as in `if x[i] < 0: is_valid = False`.

The loop finds whether any iteration did so, or which did last, and the variable is set after it.
"""

from collections.abc import Collection
from dataclasses import replace

from hotloop.analysis import scalars
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, For, Load, Op, Stmt, Var
from hotloop.ir.types import BOOL, I64

_NEVER = build.const(-(2**63))


def with_marks_reduced(body: Body, live_out: Collection[Var]) -> Body:
    needed = {*walk.variables_read(body), *live_out}

    def visit(statements: Body) -> Body:
        return tuple(new for stmt in statements for new in reduced(stmt))

    def reduced(stmt: Stmt) -> Body:
        before: list[Stmt] = []
        after: list[Stmt] = []
        for var, value in _marks(stmt, needed).items() if isinstance(stmt, For) else ():
            assert isinstance(stmt, For)
            if stmt.var in walk.variables(value):
                found = Var(f"{var.name}${stmt.var.name} last", I64)
                start, update = _NEVER, build.op("max", found, stmt.var)
                value = walk.substitution({stmt.var: found})(value)
            else:
                found = Var(f"{var.name}${stmt.var.name} any", BOOL)
                start, update = build.FALSE, Op("or", (found, build.TRUE), BOOL)
            stmt = replace(stmt, body=_noting(stmt.body, var, Assign(found, update)))
            before.append(Assign(found, start, at=stmt.at))
            after += build.when(build.op("ne", found, start), (Assign(var, value, at=stmt.at),))
        return *before, walk.map_bodies(stmt, visit), *after

    return visit(body)


def _marks(loop: For, needed: Collection[Var]) -> dict[Var, Expr]:
    """Each is set in a branch, always to one value that needs at most the loop's counter."""
    values: dict[Var, set[Expr | None]] = {}
    for stmt in walk.statements(loop.body):
        for var in walk.targets(stmt):
            values.setdefault(var, set()).add(stmt.value if isinstance(stmt, Assign) else None)
    read = set(walk.variables_read(loop.body))
    always = {var for stmt in loop.body for var in walk.targets(stmt)}
    marks = {
        var: value
        for var, (value, *others) in values.items()
        if value and not others and var in needed and var not in read and var not in always
        if values.keys().isdisjoint(walk.variables(value)) and not build.may_raise(value)
        if not any(isinstance(part, Load) for part in walk.subexpressions(value))
    }
    if not marks or walk.escapes(loop.body):
        return {}
    carried = (var for var in scalars.exposed(loop.body) if var in values)
    return marks if all(scalars.is_total(var, loop.body) for var in carried) else {}


def _noting(body: Body, var: Var, note: Assign) -> Body:
    return tuple(
        replace(note, at=stmt.at)
        if isinstance(stmt, Assign) and stmt.target == var
        else walk.map_bodies(stmt, lambda inner: _noting(inner, var, note))
        for stmt in body
    )
