"""Frees a loop whose iterations only hand on what they have read, as `previous = x[i]` does.

The first few iterations run as written. Each of the others works those values out again.
"""

from collections.abc import Collection
from dataclasses import replace
from itertools import islice

from hotloop.analysis import scalars
from hotloop.analysis.values import with_a_name_for_each_value
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, For, Forever, If, Load, Op, Raise, Stmt, Store, Var
from hotloop.ir.operations import SPECIAL

MAX_DELAY = 4
MAX_NODES = 60  # of a value that is worked out again

Values = dict[Var, Expr | None]  # None is one that cannot be


def without_delays(whole: Body, live_out: Collection[Var]) -> Body:
    assigned = {stmt.target for stmt in walk.statements(whole) if isinstance(stmt, Assign)}

    def visit(body: Body) -> Body:
        return tuple(new for stmt in body for new in freed(stmt))

    def has_plain_bounds(loop: For) -> bool:
        """The guard keeps such a start small, so a few can be added to it."""
        ends = walk.subexpressions(loop.start, loop.stop)
        is_steady = not any(isinstance(e, Load) or e in walk.variables_set(loop.body) for e in ends)
        return is_steady and assigned.isdisjoint(walk.variables(loop.start))

    def freed(stmt: Stmt) -> Body:
        if isinstance(stmt, For) and has_plain_bounds(stmt) and _has_own_elements(stmt):
            carried = [v for v in scalars.exposed(stmt.body) if v in walk.variables_set(stmt.body)]
            handed, delay = _handed_on(stmt, carried)
            if handed and all(var in handed or scalars.is_total(var, stmt.body) for var in carried):
                elsewhere = walk.count_reads(whole) - walk.count_reads(stmt.body)
                # A loop around may bring it back to what it left.
                lasting = {*elsewhere, *live_out, *_kept_for(stmt, whole)}
                return _in_two_parts(stmt, handed, delay, lasting, carried)
        return (walk.map_bodies(stmt, visit),)

    return visit(whole)


def _kept_for(loop: For, whole: Body) -> list[Var]:
    """The variables that the innermost loop around it does not set afresh."""
    outer = (stmt for stmt in walk.statements(whole) if isinstance(stmt, (For, Forever)))
    around = [each for each in outer if any(stmt is loop for stmt in walk.statements(each.body))]
    return scalars.exposed(around[-1].body) if around else []


def _has_own_elements(loop: For) -> bool:
    """Whether it is an innermost loop whose iterations look independent but for scalars."""
    inside = list(walk.statements(loop.body))
    if not all(isinstance(stmt, (Assign, Store, If, Raise)) for stmt in inside):
        return False
    targets = {stmt.target for stmt in inside if isinstance(stmt, Store)}
    written = {name for target in targets for name in target.array.storage}
    loads = (part for part in walk.all_expressions(loop.body) if isinstance(part, Load))
    return all(load in targets for load in loads if load.array.storage & written)


def _handed_on(loop: For, carried: list[Var]) -> tuple[dict[Var, Expr], int]:
    """What variables hold as an iteration starts, in terms of its counter; and how many iterations
    must have run for that to be so."""
    if not carried:
        return {}, 0
    changing = set(walk.variables_set(loop.body))
    written = {name for array in walk.arrays_written(loop.body) for name in array.storage}
    ends = _followed(loop.body, {}, written, is_sure=True)
    earlier = walk.substitution({loop.var: build.sub(loop.var, 1)})
    handed: dict[Var, Expr] = {}
    for delay in range(MAX_DELAY):
        found = {
            var: earlier(walk.substitution(handed)(value))
            for var in carried
            if var not in handed and (value := ends.get(var))
            if changing.intersection(walk.variables(value)) <= handed.keys()
        }
        if not found:
            return handed, delay
        handed |= found
    return handed, MAX_DELAY


def _followed(body: Body, values: Values, written: set[str], is_sure: bool) -> Values:
    """The values after `body`, in terms of those before the iteration."""

    def known(expr: Expr) -> Expr | None:
        for part in walk.subexpressions(expr):
            is_costly = isinstance(part, Op) and part.name in SPECIAL
            is_stale = isinstance(part, Load) and bool(part.array.storage & written)
            can_fail = isinstance(part, Load) or build.is_checked(part)
            if is_costly or is_stale or (can_fail and not is_sure):
                return None
        used = {var: values[var] for var in walk.variables(expr) if var in values}
        layouts = (a for e in walk.subexpressions(expr) if isinstance(e, Load) for a in [e.array])
        if None in used.values() or any(array.data in values for array in layouts):
            return None
        return _if_small(walk.substitution({var: x for var, x in used.items() if x})(expr))

    values = dict(values)
    for stmt in body:
        if isinstance(stmt, Assign):
            values[stmt.target] = known(stmt.value)
        elif isinstance(stmt, If) and (changed := walk.variables_set((stmt,))):
            test = known(stmt.condition)
            arms = [_followed(arm, values, written, is_sure=False) for arm in walk.bodies(stmt)]
            for var in changed:
                one, other = (arm.get(var, var) for arm in arms)
                values[var] = test and one and other and _if_small(build.select(test, one, other))
    return values


def _if_small(value: Expr) -> Expr | None:
    return value if len([*islice(walk.subexpressions(value), MAX_NODES)]) < MAX_NODES else None


def _in_two_parts(
    loop: For, handed: dict[Var, Expr], delay: int, lasting: set[Var], carried: list[Var]
) -> Body:
    def named(variables: Collection[Var], suffix: str) -> dict[Var, Var]:
        return {var: Var(f"{var.name}${suffix}", var.type) for var in variables}

    own = [var for var in walk.variables_set((loop,)) if var not in lasting and var not in carried]
    middle = build.add(loop.start, delay)
    opening: list[Stmt] = []
    for number in range(delay):
        place, names = build.add(loop.start, number), named(own, f"early{number}")
        copy = walk.renamed((Assign(loop.var, place, at=loop.at), *loop.body), names, {})
        opening += build.when(build.op("lt", place, loop.stop), copy)

    given = named(handed, "given")
    recalled = (Assign(given[var], value, at=loop.at) for var, value in handed.items())
    body = walk.renamed(loop.body, given, {})
    kept = [var for var in walk.variables_set(body) if var not in given.values()]
    rest = replace(loop, start=middle, body=with_a_name_for_each_value((*recalled, *body), kept))

    at_the_end = walk.substitution({loop.var: loop.stop})
    last = tuple(Assign(v, at_the_end(x), at=loop.at) for v, x in handed.items() if v in lasting)
    closing = build.when(build.op("lt", middle, loop.stop), last) if last else ()
    return *opening, rest, *closing
