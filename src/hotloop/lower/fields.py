"""Where each lane has a short record of its own, unrolls the loops over its fields.

The fields then share the windows that they are loaded from, and are stored together.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import count, groupby
from math import inf
from typing import NamedTuple

from hotloop.analysis.affine import Affine, parse, substitution
from hotloop.ir import build, walk
from hotloop.ir.nodes import Array, Assign, Body, Expr, For, Load, Stmt, Store, Var
from hotloop.lower.tiled import TiledFor, without_notes
from hotloop.plan.strides import known_step
from hotloop.plan.tree import MOST_FIELDS

MOST_OPERATIONS = 2400  # in an unrolled loop, with every copy of the tile


class _Around(NamedTuple):
    """The tiles around a body: their counters, the one that differs between lanes, and copies."""

    counters: tuple[Var, ...] = ()
    across: Var | None = None
    copies: int = 1

    def entering(self, stmt: Stmt) -> "_Around":
        if not isinstance(stmt, TiledFor):
            return self
        fold, step = without_notes(stmt)[1].fold, stmt.steps[0]
        own = (fold.row, fold.column) if fold else (stmt.var,)
        across = own[0] if step.lanes > 1 else self.across
        return _Around((*self.counters, *own), across, self.copies * step.copies)


def with_fields_unrolled(body: Body) -> Body:
    return _within(body, _Around(), count())


def _within(body: Body, around: _Around, numbers: Iterator[int]) -> Body:
    code: list[Stmt] = []
    for stmt in body:
        inside = partial(_within, around=around.entering(stmt), numbers=numbers)
        stmt, across = walk.map_bodies(stmt, inside), around.across
        unrolled = _unrolled(stmt, across, around.copies) if across and type(stmt) is For else None
        code += (stmt,) if unrolled is None else unrolled
    if around.across is None:
        return tuple(code)
    runs = [(*run,) for _, run in groupby(code, lambda stmt: isinstance(stmt, (Assign, Store)))]
    return tuple(stmt for run in runs for stmt in _stored_last(run, around, numbers))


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


def _stored_last(run: Body, around: _Around, numbers: Iterator[int]) -> Body:
    """Keeps the fields in variables, for each array that these statements use one record of."""
    if not isinstance(run[0], (Assign, Store)) or sum(isinstance(s, Store) for s in run) < 2:
        return run
    accesses: dict[Array, set[Load]] = defaultdict(set)
    for part in walk.all_expressions(run):
        if isinstance(part, Load):
            accesses[part.array].add(part)
    changing = walk.variables_set(run)
    kept = [a for a in walk.arrays_written(run) if _are_fields(accesses[a], changing, around)]
    if not kept:
        return run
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


def _are_fields(elements: Collection[Load], changing: Collection[Var], around: _Around) -> bool:
    """Whether each lane has a record of its own, and these are distinct elements of it."""
    forms = [[*filter(None, map(parse, element.indices))] for element in elements]
    first = next(iter(elements))
    if around.across is None or abs(known_step(first, around.across) or 0) < 2:
        return False
    if any(len(each) < len(first.indices) for each in forms):
        return False
    for subscripts in zip(*forms, strict=True):
        terms, places = {form.terms for form in subscripts}, [form.constant for form in subscripts]
        steps = [abs(c) for var, c in subscripts[0].terms if var in around.counters]
        if (
            len(terms) > 1
            or subscripts[0].uses(changing)
            or max(places) - min(places) >= min(steps, default=inf)
        ):
            return False
    return len({tuple(each) for each in forms}) == len(elements) > 1
