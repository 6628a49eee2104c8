"""Bounds on integers, which remove the checks that cannot fail and let arithmetic be narrow."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, Op, Stmt, Var
from hotloop.ir.operations import OVERFLOWING
from hotloop.ir.types import I32, I64, PYINT, U64, Type


class Bounds(NamedTuple):
    low: int
    high: int

    @staticmethod
    def of(type: Type) -> "Bounds":
        if type.is_signed:
            return Bounds(-(1 << type.bits - 1), (1 << type.bits - 1) - 1)
        return Bounds(0, 1 if type.kind == "bool" else (1 << type.bits) - 1)

    def fits(self, type: Type) -> bool:
        low, high = Bounds.of(type)
        return low <= self.low and self.high <= high


def are_within(values: Iterable[Expr], limit: int) -> Expr:
    """Whether all are from `-limit` to below `limit`, a power of two, in one comparison."""
    shifted = [build.cast(build.add(build.cast(value, I64), limit), U64) for value in values]
    return build.op("lt", build.fold("or", shifted), 2 * limit) if shifted else build.TRUE


def bounds(expr: Expr) -> Bounds:
    """From the types of what it is made of."""
    return Ranges({}).bounds(expr)


class Ranges:
    """Starts from `known` bounds. It learns those of the `named` variables, each of which must keep
    the value that it is given for as long as it is read."""

    def __init__(self, known: Mapping[Var, Bounds], named: Collection[Var] = ()) -> None:
        self.known = dict(known)
        self.named = named

    def body(self, body: Body) -> Body:
        """Without the checks and tests that the bounds settle."""
        code: list[Stmt] = []
        for original in body:
            stmt = walk.map_expressions(original, self.expr)
            if isinstance(stmt, Assign) and stmt.target in self.named:
                if stmt.target.type.is_integer:
                    self.known[stmt.target] = self.bounds(stmt.value)
            code += walk.decided(stmt, self.body)
        return tuple(code)

    def expr(self, original: Expr) -> Expr:
        if isinstance(original, Var) and original in self.named and original in self.known:
            low, high = self.known[original]
            return build.const(low, original.type) if low == high else original
        expr = walk.map_operands(original, self.expr)
        if not isinstance(expr, Op) or not expr.args[0].type.is_integer:
            return expr
        if expr.name == "index":
            position, size = map(self.bounds, expr.args[:2])
            is_inside = position.low >= 0 and position.high < size.low
            return expr.args[0] if is_inside else expr
        if expr.name in ("lt", "le", "gt", "ge") and not build.may_raise(expr):
            return self.comparison(expr)
        match expr:
            case Op("ratio", pair) if all(max(map(abs, self.bounds(x))) <= 2**53 for x in pair):
                return build.op("div", *(build.cast(x, expr.type) for x in pair))
            case Op("ne", (Op("shr", (Op("shl", (value, count)) as shifted, back)), other)):
                is_undone = (value, count) == (other, back) and not build.may_raise(expr)
                if is_undone and (result := self.unwrapped(shifted)) and result.fits(value.type):
                    return build.FALSE
        if expr.type.kind == "pyint" and expr.name in OVERFLOWING:
            result = self.unwrapped(expr)
            for type in (I32, I64) if result else ():
                if all(each and each.fits(type) for each in (result, *map(self.bounds, expr.args))):
                    args = (build.cast(arg, type) for arg in expr.args)
                    return build.cast(build.op(expr.name, *args), expr.type)
        return expr

    def comparison(self, test: Op) -> Expr:
        less, more = map(self.bounds, test.args if test.name[0] == "l" else test.args[::-1])
        margin = int(test.name[1] == "t")
        if less.high + margin <= more.low:
            return build.TRUE
        return build.FALSE if less.low + margin > more.high else test

    def bounds(self, expr: Expr) -> Bounds:
        if (value := build.integer_value(expr)) is not None:
            return Bounds(value, value)
        if isinstance(expr, Var) and expr in self.known:
            return self.known[expr]
        found = self.unwrapped(expr) if isinstance(expr, Op) else None
        return found if found and found.fits(expr.type) else Bounds.of(expr.type)

    def unwrapped(self, expr: Op) -> Bounds | None:
        """Of the result, if integers had no limit."""
        if expr.name == "cast" and expr.type == PYINT and expr.args[0].type.is_float:
            return Bounds(-(2**63), 2**63 - 1024)  # it has passed a check, and floats are sparse
        operands = expr.args[1:] if expr.name == "select" else expr.args
        if not all(x.type.is_integer or x.type.kind == "bool" for x in operands):
            return None
        args = [self.bounds(operand) for operand in operands]
        a, b = args[0], args[-1]
        match expr.name:
            case "cast":
                return a
            case "select":
                ends = [*a, *b]
            case "add":
                ends = [a.low + b.low, a.high + b.high]
            case "sub":
                ends = [a.low - b.high, a.high - b.low]
            case "mul":
                ends = [x * y for x in a for y in b]
            case "neg":
                ends = [-a.low, -a.high]
            case "popcount":
                ends = [0, expr.type.bits]
            case "abs":
                ends = [0, abs(a.low), abs(a.high)]
            case "min" | "minimum":
                ends = [*map(min, a, b)]
            case "max" | "maximum":
                ends = [*map(max, a, b)]
            case "floordiv" if b.low > 0:
                ends = [x // y for x in a for y in b]
            case "quotient" if b.low > 0:
                ends = [build.quotient(x, y) for x in a for y in b]
            case "remainder" if b.low > 0:
                ends = [(1 - b.high) * (a.low < 0), b.high - 1]
            case "mod" if b.low > 0:
                ends = [0, b.high - 1]
            case "shl" if 0 <= b.low <= b.high < expr.type.bits:
                ends = [x << y for x in a for y in b]
            case "shr" if b.low >= 0:
                ends = [x >> min(y, 64) for x in a for y in b]
            case "and" if max(a.low, b.low) >= 0:
                ends = [0, min(each.high for each in args if each.low >= 0)]
            case "and" | "or" | "xor":
                top = 1 << max(max(end, ~end).bit_length() for end in (*a, *b))
                ends = [-top * (min(a.low, b.low) < 0), top - 1]
            case _:
                return None
        return Bounds(min(ends), max(ends))
