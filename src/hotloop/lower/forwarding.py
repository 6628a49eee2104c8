"""Hands what one iteration stores to the next in a register, as `x[i] = f(x[i - 1])` needs.

The way through memory would add a store's and a load's latency to the dependence chain.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from hotloop.analysis.affine import Affine, canonical, parse, substitution
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, For, If, Load, Prefetch, Raise, Stmt, Store, Var


def with_forwarding(body: Body, numbers: Iterator[int] | None = None) -> Body:
    numbers = numbers or count()
    result: list[Stmt] = []
    for stmt in body:
        if isinstance(stmt, For) and stmt.step == 1 and _is_straight(stmt.body):
            result += _forwarded(stmt, numbers)
        else:
            result.append(walk.map_bodies(stmt, lambda inner: with_forwarding(inner, numbers)))
    return tuple(result)


def _is_straight(body: Body) -> bool:
    return all(isinstance(s, (Assign, Store, If, Prefetch, Raise)) for s in walk.statements(body))


def _forwarded(loop: For, numbers: Iterator[int]) -> Body:
    stores = (stmt.target for stmt in walk.statements(loop.body) if isinstance(stmt, Store))
    targets = list(dict.fromkeys(stores))
    loads = [e for e in dict.fromkeys(walk.all_expressions(loop.body)) if isinstance(e, Load)]
    changing = set(walk.variables_set(loop.body))
    starts: list[Stmt] = []
    for target in targets:
        along = _moving_axis(target, loop.var, changing)
        rivals = [other for other in targets if other.array.data == target.array.data]
        rivals.remove(target)
        if along is None or not all(_is_other_row(other, target, along) for other in rivals):
            continue
        behind = _at(target, loop.var, Affine.of(loop.var) - 1)
        readers: list[Expr] = [load for load in loads if canonical(load) == behind]
        if not readers or not _always_stores(loop.body, target):
            continue
        name = f"{target.array.name}${next(numbers)}"
        last, new = (Var(f"{age} {name}", target.type) for age in ("last", "new"))
        first = walk.substitution({loop.var: loop.start})(behind)
        assert isinstance(first, Load)
        index, size = first.indices[along], target.array.shape[along]
        exists = (("lt", loop.start, loop.stop), ("ge", index, build.ZERO), ("lt", index, size))
        mask = build.splat(build.all_of(build.op(*test) for test in exists), target.lanes)
        mask = build.op("and", mask, target.mask) if target.mask else mask
        starts.append(Assign(last, first._replace(mask=mask)))
        body = walk.rewrite(loop.body, walk.substitution(dict.fromkeys(readers, last)))
        loop = replace(loop, body=(*_keeping(body, target, new), Assign(last, new)))
    return (*starts, loop)


def _at(element: Load, axis: Var, position: Affine) -> Load:
    moved = element._replace(indices=tuple(map(substitution({axis: position}), element.indices)))
    result = canonical(moved)
    assert isinstance(result, Load)
    return result


def _moving_axis(target: Load, counter: Var, changing: set[Var]) -> int | None:
    """The one subscript that changes from one iteration to the next."""
    forms = [form for form in map(parse, target.indices) if form and not form.uses(changing)]
    is_steady = not target.mask or {counter, *changing}.isdisjoint(walk.variables(target.mask))
    if not is_steady or not len(forms) == len(target.indices) == len(target.array.shape):
        return None
    moving = [number for number, form in enumerate(forms) if form.coefficient(counter)]
    is_across = target.lanes == 1 or _lane_axis(target) not in (None, *moving)
    return moving[0] if len(moving) == 1 and is_across else None


def _lane_axis(element: Load) -> int | None:
    """The axis that a vector lies along, if just one has adjacent elements."""
    unit, strides = build.const(element.array.element.bytes), element.array.strides
    return strides.index(unit) if element.lanes > 1 and strides.count(unit) == 1 else None


def _is_other_row(other: Load, target: Load, along: int) -> bool:
    if other.array != target.array:
        return False
    for number, indices in enumerate(zip(other.indices, target.indices, strict=True)):
        gap = parse(build.sub(*indices))
        width = max(x.lanes if _lane_axis(x) in (None, number) else 1 for x in (other, target))
        if number != along and gap and not gap.terms and abs(gap.constant) >= width:
            return True
    return False


def _always_stores(body: Body, target: Load) -> bool:
    return any(
        all(_always_stores(arm, target) for arm in walk.bodies(stmt))
        if isinstance(stmt, If)
        else isinstance(stmt, Store) and stmt.target == target
        for stmt in body
    )


def _keeping(body: Body, target: Load, register: Var) -> Body:
    result: list[Stmt] = []
    for stmt in body:
        if isinstance(stmt, Store) and stmt.target == target:
            result += (Assign(register, stmt.value, at=stmt.at), replace(stmt, value=register))
        else:
            result.append(walk.map_bodies(stmt, lambda arm: _keeping(arm, target, register)))
    return tuple(result)
