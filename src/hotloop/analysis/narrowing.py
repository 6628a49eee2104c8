"""Does arithmetic on bytes in 16 bits or fewer where that is exact, so that vectors hold more.

C promotes pixels to `int`, and NumPy's users write `astype(np.int32)`.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from hotloop.analysis import scalars
from hotloop.analysis.affine import canonical
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Const, Expr, For, If, Load, Op, Stmt, Var
from hotloop.ir.operations import COMPARISONS, DIVISIONS, EXTREMES
from hotloop.ir.ranges import Bounds, Ranges
from hotloop.ir.types import I16, U8, U16, Type

_NARROW = (U8, I16, U16)
# These give the same low bits in any width.
_RING = frozenset({"add", "sub", "mul", "neg", "and", "or", "xor"})
_EXACT = EXTREMES | COMPARISONS | DIVISIONS | _RING | {"abs", "shl", "shr", "select"}
_NOT_FOR_BYTES = DIVISIONS | {"mul", "shl", "shr"}  # x86 has no such instructions


def narrowed(body: Body, named: Collection[Var], live_out: Collection[Var], ranges: Ranges) -> Body:
    """`named` variables are set once, ahead of every read. They and short sums get narrow twins."""
    loads = (part for part in walk.all_expressions(body) if isinstance(part, Load))
    if not any(load.type.is_integer and load.type.bits <= 16 for load in loads):
        return body
    narrower, lasting = _Narrower(named, ranges.bounds), {*live_out, *scalars.exposed(body)}
    for var, total in _short_sums(body, ranges.bounds).items():
        type = next((type for type in (U16, I16) if total.fits(type)), None)
        if type and var.type.bits > 16 and var not in lasting:
            narrower.twins[var], ranges.known[var] = _twin(var, type), total
    return narrower.body(ranges.body(body) if narrower.twins else body)


def _twin(var: Var, type: Type) -> Var:
    return Var(f"{var.name}$narrow", type)


def _short_sums(body: Body, bounds: Callable[[Expr], Bounds]) -> dict[Var, Bounds]:
    """Integers that start from a constant, and that one nest of known size then adds to."""
    counts = Counter(var for stmt in walk.statements(body) for var in walk.targets(stmt))
    found = {}
    for block in (body, *(each for stmt in walk.statements(body) for each in walk.bodies(stmt))):
        starts: dict[Expr, int] = {}
        for stmt in block:
            if isinstance(stmt, Assign) and (start := build.integer_value(stmt.value)) is not None:
                starts[stmt.target] = start
            for update, times in _repeated((stmt,), 1) if starts else ():
                var, reduces = update.target, scalars.reduction(update)
                if var in starts and counts[var] == 2 and reduces and reduces[0] == "add":
                    low, high = bounds(reduces[1])
                    ends = (starts[var] + times * end for end in (min(low, 0), max(high, 0)))
                    found[var] = Bounds(*ends)
    return found


def _repeated(body: Body, times: int) -> Iterator[tuple[Assign, int]]:
    """Each assignment that runs no more than a known number of times, with that number."""
    for stmt in body:
        if isinstance(stmt, Assign):
            yield stmt, times
        elif isinstance(stmt, If):
            yield from _repeated(stmt.then + stmt.otherwise, times)
        elif isinstance(stmt, For):
            trips = build.integer_value(canonical(build.sub(stmt.stop, stmt.start))) or 0
            yield from _repeated(stmt.body, times * trips) if trips > 0 else ()


class _Narrower:
    def __init__(self, named: Collection[Var], bounds: Callable[[Expr], Bounds]) -> None:
        self.named = named
        self.bounds = bounds
        self.twins: dict[Var, Var] = {}

    def body(self, body: Body) -> Body:
        code: list[Stmt] = []
        for original in body:
            stmt = walk.map_expressions(original, self.expr)
            if isinstance(stmt, Assign) and stmt.target in self.named:
                if (value := _unwidened(stmt.value)) != stmt.value:
                    twin = self.twins[stmt.target] = _twin(stmt.target, value.type)
                    stmt = Assign(twin, value, at=stmt.at)
            elif isinstance(original, Assign) and original.target in self.twins:
                stmt = self.sum(original)
            code += walk.decided(stmt, self.body)
        return tuple(code)

    def sum(self, stmt: Assign) -> Assign:
        twin, reduces = self.twins[stmt.target], scalars.reduction(stmt)
        value = self.expr(build.cast(reduces[1] if reduces else stmt.value, twin.type))
        return replace(stmt, target=twin, value=build.add(twin, value) if reduces else value)

    def expr(self, original: Expr) -> Expr:
        """Of the same value and type."""
        if isinstance(original, Var):
            return build.cast(self.twins.get(original, original), original.type)
        expr = walk.map_operands(original, self.expr)
        if not isinstance(expr, Op) or not isinstance(original, Op) or expr.name != original.name:
            return expr
        operands = original.args[expr.name == "select" :]
        if not operands[0].type.is_integer or operands[0].type.bits <= 16:
            return expr
        if expr.name == "cast":
            is_narrow = expr.type.is_integer and expr.type.bits <= 16
            return (is_narrow and _low_bits(expr.args[0], expr.type)) or expr
        *tests, first = expr.args[: 1 + (expr.name == "select")]
        values = [_unwidened(arg) for arg in (first, *expr.args[len(tests) + 1 :])]
        are_narrow = all(isinstance(value, Const) or value.type.bits <= 16 for value in values)
        if expr.name not in _EXACT or not are_narrow:
            return expr
        needed = [self.bounds(part) for part in (original, *operands)]
        types = _NARROW[expr.name in _NOT_FOR_BYTES :]
        type = next((type for type in types if all(each.fits(type) for each in needed)), None)
        if type is None:
            return expr
        args = [build.cast(value, type) for value in values]
        result = build.select(*tests, *args) if tests else build.op(expr.name, *args)
        return build.cast(result, expr.type)


def _unwidened(expr: Expr) -> Expr:
    """The narrow integer of the same value that `expr` casts, or else itself."""
    if isinstance(expr, Op) and expr.name == "cast" and expr.type.is_integer:
        inner = _unwidened(expr.args[0])
        is_narrow = inner.type.is_integer and inner.type.bits <= 16
        keeps = [expr.type, expr.args[0].type]
        if is_narrow and expr.type.bits > 16 and all(map(Bounds.of(inner.type).fits, keeps)):
            return inner
    return expr


def _low_bits(expr: Expr, type: Type) -> Expr | None:
    """`expr` cast to `type`, if that needs nothing wider."""
    expr = _unwidened(expr)
    if isinstance(expr, Op) and expr.name in _RING and expr.type.kind in ("int", "uint"):
        args = [arg for each in expr.args if (arg := _low_bits(each, type))]
        if len(args) == len(expr.args):
            return build.op(expr.name, *args)
    is_narrow = isinstance(expr, Const) or expr.type.bits <= 16
    return build.cast(expr, type) if is_narrow and expr.type.is_integer else None
