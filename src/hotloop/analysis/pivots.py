"""Frees a loop whose iterations all read one element that one of them may write.

Such is Dijkstra's `d[v] = min(d[v], d[u] + w[u, v])`. Iteration `u` runs first, and each of the
others takes the value from before or after it, as it would have.
"""

from collections.abc import Collection
from dataclasses import replace

from hotloop.analysis import scalars
from hotloop.analysis.affine import parse
from hotloop.analysis.symbols import Symbols
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, For, If, Load, Op, Raise, Stmt, Store, Var
from hotloop.ir.types import I64


def with_pivots_first(whole: Body, live_out: Collection[Var], symbols: Symbols) -> Body:
    def visit(body: Body) -> Body:
        return tuple(new for stmt in body for new in freed(stmt))

    def freed(stmt: Stmt) -> Body:
        if isinstance(stmt, For) and stmt.var in symbols and (found := _pivot(stmt, symbols)):
            own, inside = set(walk.variables_set(stmt.body)), walk.count_reads(stmt.body)
            reads = walk.count_reads(whole)
            is_carried = own.intersection((*live_out, *scalars.exposed(stmt.body)))
            is_own = not is_carried and all(inside[var] == reads[var] for var in own)
            if is_own and _counts_from_the_front(stmt, symbols):
                return _around(stmt, *found)
        return (walk.map_bodies(stmt, visit),)

    return visit(whole)


def _counts_from_the_front(loop: For, symbols: Symbols) -> bool:
    """From a negative start, two iterations could share an element."""
    start = build.integer_value(loop.start)
    return symbols.rule_out(build.op("lt", loop.start, 0)) if start is None else start >= 0


def _pivot(loop: For, symbols: Symbols) -> tuple[Load, int] | None:
    """The element and the axis that the loop runs along, if nothing else ties its iterations."""
    inside = list(walk.statements(loop.body))
    if not all(isinstance(stmt, (Assign, Store, If, Raise)) for stmt in inside):
        return None
    targets = list(dict.fromkeys(stmt.target for stmt in inside if isinstance(stmt, Store)))
    written = {name for target in targets for name in target.array.storage}
    loads = (part for part in walk.all_expressions(loop.body) if isinstance(part, Load))
    others = {load for load in loads if load.array.storage & written} - set(targets)
    ends = loop.start, loop.stop
    if len(others) != 1 or any(parse(end, symbols) is None for end in ends):
        return None
    (pivot,) = others
    rivals = {
        a: [b for b in targets if a.array.storage & b.array.storage] for a in (pivot, *targets)
    }
    if any(len(each) > 1 for each in rivals.values()):
        return None
    (target,) = rivals[pivot]
    if target.array != pivot.array or not all(_is_own(each, loop.var, symbols) for each in targets):
        return None
    axis = list(map(build.unchecked, target.indices)).index(loop.var)
    place = pivot.indices[axis]
    is_in_line = pivot == _at(target, axis, place)
    return (pivot, axis) if is_in_line and _is_found_ahead(place, loop, symbols) else None


def _is_found_ahead(index: Expr, loop: For, symbols: Symbols) -> bool:
    """Whether it comes from data, and can be worked out before the loop without raising."""
    place = build.unchecked(index)
    parts, names = list(walk.subexpressions(place)), set(walk.variables(place))
    loads = [part for part in parts if isinstance(part, Load)]
    subscripts = [i for load in loads for i in load.indices]
    is_safe = all(parse(build.unchecked(i), symbols) for i in subscripts) and all(
        part in subscripts for part in parts if build.is_checked(part)
    )
    is_steady = names.isdisjoint(walk.variables_set((loop,)))
    is_steady &= not any(load.array.storage & symbols.written for load in loads)
    # The dependence test may tell that a place such as `k` lies outside the loop's range.
    compared = (*symbols.counters, *walk.variables(loop.start, loop.stop))
    return is_safe and is_steady and bool(loads or (names and names.isdisjoint(compared)))


def _is_own(target: Load, counter: Var, symbols: Symbols) -> bool:
    positions = list(map(build.unchecked, target.indices))
    is_affine = all(parse(position, symbols) for position in positions)
    moving = [position for position in positions if counter in walk.variables(position)]
    return is_affine and moving == [counter] and not target.array.self_overlapping


def _at(element: Load, axis: int, index: Expr) -> Load:
    return element._replace(indices=(*element.indices[:axis], index, *element.indices[axis + 1 :]))


def _around(loop: For, pivot: Load, axis: int) -> Body:
    counter, size = loop.var, pivot.array.shape[axis]
    given, place = (Var(f"{counter.name}${name}", I64) for name in ("given", "pivot"))
    finding = Assign(given, build.unchecked(pivot.indices[axis]), at=loop.at)
    # A symbol keeps its name, so that the guard can still check what it subscripts.
    is_loaded = any(isinstance(part, Load) for part in walk.subexpressions(finding.value))
    named = walk.substitution({finding.value: given} if is_loaded else {})
    index, body = named(pivot.indices[axis]), walk.rewrite(loop.body, named)
    pivot = _at(pivot, axis, index)
    before, after = (Var(f"{counter.name}${when}", pivot.type) for when in ("before", "after"))
    wrapped: Expr = given
    if isinstance(index, Op) and index.name == "index" and build.may_wrap(index):
        wrapped = build.select(build.op("lt", given, 0), build.add(given, size), given)

    def is_within(start: Expr, stop: Expr) -> Expr:
        return build.op("and", build.op("ge", place, start), build.op("lt", place, stop))

    names = {var: Var(f"{var.name}$pivot", var.type) for var in walk.variables_set((loop,))}
    first = If(is_within(loop.start, loop.stop), walk.renamed(body, names, {}))
    element = _at(pivot, axis, place)
    # The subscript keeps its check where the loop has it, since the loop may never read the pivot.
    seen: dict[Expr, Expr] = {pivot: build.select(build.op("lt", counter, index), before, after)}
    rest = walk.rewrite(body, walk.substitution(seen))
    return (
        finding,
        Assign(place, wrapped),
        *(Assign(var, build.const(0, var.type)) for var in (before, after)),
        If(is_within(build.ZERO, size), (Assign(before, element), first, Assign(after, element))),
        replace(loop, body=(If(build.op("ne", counter, place), rest),)),
    )
