"""Twice the precision, by keeping a number as the unevaluated sum of two floats."""

from __future__ import annotations

from typing import NamedTuple

from hotloop.mathlib.floats import mul_add
from hotloop.mathlib.tracing import Operand, Value, apply, select


class Pair(NamedTuple):
    high: Value
    low: Value

    def rounded(self) -> Value:
        return self.high + self.low

    def normalised(self) -> Pair:
        return ordered_sum(self.high, self.low)

    def negated(self) -> Pair:
        return Pair(-self.high, -self.low)

    def plus(self, high: Operand, low: Operand | None = None) -> Pair:
        total = exact_sum(self.high, high)
        return Pair(total.high, total.low + (self.low if low is None else self.low + low))

    def times(self, high: Operand, low: Operand | None = None) -> Pair:
        product = exact_product(self.high, high)
        rest = product.low if low is None else mul_add(self.high, low, product.low)
        return Pair(product.high, mul_add(self.low, high, rest))

    def patch(self, lanes: Value, replacement: Pair) -> None:
        self.high.patch(lanes, replacement.high)
        self.low.patch(lanes, replacement.low)


def select_pair(condition: Value, if_true: Pair, if_false: Pair) -> Pair:
    return Pair(*(select(condition, *parts) for parts in zip(if_true, if_false, strict=True)))


def ordered_sum(larger: Operand, smaller: Value) -> Pair:
    """Exact if `larger` is zero or at least as large in size."""
    high = larger + smaller
    return Pair(high, (larger - high) + smaller)


def exact_sum(a: Value, b: Operand) -> Pair:
    high = a + b
    from_b = high - a
    return Pair(high, (a - (high - from_b)) + (b - from_b))


def exact_product(a: Value, b: Operand) -> Pair:
    high = a * b
    if a.trace.has_fma:
        return Pair(high, apply("fma", a, b, -high))
    (a1, a2), (b1, b2) = _halves(a), _halves(b if isinstance(b, Value) else a.constant(b))
    return Pair(high, (a1 * b1 - high) + a1 * b2 + a2 * b1 + a2 * b2)


def cancelling_mul_add(a: Value, b: Operand, c: Value) -> Value:
    """`a * b + c`, accurate even where the two nearly cancel."""
    if a.trace.has_fma:
        return apply("fma", a, b, c)
    product = exact_product(a, b)
    return c + product.high + product.low


def _halves(x: Value) -> Pair:
    """Parts so short that their products are exact."""
    unit = 1 << (x.format.fraction_bits + 2) // 2
    high = ((x.as_bits() + unit // 2) & -unit).as_float()
    return Pair(high, x - high)
