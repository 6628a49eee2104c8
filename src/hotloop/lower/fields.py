"""Where each lane has a short record of its own, unrolls the loops over its fields.

The fields then share the windows that they are loaded from, and are stored together.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import count, groupby

from hotloop.analysis.affine import Affine, parse, substitution
from hotloop.ir import build, walk
from hotloop.ir.nodes import Array, Assign, Body, Expr, For, Load, Stmt, Store, Var
from hotloop.lower.tiled import TiledFor, without_notes
from hotloop.plan.strides import known_step
from hotloop.plan.tree import MOST_FIELDS

MOST_OPERATIONS = 2400  # in an unrolled loop, with every copy of the tile


def with_fields_unrolled(body: Body) -> Body:
    return _within(body, None, 1, count())


def _within(body: Body, across: Var | None, copies: int, numbers: Iterator[int]) -> Body:
    """The counter `across` differs from lane to lane."""
    code: list[Stmt] = []
    has_unrolled = False
    for stmt in body:
        lanes, inner_copies = across, copies
        if isinstance(stmt, TiledFor):
            fold, step = without_notes(stmt)[1].fold, stmt.steps[0]
            lanes = across if step.lanes == 1 else fold.row if fold else stmt.var
            inner_copies *= step.copies
        stmt = walk.map_bodies(
            stmt, partial(_within, across=lanes, copies=inner_copies, numbers=numbers)
        )
        unrolled = _unrolled(stmt, across, copies) if across and type(stmt) is For else None
        has_unrolled |= unrolled is not None
        code += (stmt,) if unrolled is None else unrolled
    if not has_unrolled:
        return tuple(code)
    runs = groupby(code, lambda stmt: isinstance(stmt, (Assign, Store)))
    return tuple(
        s for is_plain, run in runs for s in (_stored_last((*run,), numbers) if is_plain else run)
    )


def _unrolled(loop: For, across: Var, copies: int) -> Body | None:
    start, stop = map(build.integer_value, (loop.start, loop.stop))
    if start is None or stop is None or not 0 < stop - start <= MOST_FIELDS or loop.step > 1:
        return None
    parts = [part for part in walk.all_expressions(loop.body) if not isinstance(part, Var)]
    has_loops = any(isinstance(stmt, For) for stmt in walk.statements(loop.body))
    if has_loops or len({*parts}) * (stop - start) * copies > MOST_OPERATIONS:
        return None
    if not any(isinstance(e, Load) and _is_field(e, loop.var, across) for e in parts):
        return None
    rules = (substitution({loop.var: Affine.of(value)}) for value in range(start, stop))
    return tuple(stmt for rule in rules for stmt in walk.rewrite(loop.body, rule))


def _is_field(element: Load, counter: Var, across: Var) -> bool:
    along, apart = (known_step(element, axis) for axis in (counter, across))
    return bool(along and apart and abs(along) < abs(apart) <= MOST_FIELDS)


def _stored_last(run: Body, numbers: Iterator[int]) -> Body:
    """Keeps the fields in variables, for each array that these statements use one record of."""
    accesses: dict[Array, set[Load]] = defaultdict(set)
    for part in walk.all_expressions(run):
        if isinstance(part, Load):
            accesses[part.array].add(part)
    changing = walk.variables_set(run)
    kept = [a for a in walk.arrays_written(run) if _are_fields(accesses[a], changing)]
    values: dict[Expr, Expr] = {}
    code: list[Stmt] = []
    last: dict[Array, dict[Load, Store]] = defaultdict(dict)
    for stmt in run:
        assert isinstance(stmt, (Assign, Store))
        rule = walk.substitution(values)
        if isinstance(stmt, Store) and stmt.target.array in kept:
            field = Var(f"{stmt.target.array.name}$field{next(numbers)}", stmt.target.type)
            # By itself the update is still the reduction that it was, and is fused as one.
            code += [Assign(field, rule(stmt.target))] * stmt.regroup
            values[stmt.target] = field if stmt.regroup else rule(stmt.target)
            code.append(walk.assign(field, walk.substitution(values)(stmt.value), stmt))
            values[stmt.target] = field
            last[stmt.target.array][stmt.target] = replace(stmt, value=field, regroup=False)
        else:
            code.append(walk.map_expressions(stmt, rule))
    return (*code, *(store for stores in last.values() for store in stores.values()))


def _are_fields(elements: Collection[Load], changing: Collection[Var]) -> bool:
    """Whether their subscripts differ by constants, so that unequal ones are distinct elements."""
    forms = [[parse(index) for index in element.indices] for element in elements]
    if not all(form and not form.uses(changing) for each in forms for form in each):
        return False
    records = {tuple(form.terms for form in each if form) for each in forms}
    return len(records) == 1 and len({tuple(each) for each in forms}) == len(elements) > 1
