"""Numbers that remember how they were computed, so that the model can be printed as a spreadsheet.

The model is written for plain floats. Given a `Formula` for an input, the same code returns a
`Formula` for everything that depends on it. Python's comparisons, `min` and `max` decide once, by
the present values; where a spreadsheet must decide anew, the model uses the functions below.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

_ROUNDING_SLACK = 1e-9  # so that 3.0000000000000004 rounds up to 3


def _operator(symbol: str, compute: Callable[..., float], neutral: int, swapped: bool) -> Any:
    def method(self: Formula, other: float) -> float:
        if type(other) is not Formula:
            if other == neutral and (symbol in "+*" or not swapped):
                return self
            if other == 0 and (symbol == "*" or (symbol == "/" and swapped)):
                return 0.0
        operands = (other, self) if swapped else (self, other)
        return Formula(compute(*map(float, operands)), symbol, operands)

    return method


class Formula(float):
    """`operation` is an operator or a spreadsheet function; an input has none."""

    __slots__ = ("operands", "operation")
    operation: str
    operands: tuple[float, ...]

    def __new__(
        cls, value: float, operation: str = "", operands: tuple[float, ...] = ()
    ) -> Formula:
        self = super().__new__(cls, value)
        self.operation, self.operands = operation, operands
        return self

    __add__, __radd__ = (_operator("+", operator.add, 0, swap) for swap in (False, True))
    __sub__, __rsub__ = (_operator("-", operator.sub, 0, swap) for swap in (False, True))
    __mul__, __rmul__ = (_operator("*", operator.mul, 1, swap) for swap in (False, True))
    __truediv__, __rtruediv__ = (_operator("/", operator.truediv, 1, s) for s in (False, True))

    def __neg__(self) -> float:
        return Formula(-float(self), "-", (0, self))

    def __abs__(self) -> float:
        return self if self >= 0 else -self

    def __bool__(self) -> bool:
        """It may be other than zero, so `if count:` skips only what can never happen."""
        return True

    def __hash__(self) -> int:
        """Tables of earlier results must not mistake one formula for another of equal value."""
        return id(self)


def minimum(a: float, b: float) -> float:
    least = a if a <= b else b
    return Formula(least, "MIN", (a, b)) if type(a) is Formula or type(b) is Formula else least


def maximum(a: float, b: float) -> float:
    most = a if a >= b else b
    return Formula(most, "MAX", (a, b)) if type(a) is Formula or type(b) is Formula else most


def greatest(values: Iterable[float]) -> float:
    """Of values that are not negative."""
    return reduce(maximum, [value for value in values if value] or [0.0])


def floor(x: float) -> float:
    whole = math.floor(x + _ROUNDING_SLACK)
    return Formula(whole, "INT", (x + _ROUNDING_SLACK,)) if type(x) is Formula else whole


def ceiling(x: float) -> float:
    return -floor(-x)


def root(x: float) -> float:
    return Formula(math.sqrt(x), "SQRT", (x,)) if type(x) is Formula else math.sqrt(x)


def common_divisor(a: float, b: float) -> float:
    divisor = math.gcd(int(a), int(b))
    return Formula(divisor, "GCD", (a, b)) if type(a) is Formula or type(b) is Formula else divisor


def exceeds(a: float, b: float) -> float:
    """One or zero."""
    if type(a) is Formula or type(b) is Formula:
        return Formula(a > b, "IF", (Formula(a > b, ">", (a, b)), 1, 0))
    return a > b


def choose(flag: float, if_set: float, otherwise: float) -> float:
    if type(flag) is Formula:
        return Formula(if_set if float(flag) else otherwise, "IF", (flag, if_set, otherwise))
    return if_set if flag else otherwise


def ramp(x: float, start: float, end: float) -> float:
    """Zero up to `start`, rising evenly to one at `end`."""
    if type(x) is not Formula and not start < x < end:
        return x >= end
    return minimum(maximum((x - start) / (end - start), 0), 1)
