"""Counts a loop in whole periods where its subscripts have `i // w` or `i % w`.

Those are then the counters of two loops, and a third takes what is left over.
"""

from collections.abc import Collection
from dataclasses import replace

from hotloop.analysis.scalars import exposed
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, For, If, Load, Op, Raise, Stmt, Store, Var
from hotloop.ir.types import I64

_OUTCOMES = {"floordiv": 0, "quotient": 0, "mod": 1, "remainder": 1}


def in_periods(whole: Body, live_out: Collection[Var]) -> tuple[Body, list[Expr]]:
    """Also gives the periods, which must be positive."""
    periods: list[Expr] = []
    changing = set(walk.variables_set(whole))

    def visit(body: Body) -> Body:
        return tuple(new for stmt in body for new in split(stmt))

    def split(stmt: Stmt) -> Body:
        if isinstance(stmt, For) and (divisions := _divisions(stmt, changing)):
            periods.append(period := build.cast(divisions[0].args[1], I64))
            lasting = {*(walk.count_reads(whole) - walk.count_reads(stmt.body)), *live_out}
            return _in_two_nests(stmt, divisions, period, lasting)
        return (walk.map_bodies(stmt, visit),)

    return visit(whole), periods


def _divisions(loop: For, changing: set[Var]) -> list[Op]:
    """Those of an innermost loop's counter, if they have one steady divisor and pay for this."""
    inside = list(walk.statements(loop.body))
    if loop.start != build.ZERO or not all(
        isinstance(s, (Assign, Store, If, Raise)) for s in inside
    ):
        return []
    parts = list(dict.fromkeys(walk.all_expressions(loop.body)))
    operations = (part for part in parts if isinstance(part, Op) and part.name in _OUTCOMES)
    found = [op for op in operations if build.uncast(op.args[0]) == loop.var]
    divisors = {build.uncast(op.args[1]) for op in found}
    if len(divisors) != 1 or build.uncast(loop.stop) in divisors:
        return []
    (divisor,) = divisors
    if any(isinstance(e, (Load, Op)) or e in changing for e in walk.subexpressions(divisor)):
        return []
    if any(isinstance(e, Load) or e in changing for e in walk.subexpressions(loop.stop)):
        return []
    subscripts = {
        build.uncast(build.unchecked(i)) for e in parts if isinstance(e, Load) for i in e.indices
    }
    if subscripts.isdisjoint(found):
        return []
    if (size := build.integer_value(divisor)) is not None:
        is_repeat = size.bit_count() == 1 and size < 8  # vectors shuffle those as they are
        return [] if size < 2 or is_repeat else found
    # An array that is written must divide into whole rows.
    targets = (stmt.target for stmt in inside if isinstance(stmt, Store))
    zeros: dict[Expr, Expr] = dict.fromkeys(found, build.ZERO)
    own = walk.substitution(zeros)
    return [] if loop.var in walk.variables(*map(own, targets)) else found


def _in_two_nests(loop: For, divisions: list[Op], period: Expr, lasting: set[Var]) -> Body:
    def along(turn: Expr, length: Expr, suffix: str) -> For:
        phase = Var(f"{loop.var.name} {suffix}", I64)
        values: dict[Expr, Expr] = {
            op: build.cast((turn, phase)[_OUTCOMES[op.name]], op.type) for op in divisions
        }
        values[loop.var] = build.add(build.mul(turn, period), phase)
        own = set(walk.variables_set(loop.body)) - lasting - set(exposed(loop.body))
        names = {var: Var(f"{var.name}${suffix}", var.type) for var in own}
        body = walk.renamed(walk.rewrite(loop.body, walk.substitution(values)), names, {})
        return replace(loop, var=phase, stop=length, body=body)

    count, turn = build.op("max", loop.stop, 0), Var(f"{loop.var.name} by periods", I64)
    turns, rest = (build.op(name, count, period) for name in ("floordiv", "mod"))
    whole = replace(loop, var=turn, stop=turns, body=(along(turn, period, "within one"),))
    return whole, along(turns, rest, "left over")
