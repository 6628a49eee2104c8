"""Turns a small array that a loop works on, such as a 3-vector, into one variable for each element.

The loops over its elements are unrolled first, so that every subscript is a constant.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import count, product
from math import prod

from hotloop.analysis import scalars
from hotloop.analysis.affine import Affine, substitution
from hotloop.analysis.temporaries import is_release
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
    Op,
    Scope,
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
        unrolled = _Unroller(small, scalars.named_values(body, results), body).body(body, {})
        loops = [s for s in walk.statements(unrolled) if isinstance(s, (For, Forever))]
        loads = (e for e in walk.all_expressions(unrolled) if isinstance(e, Load))
        unfit = {load.array for load in loads if _variable(load, small) is None}
        fit = {a: small[a] for a in walk.arrays(loops) if a not in unfit}
        if len(fit) == len(small):
            return _in_variables(unrolled, small)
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


class _Unroller:
    def __init__(self, arrays: Collection[Array], named: Collection[Var], whole: Body) -> None:
        self.arrays = arrays
        self.named = set(named)
        self.reads = walk.count_reads(whole)
        self.copies = count()

    def body(self, body: Body, constants: dict[Var, Expr]) -> Body:
        """`constants` has the integers whose values are known by now, and is kept up to date."""

        def rule(expr: Expr) -> Expr:
            if isinstance(expr, Var):
                return constants.get(expr, expr)
            expr = walk.map_operands(expr, rule)
            if isinstance(expr, Op) and expr.name == "index":
                index, size = map(build.integer_value, expr.args[:2])
                if index is not None and size is not None and 0 <= index < size:
                    return expr.args[0]
            return expr

        code: list[Stmt] = []
        for original in body:
            stmt = walk.map_expressions(original, rule)
            if isinstance(stmt, For) and (counts := self.counts(stmt)):
                for n in counts:
                    constants[stmt.var] = build.const(n)
                    code += self.body(self.copy(stmt), constants)
                continue
            for var in walk.variables_set((stmt,)):
                constants.pop(var, None)
            if isinstance(stmt, Assign) and build.integer_value(stmt.value) is not None:
                constants[stmt.target] = stmt.value
            code += walk.decided(stmt, lambda inner: self.body(inner, dict(constants)))
        return tuple(code)

    def counts(self, loop: For) -> range | None:
        """The counter's values, if the loop is to be unrolled."""
        start, stop = build.integer_value(loop.start), build.integer_value(loop.stop)
        if start is None or stop is None or not 0 < stop - start <= MAX_ELEMENTS:
            return None
        inside = list(walk.statements(loop.body))
        if len(inside) * (stop - start) > MAX_UNROLLED_STATEMENTS:
            return None
        if any(isinstance(stmt, (Allocate, Scope, Forever)) for stmt in inside):
            return None
        changing = set(walk.variables_set((loop,)))
        loads = (e for e in walk.all_expressions(loop.body) if isinstance(e, Load))
        moves = any(e.array in self.arrays and changing & set(walk.variables(e)) for e in loads)
        sizes = walk.variables(*(n for a in walk.arrays(loop.body) for n in (*a.shape, *a.strides)))
        pointers = (array.data for array in walk.arrays(loop.body))
        return range(start, stop) if moves and changing.isdisjoint((*sizes, *pointers)) else None

    def copy(self, loop: For) -> Body:
        """The body, with its own names for what it alone sets and reads."""
        inside, number = walk.count_reads(loop.body), next(self.copies)
        own = (v for v in walk.variables_set(loop.body) if v in self.named)
        names = {v: Var(f"{v.name}${number}", v.type) for v in own if inside[v] >= self.reads[v]}
        self.named.update(names.values())
        return walk.renamed(loop.body, names, {})
