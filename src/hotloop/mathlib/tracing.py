"""Lets an algorithm be written with Python's operators, and records it as IR."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from hotloop.ir import build
from hotloop.ir.nodes import Assign, Body, Exit, Expr, Forever, If, Op, Scope, Stmt, Var
from hotloop.ir.types import BOOL, Type
from hotloop.mathlib.coefficients import CONSTANTS

Operand: TypeAlias = "Value | float"


class Format(NamedTuple):
    """The layout of a floating-point type."""

    bits: int
    fraction_bits: int
    max_exponent: int  # which is also the exponent's bias

    @property
    def epsilon(self) -> float:
        return 2.0**-self.fraction_bits

    @property
    def constants(self) -> dict[str, tuple[float, ...]]:
        return CONSTANTS[self.bits]


_FORMATS = {32: Format(32, 23, 127), 64: Format(64, 52, 1023)}


class Trace:
    """The statements of one function so far."""

    def __init__(self, has_fma: bool) -> None:
        self.has_fma = has_fma
        self.body: list[Stmt] = []
        self._count = 0

    def variable(self, type: Type) -> Value:
        self._count += 1
        return Value(self, Var(f"t{self._count}", type))

    def name(self, expr: Expr) -> Value:
        value = self.variable(expr.type)
        self.body.append(Assign(value.var, expr))
        return value

    @contextmanager
    def nested(self, wrap: Callable[[Body], Stmt]) -> Iterator[None]:
        outer, self.body = self.body, []
        yield
        self.body = [*outer, wrap(tuple(self.body))]


def _operator(name: str, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        return apply(name, other, self) if reflected else apply(name, self, other)

    return method


class Value:
    """A variable of the traced function. Python numbers that meet it take its type."""

    def __init__(self, trace: Trace, var: Var) -> None:
        self.trace = trace
        self.var = var
        self.type = var.type

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")
    __lt__, __le__ = _operator("lt"), _operator("le")
    __gt__, __ge__ = _operator("gt"), _operator("ge")
    equals, differs = _operator("eq"), _operator("ne")

    def __neg__(self) -> Value:
        return apply("neg", self)

    def __abs__(self) -> Value:
        return apply("abs", self)

    def __invert__(self) -> Value:
        return apply("not", self)

    def __bool__(self) -> bool:
        raise TypeError("a traced value is not known yet: use select() or if_any()")

    @property
    def format(self) -> Format:
        return _FORMATS[self.type.bits]

    def constant(self, number: float) -> Value:
        return self.trace.name(build.const(number, self.type))

    def as_bits(self) -> Value:
        return self.trace.name(build.bitcast(self.var, self.type._replace(kind="uint")))

    def as_float(self) -> Value:
        return self.trace.name(build.bitcast(self.var, self.type._replace(kind="float")))

    def convert(self, type: Type) -> Value:
        return self.trace.name(build.cast(self.var, type.vector(self.type.lanes)))

    def patch(self, lanes: Value, replacement: Operand) -> None:
        """Changes this variable in those lanes. This is how results leave a branch or a loop."""
        chosen = select(lanes, replacement, self)
        self.trace.body.append(Assign(self.var, chosen.var))


def _expressions(like: Value, operands: tuple[Operand, ...]) -> list[Expr]:
    return [x.var if isinstance(x, Value) else build.const(x, like.type) for x in operands]


def apply(name: str, *operands: Operand) -> Value:
    """Any operation of the IR whose arguments share one type."""
    like = next(x for x in operands if isinstance(x, Value))
    return like.trace.name(build.op(name, *_expressions(like, operands)))


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    like = next(x for x in (if_true, if_false) if isinstance(x, Value))
    return like.trace.name(build.select(condition.var, *_expressions(like, (if_true, if_false))))


@contextmanager
def if_any(lanes: Value) -> Iterator[None]:
    """Skips the block unless a lane needs it. The block must patch those lanes only."""
    with lanes.trace.nested(lambda body: If(Op("any", (lanes.var,), BOOL), body)):
        yield


@contextmanager
def while_any(trace: Trace, test: Callable[[], Value]) -> Iterator[Value]:
    """Repeats the block while `test` holds in some lane. The block must patch those lanes only."""
    label = trace.variable(BOOL).var.name
    with trace.nested(lambda body: Scope(label, (Forever(body),))):
        lanes = test()
        trace.body.append(If(Op("any", (lanes.var,), BOOL), (), (Exit(label),)))
        yield lanes
