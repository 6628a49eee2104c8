"""Turns a small array that a loop works on, such as a 3-vector, into one variable for each element.

The loops over its elements are unrolled first, so that every subscript is a constant.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from itertools import product
from math import prod

from hotloop.analysis.affine import Affine, substitution
from hotloop.analysis.temporaries import is_release
from hotloop.analysis.unrolling import trips, unrolled
from hotloop.ir import build, walk
from hotloop.ir.nodes import (
    Allocate,
    Array,
    Assign,
    Body,
    Expr,
    For,
    Forever,
    Load,
    Stmt,
    Var,
)

MAX_ELEMENTS = 9
MAX_UNROLLED_STATEMENTS = 64  # of one loop, over all the copies


Shapes = Mapping[Array, tuple[int, ...]]


def with_small_arrays_in_variables(
    body: Body, arrays: Iterable[Array], results: Collection[Var], known: Mapping[Var, Affine]
) -> Body:
    """The `arrays` are local to the body, and `known` may say what their sizes are."""
    shapes = {array: _sizes(array, known) for array in arrays}
    small = {array: shape for array, shape in shapes.items() if 0 < prod(shape) <= MAX_ELEMENTS}
    while small:
        flat = unrolled(body, results, partial(_picks_elements, small))
        loops = [s for s in walk.statements(flat) if isinstance(s, (For, Forever))]
        loads = (e for e in walk.all_expressions(flat) if isinstance(e, Load))
        unfit = {load.array for load in loads if _variable(load, small) is None}
        fit = {a: small[a] for a in walk.arrays(loops) if a not in unfit}
        if len(fit) == len(small):
            return _in_variables(flat, small)
        small = fit
    return body


def _sizes(array: Array, known: Mapping[Var, Affine]) -> tuple[int, ...]:
    fix = substitution(known)
    return tuple(max(build.integer_value(fix(size)) or 0, 0) for size in array.shape)


def _variable(load: Load, shapes: Shapes) -> Var | None:
    if load.array not in shapes or load.lanes > 1 or load.mask:
        return None
    place = [build.integer_value(index) for index in load.indices]
    if not all(n in range(size) for n, size in zip(place, shapes[load.array], strict=True)):
        return None
    return Var(f"{load.array.data.name}${place}", load.type)


def _in_variables(body: Body, shapes: Shapes) -> Body:
    def rule(expr: Expr) -> Expr:
        variable = _variable(expr, shapes) if isinstance(expr, Load) else None
        return variable or walk.map_operands(expr, rule)

    pointers = {array.data for array in shapes}

    def visit(statements: Body) -> Iterator[Stmt]:
        for stmt in statements:
            if isinstance(stmt, Allocate) and stmt.array in shapes:
                for place in product(*map(range, shapes[stmt.array])):
                    element = rule(Load(stmt.array, tuple(map(build.const, place))))
                    assert isinstance(element, Var)
                    yield Assign(element, build.const(0, element.type), at=stmt.at)
            elif not (is_release(stmt) and walk.expressions(stmt)[0] in pointers):
                yield walk.map_bodies(walk.map_expressions(stmt, rule), lambda b: (*visit(b),))

    return (*visit(body),)


def _picks_elements(arrays: Collection[Array], loop: For) -> bool:
    copies, statements = len(trips(loop)), sum(1 for _ in walk.statements(loop.body))
    if copies > MAX_ELEMENTS or copies * statements > MAX_UNROLLED_STATEMENTS:
        return False
    changing = set(walk.variables_set((loop,)))
    loads = (e for e in walk.all_expressions(loop.body) if isinstance(e, Load))
    return any(e.array in arrays and changing & set(walk.variables(e)) for e in loads)
