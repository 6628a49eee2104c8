"""Affine forms: integer multiples of `I64` variables, plus a constant."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

from hotloop.ir import build, walk
from hotloop.ir.nodes import Const, Expr, Op, Var
from hotloop.ir.printer import expression
from hotloop.ir.types import I64

# With variables below 2**44 in size, which the guard sees to, these keep a form within 64 bits.
MAX_TOTAL_COEFFICIENT = 2**16
MAX_CONSTANT = 2**44

Terms = tuple[tuple[Var, int], ...]


class Affine(NamedTuple):
    """As a constraint, a form says that its value is at least zero. It is a tuple only to be quick
    to make, hash and compare."""

    terms: Terms = ()  # sorted, with no zero coefficient
    constant: int = 0

    @staticmethod
    def of(value: Affine | Var | int) -> Affine:
        if isinstance(value, Affine):
            return value
        return Affine((), value) if isinstance(value, int) else Affine(((value, 1),))

    def __add__(self, other: Affine | Var | int) -> Affine:  # type: ignore[override]
        if isinstance(other, int):
            return Affine(self.terms, self.constant + other)
        return self.plus_multiple(Affine.of(other), 1)

    def __sub__(self, other: Affine | Var | int) -> Affine:
        return self.plus_multiple(Affine.of(other), -1)

    def __mul__(self, factor: int) -> Affine:  # type: ignore[override]
        if factor == 0:
            return Affine()
        return Affine(tuple((var, c * factor) for var, c in self.terms), self.constant * factor)

    def __neg__(self) -> Affine:
        return self * -1

    def __str__(self) -> str:
        return expression(self.expr())

    def plus_multiple(self, other: Affine, factor: int) -> Affine:
        total = dict(self.terms)
        for var, c in other.terms:
            total[var] = total.get(var, 0) + c * factor
        terms = tuple(sorted(term for term in total.items() if term[1]))
        return Affine(terms, self.constant + other.constant * factor)

    def coefficient(self, var: Var) -> int:
        for candidate, c in self.terms:
            if candidate == var:
                return c
        return 0

    @property
    def variables(self) -> list[Var]:
        return [var for var, _ in self.terms]

    @property
    def is_modest(self) -> bool:
        weight = sum(abs(c) for _, c in self.terms)
        return weight <= MAX_TOTAL_COEFFICIENT and abs(self.constant) <= MAX_CONSTANT

    def uses(self, variables: Container[Var]) -> bool:
        for var, _ in self.terms:
            if var in variables:
                return True
        return False

    def without(self, var: Var) -> Affine:
        return Affine(tuple(term for term in self.terms if term[0] != var), self.constant)

    def negation(self) -> Affine:
        """The constraint that holds exactly where this one fails."""
        return -self + -1

    def substituted(self, values: Mapping[Var, Affine]) -> Affine:
        if not self.uses(values):
            return self
        result = Affine(tuple(term for term in self.terms if term[0] not in values), self.constant)
        for var, c in self.terms:
            if var in values:
                result = result.plus_multiple(values[var], c)
        return result

    def value(self, values: Mapping[Var, float]) -> float:
        return self.constant + sum(c * values[var] for var, c in self.terms)

    def expr(self) -> Expr:
        """The canonical expression, with the constant added last."""
        total: Expr | None = None
        for var, c in sorted(self.terms, key=lambda term: term[1] < 0):
            if total is None:
                total = build.mul(var, c)
            else:
                total = build.op("add" if c > 0 else "sub", total, build.mul(var, abs(c)))
        return build.const(self.constant) if total is None else build.add(total, self.constant)

    def condition(self) -> Expr:
        """The constraint as a comparison."""
        left = Affine(tuple(term for term in self.terms if term[1] > 0))
        return build.op("ge", left.expr(), (left - self).expr())


def parse(expr: Expr, variables: Container[Var] | None = None) -> Affine | None:
    """`expr` as a form over `variables`, or over any variables if none are given."""
    form = _parse(expr, variables) if expr.type == I64 else None
    return form if form is not None and form.is_modest else None


def _parse(expr: Expr, variables: Container[Var] | None) -> Affine | None:
    if isinstance(expr, Var):
        return Affine(((expr, 1),)) if variables is None or expr in variables else None
    if isinstance(expr, Const):
        return Affine((), expr.value) if isinstance(expr.value, int) else None
    if not isinstance(expr, Op) or expr.name not in ("add", "sub", "mul", "neg"):
        return None
    a = _parse(expr.args[0], variables)
    if a is None or expr.name == "neg":
        return a and -a
    b = _parse(expr.args[1], variables)
    if b is None:
        return None
    if expr.name != "mul":
        return a + b if expr.name == "add" else a - b
    if a.terms and b.terms:
        return None
    return a * b.constant if a.terms else b * a.constant


def canonical(expr: Expr) -> Expr:
    """Rewrites every affine part of `expr` in its canonical form."""
    form = parse(expr) if isinstance(expr, Op) else None
    return walk.map_operands(expr, canonical) if form is None else form.expr()


def substitution(values: Mapping[Var, Affine]) -> walk.Rule:
    """A rewriting rule that replaces variables and leaves canonical forms."""
    replace = walk.substitution({var: form.expr() for var, form in values.items()})
    return lambda expr: canonical(replace(expr))


def solve(equations: Iterable[Affine]) -> dict[Var, Affine]:
    """Makes each form zero by fixing one of its variables; skips one that leaves no choice."""
    values: dict[Var, Affine] = {}
    for equation in equations:
        rest = equation.substituted(values)
        choices = [var for wanted in (1, -1) for var, c in rest.terms if c == wanted]
        if choices:
            var = choices[0]
            solved = {var: rest.without(var) * -rest.coefficient(var)}
            values = {known: form.substituted(solved) for known, form in values.items()} | solved
    return values
