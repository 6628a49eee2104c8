"""Turns loops that count in a roundabout way into the plain ones that regions are made of."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from hotloop.analysis.normalise import MAX_SUBSTITUTED_NODES
from hotloop.analysis.rows import multiplies_unknowns
from hotloop.ir import build, walk
from hotloop.ir.nodes import (
    Assign,
    Body,
    Const,
    Exit,
    Expr,
    For,
    Forever,
    If,
    Load,
    Op,
    Raise,
    Scope,
    Stmt,
    Var,
)
from hotloop.ir.operations import OVERFLOW_MESSAGE
from hotloop.ir.types import I64, PYINT

# For each test that ends a loop: the way that its counter must go, and how far past the limit.
_ENDINGS = {"ge": (1, 0), "gt": (1, 1), "le": (-1, 0), "lt": (-1, 1)}


def with_plain_counting(body: Body) -> Body:
    code: list[Stmt] = []
    for original in body:
        stmt = walk.map_bodies(original, with_plain_counting)
        if isinstance(stmt, For):
            code.append(_unflattened(_with_blocks_from_zero(stmt)))
        else:
            code += _counted(stmt) or _bit_count(stmt) or (stmt,)
    return tuple(code)


def _counted(stmt: Stmt) -> Body:
    """`while i < n: ...; i += 1`, where nothing else moves `i` or `n`, or leaves the loop."""
    match stmt:
        case Scope(label, (Forever((If(Op(name, (Var() as var, limit)), ending, ()), *body)),)):
            if ending != (Exit(label),) or name not in _ENDINGS or var.type != PYINT:
                return ()
        case _:
            return ()
    step, (way, beyond) = steps_of(body).get(var, 0), _ENDINGS[name]
    is_steady = set(walk.variables_set(body)).isdisjoint(walk.variables(limit)) and not any(
        isinstance(part, Load) for part in walk.subexpressions(limit)
    )
    if step * way <= 0 or not is_steady or walk.escapes(tuple(body)):
        return ()
    counter = Var(f"{var.name}${label}", I64)
    distance = build.sub(limit, var) if way > 0 else build.sub(var, limit)
    last = build.op("floordiv", build.cast(build.add(distance, beyond - 1), I64), abs(step))
    trips = build.add(last, 1)

    def after(steps: Expr) -> Expr:
        return build.add(var, build.mul(build.cast(steps, PYINT), step))

    place = next(n for n, inner in enumerate(body) if var in walk.targets(inner))
    first, second = (
        walk.rewrite(tuple(part), walk.substitution({var: after(build.add(counter, n))}))
        for n, part in enumerate((body[:place], body[place + 1 :]))
    )
    return (
        For(counter, build.ZERO, trips, first + second, at=stmt.body[0].at),
        Assign(var, after(build.op("max", trips, 0)), at=stmt.at),
    )


def _bit_count(stmt: Stmt) -> Body:
    """`while v: v &= v - 1; n += 1` takes one step for each bit that is set."""
    match stmt:
        case Scope(label, (Forever((If(Op(name, (Var() as var, zero)), ending, ()), *body)),)):
            if ending != (Exit(label),) or name not in ("eq", "le") or not var.type.is_integer:
                return ()
        case _:
            return ()
    lower = build.sub(var, 1)
    clearing = [Assign(var, build.op("and", *pair)) for pair in ((var, lower), (lower, var))]
    match [inner for inner in body if inner not in clearing]:
        case [Assign(total) as counting] if len(body) == 2 and zero == build.const(0, var.type):
            if steps_of(body).get(total) != 1:
                return ()
        case _:
            return ()
    bits = build.op("max", var, 0) if name == "le" else var
    ones = build.op("popcount", build.cast(bits, var.type._replace(kind="uint")))
    endless = Raise("OverflowError", OVERFLOW_MESSAGE, at=stmt.at)
    return (
        *(
            build.when(build.op("lt", var, 0), (endless,))
            if bits == var and var.type == PYINT
            else ()
        ),
        replace(counting, value=build.add(total, build.cast(ones, total.type))),
        Assign(var, build.sub(var, bits) if name == "le" else zero, at=stmt.at),
    )


def steps_of(body: Sequence[Stmt]) -> dict[Var, int]:
    """The variables that each iteration of a loop's body moves once, by a constant."""
    counts = Counter(var for stmt in walk.statements(body) for var in walk.targets(stmt))
    steps = {}
    for stmt in body:
        match stmt:
            case Assign(var, Op("add" | "sub" as name, (first, Const(int(size))))):
                if first == var and counts[var] == 1:
                    steps[var] = size if name == "add" else -size
    return steps


def _with_blocks_from_zero(outer: For) -> For:
    """`for j in range(i * size, i * size + n)` counts to `n`, a bound that is affine."""
    if not any(isinstance(stmt, For) for stmt in outer.body):
        return outer
    changes = Counter(var for stmt in walk.statements((outer,)) for var in walk.targets(stmt))
    values: dict[Expr, Expr] = {}

    def resolved(expr: Expr) -> Expr:
        return values.get(expr) or walk.map_operands(expr, resolved)

    def from_zero(loop: For) -> For:
        start, stop = (_uncast(resolved(end)) for end in (loop.start, loop.stop))
        match stop:
            case Op("add", (base, Var() | Const() as length)) if _uncast(base) == start:
                moving = [var for var in walk.variables(start, length) if changes[var]]
                has_loads = any(isinstance(part, Load) for part in walk.subexpressions(start))
                is_block = moving == [outer.var] != [length] and multiplies_unknowns(start)
                if is_block and not has_loads and not loop.independent:
                    shifted = walk.substitution({loop.var: build.add(loop.start, loop.var)})
                    body = walk.rewrite(loop.body, shifted)
                    return replace(loop, start=build.ZERO, stop=build.cast(length, I64), body=body)
        return loop

    body = []
    for stmt in outer.body:
        if isinstance(stmt, Assign) and changes[stmt.target] == 1 and stmt.target.type.is_integer:
            value = resolved(stmt.value)
            if sum(1 for _ in walk.subexpressions(value)) <= MAX_SUBSTITUTED_NODES:
                values[stmt.target] = value
        body.append(from_zero(stmt) if isinstance(stmt, For) else stmt)
    return replace(outer, body=tuple(body))


def _uncast(expr: Expr) -> Expr:
    is_cast = isinstance(expr, Op) and expr.name == "cast" and expr.args[0].type in (I64, PYINT)
    return walk.operands(expr)[0] if is_cast and expr.type in (I64, PYINT) else expr


def _unflattened(loop: For) -> For:
    """`np.ndindex` counts through a product of sizes, and divides to find each subscript."""
    parts = (part for part in walk.all_expressions(loop.body) if isinstance(part, Op))
    columns = next((p.args[1] for p in parts if p.name == "mod" and p.args[0] == loop.var), None)
    rows = columns and _other_factor(loop.stop, columns)
    if not columns or not rows or loop.start != build.ZERO or loop.independent:
        return loop
    outer, inner = (Var(f"{loop.var.name}${part}", I64) for part in ("row", "column"))
    row = build.op("floordiv", loop.var, columns)
    digits = {
        build.op("mod", row, rows): outer,
        row: outer,
        build.op("mod", loop.var, columns): inner,
    }
    body = walk.rewrite(loop.body, walk.substitution(digits))
    changes = not set(walk.variables_set(body)).isdisjoint(walk.variables(loop.stop))
    if changes or loop.var in walk.variables_read(body):
        return loop
    columns_loop = replace(loop, var=inner, stop=columns, body=body)
    return _unflattened(replace(loop, var=outer, stop=rows, body=(columns_loop,)))


def _other_factor(product: Expr, factor: Expr) -> Expr | None:
    if isinstance(product, Op) and product.name == "mul" and product.args[1] == factor:
        return product.args[0]
    whole, part = build.integer_value(product) or 0, build.integer_value(factor) or 0
    return build.const(whole // part) if whole > 0 < part and whole % part == 0 else None
