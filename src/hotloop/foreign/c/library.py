"""The functions of C's standard library that a kernel may call."""

from collections.abc import Callable
from math import inf

from hotloop.foreign import numbers, views
from hotloop.foreign.c.expressions import Expressions
from hotloop.foreign.c.names import Memory, Value, elements_in
from hotloop.foreign.c.unit import Node
from hotloop.foreign.emitter import Emitter
from hotloop.foreign.views import View
from hotloop.frontend.casts import negate
from hotloop.ir import build
from hotloop.ir.nodes import Expr
from hotloop.ir.operations import SPECIAL
from hotloop.ir.types import F32, F64, I32, I64, U64

Maths = Callable[..., Expr]


def _operation(name: str) -> Maths:
    return lambda b, *args: numbers.operate(name, *args)


def _power(b: Emitter, x: Expr, y: Expr) -> Expr:
    if y == build.const(2, y.type):
        x = b.share(x)
        return build.mul(x, x)
    return build.op("pow", x, y)


_SAME = (SPECIAL - {"gamma"}) | {
    "sqrt",
    "floor",
    "ceil",
    "trunc",
    "rint",
    "copysign",
    "fmod",
    "fma",
}
_MATHS: dict[str, Maths] = {
    **{name: _operation(name) for name in _SAME},
    "fabs": _operation("abs"),
    "tgamma": _operation("gamma"),
    "nearbyint": _operation("rint"),
    "fmin": _operation("fmin"),
    "fmax": _operation("fmax"),
    "pow": _power,
    "round": numbers.rounded,
    "lround": lambda b, x: build.cast(numbers.rounded(b, x), I64),
    "lrint": lambda b, x: build.cast(build.op("rint", x), I64),
}
_TESTS = {"isnan": "ne", "isinf": "eq", "isfinite": "lt"}
_ABSOLUTE = {"abs": I32, "labs": I64, "llabs": I64}
_COPIES = ("memcpy", "memmove", "memset")
_OTHERS = ("malloc", "calloc", "free", "assert", *_TESTS, *_ABSOLUTE, *_COPIES)
_COUNTS = {
    **dict.fromkeys(("pow", "hypot", "atan2", "copysign", "fmod", "fmin", "fmax", "calloc"), 2),
    **dict.fromkeys(("fma", *_COPIES), 3),
}


def call(c: Expressions, name: str, args: list[Node]) -> Value:
    b = c.b
    stem = name if name in _MATHS or name in _OTHERS else name.removesuffix("f")
    if stem not in _MATHS and name not in _OTHERS:
        hint = "A kernel may call math.h, and the functions that its file and headers define."
        raise b.refuse(f"the function `{name}` is unknown", hint)
    if len(args) != _COUNTS.get(stem, 1):
        raise b.refuse(f"`{name}` takes {_COUNTS.get(stem, 1)} arguments, not {len(args)}")
    if stem in _MATHS:
        type = F64 if stem == name else F32
        return _MATHS[stem](b, *(numbers.converted(c.number(arg), type) for arg in args))
    if name in _TESTS:
        size = b.share(build.op("abs", numbers.converted(c.number(args[0]), F64)))
        return build.op(_TESTS[name], size, size if name == "isnan" else inf)
    if name in _ABSOLUTE:
        return build.op("abs", numbers.converted(c.number(args[0]), _ABSOLUTE[name]))
    if name in ("malloc", "calloc"):
        factors = [numbers.converted(c.number(arg), U64) for arg in args]
        return Memory(build.fold("mul", factors), zeroed=name == "calloc")
    if name in _COPIES:
        return _copy(c, name, *map(c.value, args))
    if name == "assert":
        b.check(negate(c.condition(args[0])), "AssertionError", f"on line {b.at.line}")
    else:  # memory is freed after its last use
        c.value(args[0])
    return None


def _copy(c: Expressions, name: str, target: Value, source: Value, size_bytes: Value) -> Value:
    b = c.b
    if not isinstance(target, View) or len(target.axes) > 1:
        raise b.refuse(f"`{name}` is supported only on an array of one axis", "Write the loops.")
    count = b.pin(elements_in(numbers.converted(c.as_number(size_bytes), U64), target.type))
    b.check(build.op("lt", count, 0), "IndexError", f"`{name}` is given a negative size")
    target = target.pinned(b)
    if name == "memset" and isinstance(source, tuple) and build.integer_value(source) == 0:
        b.each((count,), lambda at: b.write(target.element(b, at), build.const(0, target.type)))
        return target
    if name == "memset" or not isinstance(source, View):
        raise b.refuse("only zeros can be set, and only arrays copied", "Write the loop.")
    if (source.type, len(source.axes)) != (target.type, 1):
        raise b.refuse(f"`{name}` needs two arrays of the same type", "Write the loop.")

    def copy(to: View, original: View) -> View:
        b.each((count,), lambda at: b.write(to.element(b, at), original.element(b, at)))
        return to

    source = source.pinned(b)
    if source.array.storage & target.array.storage:
        source = copy(views.allocate(b, "copy", source.type, [count], "C"), source)
    return copy(target, source)
