"""Takes the terms of an int32 sum of narrow products two or four at a time.

    for k in range(n):                for k in range(n // 4):
        s += a[k] * b[k]      ->          s += dot(pack(a[4 * k], ...), pack(b[4 * k], ...))

One more `dot`, padded with zeros, takes what is left over. From here on the loop is a product of
32-bit words, which the scheduler tiles, packs and vectorises as it would one of floats. A sum
of absolute differences of bytes goes the same way, as a dot product with ones.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from hotloop.analysis import scalars
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, For, Function, Load, Op, Stmt, Store, Var
from hotloop.ir.operations import DOTS
from hotloop.ir.ranges import bounds
from hotloop.ir.types import I16, I32, U8, U16, Type

SHORTEST_RAGGED_SUM = 16  # below this, a known length must be a whole number of words


class _Level(NamedTuple):
    """A loop, and the values in its body that matter only for the exception they may raise."""

    loop: For
    checks: list[Assign]


class _Sum(NamedTuple):
    levels: list[_Level]  # the summing loop, then those inside it
    update: Assign | Store
    name: str
    factors: tuple[Expr, ...]
    is_distance: bool = False  # the terms are `abs(a - b)` of two bytes, and not their product

    @property
    def types(self) -> tuple[Type, Type]:
        return (U8, U8) if self.is_distance else DOTS[self.name]

    @property
    def size(self) -> int:
        return 32 // self.types[0].bits


def with_dots(function: Function, available: Collection[str]) -> Function:
    """`available` names the dot operations that the target has instructions for."""
    if not any(_multiplies_words(stmt) for stmt in walk.statements(function.body)):
        return function
    reads = walk.count_reads(function.body)
    reads.update(function.results)

    def visit(body: Body, changing: set[Var] | None) -> Body:
        code: list[Stmt] = []
        for original in body:
            is_outermost = changing is None and isinstance(original, For)
            inside = set(walk.variables_set((original,))) if is_outermost else changing
            stmt = walk.map_bodies(original, lambda inner: visit(inner, inside))  # noqa: B023
            found = _sum_along(stmt, reads, available) if isinstance(stmt, For) else None
            code += (found and _grouped(found, changing or set())) or (stmt,)
        return tuple(code)

    body = visit(function.body, None)
    return replace(function, body=_with_lone_products(body) if "dot_i16_i16" in available else body)


def _with_lone_products(body: Body) -> Body:
    """A term that has no partner is still quicker as a dot product than as a 32-bit multiply."""
    code: list[Stmt] = []
    for original in body:
        stmt = walk.map_bodies(original, _with_lone_products)
        reduces = scalars.reduction(stmt)
        if isinstance(stmt, (Assign, Store)) and reduces and reduces[0] == "add":
            term = reduces[1]
            if isinstance(term, Op) and (term.name, term.type) == ("mul", I32):
                if all(bounds(factor).fits(I16) for factor in term.args):
                    stmt = replace(stmt, value=build.add(stmt.target, _lone_dot(*term.args)))
        code.append(stmt)
    return tuple(code)


def _lone_dot(left: Expr, right: Expr) -> Expr:
    """One word's upper half is zero, so the other's may hold anything."""
    left, right = sorted((left, right), key=lambda factor: bounds(factor).low < 0)
    if bounds(left).low < 0:
        left = build.cast(build.cast(left, U16), I32)
    match right:
        case Op("cast", (Op("cast", (whole,), Type(bits=16)),)) if whole.type == I32:
            right = whole
    return Op("dot_i16_i16", (left, right), I32)


def _multiplies_words(stmt: Stmt) -> bool:
    if not isinstance(stmt, (Assign, Store)) or stmt.value.type != I32:
        return False
    return any(
        isinstance(e, Op) and e.name in ("mul", "abs") for e in walk.subexpressions(stmt.value)
    )


def _sum_along(loop: For, reads: Counter[Var], available: Collection[str]) -> _Sum | None:
    """Matches a nest that only names values and adds one product, whose factors follow `loop`."""
    values: dict[Var, Expr] = {}
    levels: list[_Level] = []
    last: Stmt = loop
    while isinstance(last, For) and last.body:
        levels.append(_Level(last, []))
        *naming, last = last.body
        for stmt in naming:
            if not isinstance(stmt, Assign):
                return None
            values[stmt.target] = value = walk.substitution(values)(stmt.value)
            levels[-1].checks.extend([replace(stmt, value=value)] * build.may_raise(value))
        last = walk.map_expressions(last, walk.substitution(values))
    reduces = scalars.reduction(last)
    if not isinstance(last, (Assign, Store)) or not reduces or reduces[0] != "add":
        return None
    term, inside = reduces[1], walk.count_reads((loop,))
    match term:
        case Op("mul", factors) | Op("abs", (Op("sub", factors),)) if term.type == I32:
            is_distance = term.name == "abs"
        case _:
            return None
    ends = [bound for level in levels[1:] for bound in (level.loop.start, level.loop.stop)]
    checks = [check.value for level in levels for check in level.checks]
    written = last.target.array.storage if isinstance(last, Store) else frozenset()
    parts = walk.subexpressions(term, *ends, *checks, *walk.operands(last.target))
    is_plain = (
        all(reads[var] <= inside[var] for var in values)
        and values.keys().isdisjoint(scalars.exposed(loop.body))
        and last.target not in values
        and loop.var not in walk.variables(last.target, *ends)
        and all(loop.var in walk.variables(factor) for factor in factors)
        and not any(
            part == last.target or (isinstance(part, Load) and part.array.storage & written)
            for part in parts
        )
    )
    if not is_plain:
        return None
    evaluated = set(walk.subexpressions(term, last.target))
    levels[-1].checks[:] = [check for check in levels[-1].checks if check.value not in evaluated]
    for name in (name for name in DOTS if name in available):
        if is_distance and name != "dot_i8_i8" and all(bounds(x).fits(U8) for x in factors):
            return _Sum(levels, last, name, factors, is_distance)
        for left, right in () if is_distance else (factors, factors[::-1]):
            if bounds(left).fits(DOTS[name][0]) and bounds(right).fits(DOTS[name][1]):
                return _Sum(levels, last, name, (left, right))
    return None


def _grouped(found: _Sum, changing: set[Var]) -> Body | None:
    loop, size = found.levels[0].loop, found.size
    length = build.sub(loop.stop, loop.start)
    known = build.integer_value(length)
    if known is not None and known % size and known < SHORTEST_RAGGED_SUM:
        return None
    if found.is_distance and _slides(found, changing):
        return None  # vectors of bytes suit the outer loop, along which words would overlap
    unsteady = changing | set(walk.variables_set(loop.body))
    parts = walk.subexpressions(length)
    if any(isinstance(part, Load) or part in unsteady for part in parts):
        return None  # the words would not be counted by an affine loop
    words = build.op("floordiv", length, size)
    first = build.add(loop.start, build.ZERO if known == size else build.mul(loop.var, size))
    whole = _step(found, [(build.add(first, n), build.TRUE) for n in range(size)])
    if known != size:
        whole = (replace(loop, start=build.ZERO, stop=words, body=whole),)
    done, last = build.add(loop.start, build.mul(words, size)), build.sub(loop.stop, 1)
    left_over = [build.add(done, n) for n in range(size - 1)]
    rest = _step(found, [(build.op("min", k, last), build.op("le", k, last)) for k in left_over])
    twins = {var: var._replace(name=f"{var.name}$rest") for var in walk.variables_set(rest)}
    twins.pop(found.update.target, None)  # type: ignore[arg-type]
    is_ragged = build.op("and", build.op("le", done, last), build.op("gt", length, 0))
    return (*whole, *build.when(is_ragged, walk.renamed(rest, twins, {})))


def _slides(found: _Sum, changing: set[Var]) -> bool:
    """Whether something else that changes is added to the counter, as in `a[x + k]`."""
    counter = found.levels[0].loop.var

    def addends(expr: Expr) -> list[Expr]:
        if isinstance(expr, Op) and expr.name in ("add", "sub", "cast", "index"):
            return [part for arg in expr.args for part in addends(arg)]
        return [expr]

    loads = (part for part in walk.subexpressions(*found.factors) if isinstance(part, Load))
    sums = (set(addends(index)) for load in loads for index in load.indices)
    return any(counter in parts and parts & changing - {counter} for parts in sums)


def _summing_bytes(word: Expr, name: str) -> list[Expr]:
    """The operands with which that dot product adds up the word's bytes."""
    if DOTS[name][0] == U8:
        return [word, build.const(0x01010101, I32)]
    even, odd = (build.op("and", half, 0x00FF00FF) for half in (word, build.op("shr", word, 8)))
    return [build.add(even, odd), build.const(0x00010001, I32)]


def _step(found: _Sum, iterations: list[tuple[Expr, Expr]]) -> Body:
    """Does several iterations at once. Each is a value of the counter, and whether it counts."""
    counter, update = found.levels[0].loop.var, found.update
    rules = [walk.substitution({counter: position}) for position, _ in iterations]
    words: list[Expr] = []
    for factor, type in zip(found.factors, found.types, strict=True):
        items, zero = [build.cast(rule(factor), type) for rule in rules], build.const(0, type)
        if not words or found.is_distance:
            pairs = zip(iterations, items, strict=True)
            items = [build.select(counts, item, zero) for (_, counts), item in pairs]
        words.append(Op("pack", (*items, *[zero] * (found.size - len(items))), I32))
    if found.is_distance:
        words = _summing_bytes(Op("byte_distances", tuple(words), I32), found.name)
    total = build.add(update.target, Op(found.name, tuple(words), I32))
    body: Body = (replace(update, value=total),)
    for level in reversed(found.levels):
        checks = (replace(c, value=rule(c.value)) for c in level.checks for rule in rules)
        body = (*checks, *body)
        if level is not found.levels[0]:
            body = (replace(level.loop, body=body),)
    return body
