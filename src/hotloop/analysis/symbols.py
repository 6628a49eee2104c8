"""Turns a nest's integer arithmetic into unchecked `I64` arithmetic on counters and symbols.

A symbol is an integer that does not change within the nest: an argument, `n // 2`, `lo[0]`. The
guard keeps every symbol small enough that no expression made of them can overflow.
"""

from collections.abc import Collection, Mapping
from math import ceil
from typing import Any, NamedTuple

from hotloop.analysis.affine import Affine, canonical, parse
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Const, Expr, Load, Op, Var
from hotloop.ir.operations import COMPARISONS, DIVISIONS
from hotloop.ir.printer import expression
from hotloop.ir.ranges import Bounds, are_within
from hotloop.ir.types import I64, U64

SYMBOL_LIMIT = 2**40
FACTOR_LIMIT = 2**30  # for every symbol, once two unknowns are multiplied
COUNTER_SLACK = 16  # how far a loop counter may exceed the symbols' limit
_MAX_MAGNITUDE, _MAX_PRODUCT_MAGNITUDE = 2**20, 7

_ARITHMETIC = DIVISIONS | {"add", "sub", "mul", "neg", "abs", "min", "max"}


def is_plain_sum(expr: Expr) -> bool:
    """Whether it only adds 64-bit variables and small constants, as in `n - 1` or `2 * n`."""
    if not expr.type.is_signed or expr.type.bits != 64 or isinstance(expr, Load):
        return False
    if isinstance(expr, Op):
        doubles = expr.name == "mul" and 2 in map(build.integer_value, expr.args)
        is_sum = doubles or expr.name in ("add", "sub", "neg", "cast")
        return is_sum and all(map(is_plain_sum, expr.args))
    return abs(build.integer_value(expr) or 0) <= FACTOR_LIMIT


def is_clamped_length(expr: Expr, shapes: Collection[Var]) -> bool:
    """Whether it is a slice's length, such as `max(a.shape[0] - 2, 0)`."""
    if not isinstance(expr, Op) or expr.name != "max" or expr.args[1] != build.ZERO:
        return False
    form = parse(expr.args[0], shapes)
    return form is not None and [c for _, c in form.terms] == [1] and is_plain_sum(expr.args[0])


class _Narrowed(NamedTuple):
    expr: Expr
    magnitude: float  # at most this, in units where a symbol is 1
    is_product: bool = False  # then the magnitude is in squared units


class Symbols:
    """`known` gives values for some symbols in terms of the others, and `earlier` says how the
    code before the nest computed some variables."""

    def __init__(
        self,
        changing: Collection[Var],
        written: frozenset[str],
        known: Mapping[Var, Affine],
        earlier: Mapping[Var, Expr],
    ) -> None:
        self.earlier = earlier
        self.changing = changing
        self.written = written
        self.known = known
        self.counters: dict[Var, float] = {}
        self.definitions: dict[Var, Expr] = {}
        self.multipliers: dict[Var, None] = {}
        self._by_definition: dict[Expr, Var] = {}
        self._readable: list[Expr] = []
        self._limit = SYMBOL_LIMIT

    def __contains__(self, var: object) -> bool:
        return var in self.definitions or var in self.counters

    def prelude(self) -> Body:
        """Sets the symbols. It cannot fail, whatever the arguments."""
        return tuple(Assign(var, value) for var, value in self.definitions.items() if var != value)

    def assumptions(self) -> list[Expr]:
        return [are_within(self.definitions, self._limit), *self._readable]

    def bounds(self) -> dict[Var, Bounds]:
        """Of the symbols and counters, where the assumptions hold."""
        magnitudes = dict.fromkeys(self.definitions, 1.0) | self.counters
        limits = {var: ceil(magnitude * SYMBOL_LIMIT) for var, magnitude in magnitudes.items()}
        return {var: Bounds(-limit, limit) for var, limit in limits.items()}

    def rule_out(self, condition: Expr) -> bool:
        """Leaves a test to the guard, if it is the same in every iteration."""
        invariant = self._speculated(condition)
        if invariant is not None:
            self._readable.append(build.op("not", invariant))
        return invariant is not None

    def admit_counter(self, var: Var, *bounds: Expr) -> None:
        sizes = [self._narrow(bound) for bound in bounds]
        if all(size and not size.is_product and size.magnitude <= COUNTER_SLACK for size in sizes):
            self.counters[var] = max(size.magnitude for size in sizes if size)

    def rewrite(self, expr: Expr, is_position: bool = False) -> Expr:
        """`is_position` marks a subscript or a loop bound, where even a lone integer matters."""
        if is_position or (expr.type.is_integer and self._counts(expr)):
            narrowed = self._attempt(expr)
            if narrowed is not None:
                return build.cast(narrowed, expr.type)
        if isinstance(expr, Op) and expr.name in COMPARISONS and expr.args[0].type.is_integer:
            if self._counts(expr) or expr.args[0].type.kind == "pyint":
                left, right = map(self._attempt, expr.args)
                if left is not None and right is not None:
                    return build.op(expr.name, left, right)
        # A view's subscript is its start plus a checked index.
        names = ("index", "add", "sub") if is_position else ("index",)
        positional = isinstance(expr, Load) or (isinstance(expr, Op) and expr.name in names)
        return walk.map_operands(expr, lambda operand: self.rewrite(operand, positional))

    def named(self, expr: Expr) -> Expr | None:
        """A symbol or a constant for an invariant value, as an array's shape needs."""
        value = self._attempt(expr)
        return value if value is None or isinstance(value, Const) else self._symbol(value).expr

    def settled(self, expr: Expr) -> Expr:
        """Narrows `expr` if the symbols that the nest has anyway show that it cannot overflow."""
        known = {var.name for var in self.definitions} | {var.name for var in self.earlier}
        is_known = all(var.name in known for var in walk.variables(expr))
        return self.rewrite(expr, True) if is_known and is_plain_sum(expr) else expr

    def is_position(self, expr: Expr) -> bool:
        """Whether it moves with a counter, and is narrowed already."""
        parts = list(walk.subexpressions(expr))
        is_plain = all(e in self for e in parts if isinstance(e, (Var, Load)))
        return is_plain and self._counts(expr) and not build.may_raise(expr)

    def _counts(self, expr: Expr) -> bool:
        return any(part in self.counters for part in walk.subexpressions(expr) if type(part) is Var)

    def _attempt(self, expr: Expr) -> Expr | None:
        """Narrows the whole of `expr`, or leaves no trace."""
        tables: list[dict[Any, Any]] = [self.definitions, self.multipliers, self._by_definition]
        sizes, readable, limit = [len(table) for table in tables], self._readable[:], self._limit
        narrowed = self._narrow(expr)
        if narrowed is not None:
            return canonical(narrowed.expr)
        for table, size in zip(tables, sizes, strict=True):
            while len(table) > size:
                table.popitem()
        self._readable, self._limit = readable, limit
        return None

    def _narrow(self, expr: Expr) -> _Narrowed | None:
        if not expr.type.is_integer or expr.type == U64:
            return None
        if isinstance(expr, Const):
            assert isinstance(expr.value, int)
            size = abs(expr.value) / FACTOR_LIMIT
            return _Narrowed(build.const(expr.value), size) if size <= _MAX_MAGNITUDE else None
        if isinstance(expr, Var) and expr in self.counters:
            return _Narrowed(expr, self.counters[expr])
        if isinstance(expr, Var) and expr in self.earlier:
            definition = self.earlier[expr]
            if is_plain_sum(definition):
                return self._narrow(definition)
            length = self._narrow(walk.operands(definition)[0])  # an empty slice needs no speed
            self._readable += [build.op("ge", length.expr, 0)] if length else []
            return length
        if isinstance(expr, Op) and expr.type.bits == 64:
            if expr.name == "cast" and expr.args[0].type.is_integer and expr.args[0].type != U64:
                return self._narrow(expr.args[0])
            if expr.name in _ARITHMETIC:
                return self._arithmetic(expr)
            if expr.name == "select" and self.is_position(expr.args[0]):
                one, other = map(self._narrow, expr.args[1:])
                if one and other and not one.is_product and not other.is_product:
                    chosen = build.select(expr.args[0], one.expr, other.expr)
                    return _Narrowed(chosen, max(one.magnitude, other.magnitude))
        value = self._speculated(expr)
        return None if value is None else self._symbol(build.cast(value, I64))

    def _arithmetic(self, expr: Op) -> _Narrowed | None:
        args = [arg for arg in map(self._narrow, expr.args) if arg is not None]
        if len(args) < len(expr.args):
            return None
        if expr.name == "mul" and sum(self._counts(arg.expr) for arg in args) == 1:
            args = [self._specialised(arg) for arg in args]
        elif expr.name in ("floordiv", "quotient") and args[0].expr in self.counters:
            args[1] = self._specialised(args[1])
        result = build.op(expr.name, *(arg.expr for arg in args))
        if expr.name == "mod" and (divisor := build.integer_value(args[1].expr)):
            form = parse(args[0].expr)
            if form is not None and all(c % divisor == 0 for _, c in form.terms):
                result = build.const(form.constant % divisor)
        factors = [build.integer_value(arg.expr) for arg in args]
        is_product = any(arg.is_product for arg in args)
        if expr.name == "mul" and factors == [None, None]:
            if is_product:
                return None
            self._limit, is_product = FACTOR_LIMIT, True
            magnitude = args[0].magnitude * args[1].magnitude
        elif expr.name == "mul":
            magnitude = args[factors[0] is not None].magnitude * abs(factors[0] or factors[1] or 0)
        elif expr.name in ("mod", "remainder"):
            magnitude, is_product = args[1].magnitude, args[1].is_product
        elif expr.name in ("floordiv", "quotient"):
            magnitude = args[0].magnitude
        else:  # in squared units, a term that is no product is negligible
            sizes = [a.magnitude / (FACTOR_LIMIT if is_product > a.is_product else 1) for a in args]
            magnitude = sum(sizes) if expr.name in ("add", "sub") else max(sizes)
        if magnitude > (_MAX_PRODUCT_MAGNITUDE if is_product else _MAX_MAGNITUDE):
            return None
        if not self._counts(result) and parse(result) is None:
            return self._symbol(canonical(result))
        return _Narrowed(result, magnitude, is_product)

    def _specialised(self, factor: _Narrowed) -> _Narrowed:
        """What multiplies or divides a counter, as a constant if its value is known."""
        form = None if self._counts(factor.expr) else parse(factor.expr)
        if form is None:
            return factor
        self.multipliers.update(dict.fromkeys(form.variables))
        value = form.substituted(self.known)
        return (
            factor if value.terms else _Narrowed(value.expr(), abs(value.constant) / FACTOR_LIMIT)
        )

    def _symbol(self, value: Expr) -> _Narrowed:
        var = (
            value if isinstance(value, Var) else self._by_definition.get(value) or self._name(value)
        )
        self._by_definition[value] = var
        self.definitions.setdefault(var, value)
        return _Narrowed(var, 1)

    def _name(self, value: Expr) -> Var:
        name = expression(value, binding=9)
        while Var(name, I64) in self.definitions:
            name += "'"
        return Var(name, I64)

    def _speculated(self, expr: Expr) -> Expr | None:
        """An invariant expression in a form that is safe to evaluate ahead of the nest."""
        if isinstance(expr, Var):
            return None if expr in self.changing else expr
        if isinstance(expr, Const):
            return expr
        if isinstance(expr, Op):
            args = [arg for arg in map(self._speculated, expr.args) if arg is not None]
            whole = Op(expr.name, tuple(args), expr.type)
            return whole if len(args) == len(expr.args) and not build.may_raise(whole) else None
        array = expr.array
        if array.storage & self.written or array.data in self.changing:
            return None
        indices, inside = [], []
        for index, size in zip(expr.indices, array.shape, strict=True):
            position = self._narrow(build.unchecked(index))
            if position is None or self._counts(position.expr):
                return None
            at = position.expr
            if isinstance(index, Op) and index.name == "index" and build.may_wrap(index):
                at = build.select(build.op("lt", at, 0), build.add(at, size), at)
            indices.append(at)
            inside += [build.op("ge", at, 0), build.op("lt", at, size)]
        self._readable += inside
        return Load(array, tuple(indices), mask=build.all_of(inside))
