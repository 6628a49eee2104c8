"""Fortran's operators and elemental intrinsics, on single numbers."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from hotloop.foreign import numbers
from hotloop.foreign.emitter import Emitter
from hotloop.frontend.casts import negate
from hotloop.ir import build
from hotloop.ir.nodes import Expr, Forever
from hotloop.ir.operations import SPECIAL
from hotloop.ir.types import BOOL, F32, F64, I32, Type

Function = Callable[..., Expr]

_RELATIONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "/=": "ne"}
_RELATIONS |= {f".{name}.": name for name in _RELATIONS.values()}


def balanced(b: Emitter, *operands: Expr) -> list[Expr]:
    if any(operand.type == BOOL for operand in operands):
        raise b.refuse("a number is needed here, not a logical value")
    type = max((operand.type for operand in operands), key=lambda t: (t.is_float, t.bits))
    return [numbers.converted(operand, type) for operand in operands]


def logical(b: Emitter, value: Expr) -> Expr:
    if value.type != BOOL:
        raise b.refuse("a logical value is needed here, not a number")
    return value


def _numeric(name: str, b: Emitter, *operands: Expr) -> Expr:
    return numbers.operate(name, *balanced(b, *operands))


def _logical(name: str, b: Emitter, *operands: Expr) -> Expr:
    return build.op(name, *(logical(b, operand) for operand in operands))


def _real(name: str, b: Emitter, *operands: Expr) -> Expr:
    if not all(operand.type.is_float for operand in operands):
        raise b.refuse(f"`{name}` needs real arguments")
    return _numeric(name, b, *operands)


def _extreme(name: str, b: Emitter, first: Expr, *others: Expr) -> Expr:
    return reduce(partial(_numeric, name, b), others, first)


def _power(b: Emitter, base: Expr, exponent: Expr) -> Expr:
    if exponent.type.is_float:
        base, exponent = balanced(b, base, exponent)
        if exponent != build.const(2, exponent.type):
            return build.op("pow", base, exponent)
        exponent = build.const(2)
    one, known = build.const(1, base.type), build.integer_value(exponent)
    if known is None:
        result = _repeated_product(b, base, exponent)
    else:
        result = _raised(b, {0: one, 1: b.share(base)}, abs(known))
    if known is not None and known >= 0:
        return result
    result = b.share(result)
    inverse = numbers.operate("div", one, result) if base.type.is_float else result
    if base.type.is_integer:
        inverse = build.select(
            build.op("eq", build.op("abs", base), 1), result, build.sub(one, one)
        )
    return build.select(build.op("lt", exponent, 0), inverse, result)


def _raised(b: Emitter, powers: dict[int, Expr], exponent: int) -> Expr:
    """By halves, which up to the eighth power is how gfortran multiplies."""
    if exponent not in powers:
        halves = (_raised(b, powers, n) for n in (exponent // 2, exponent - exponent // 2))
        powers[exponent] = b.share(numbers.operate("mul", *halves))
    return powers[exponent]


def _repeated_product(b: Emitter, base: Expr, exponent: Expr) -> Expr:
    square = b.variable("square", base.type, base)
    result = b.variable("power", base.type, build.const(1, base.type))
    unsigned = exponent.type._replace(kind="uint")
    bits = b.variable("bits", unsigned, build.cast(build.op("abs", exponent), unsigned))
    with b.scope("power") as done:
        with b.apart() as body:
            b.leave(done, build.op("eq", bits, 0))
            is_odd = build.op("eq", build.op("and", bits, 1), 1)
            b.assign(result, build.select(is_odd, build.mul(result, square), result))
            b.assign(square, build.mul(square, square))
            b.assign(bits, build.op("shr", bits, 1))
        b.emit(Forever(body, at=b.at))
    return result


def _modulo(b: Emitter, top: Expr, bottom: Expr) -> Expr:
    top, bottom = map(b.share, balanced(b, top, bottom))
    if top.type.is_integer:
        numbers.check_divisor(b, bottom)
        return build.op("mod", top, bottom)
    rest = b.share(build.op("fmod", top, bottom))
    signs_differ = build.op("xor", build.op("lt", rest, 0), build.op("lt", bottom, 0))
    is_off = build.op("and", signs_differ, build.op("ne", rest, 0))
    return build.select(is_off, build.add(rest, bottom), build.op("copysign", rest, bottom))


def _sign(b: Emitter, size: Expr, sign: Expr) -> Expr:
    size, sign = balanced(b, size, sign)
    if size.type.is_float:
        return build.op("copysign", size, sign)
    size = b.share(build.op("abs", size))
    return build.select(build.op("lt", sign, 0), build.op("neg", size), size)


def _merge(b: Emitter, if_true: Expr, if_false: Expr, mask: Expr) -> Expr:
    return numbers.choice(logical(b, mask), if_true, numbers.converted(if_false, if_true.type))


def _fraction(b: Emitter, x: Expr) -> Expr:
    x = b.share(_checked_real(b, x))
    return numbers.scaled(b, x, build.op("neg", numbers.binary_exponent(b, x)))


def _spacing(b: Emitter, x: Expr) -> Expr:
    x = b.share(_checked_real(b, x))
    info = np.finfo(str(x.type))
    gap = numbers.scaled(b, build.const(float(info.epsneg), x.type), numbers.binary_exponent(b, x))
    tiny = build.const(float(info.tiny), x.type)
    return build.select(build.op("eq", x, 0), tiny, build.op("max", gap, tiny))


def _checked_real(b: Emitter, x: Expr) -> Expr:
    if not x.type.is_float:
        raise b.refuse("a real argument is needed here")
    return x


def _nearest(b: Emitter, x: Expr) -> Expr:
    return numbers.rounded(b, numbers.converted(x, x.type if x.type.is_float else F64))


OPERATORS: dict[str, Function] = {
    **{symbol: partial(_numeric, name) for symbol, name in _RELATIONS.items()},
    "+": partial(_numeric, "add"),
    "-": partial(_numeric, "sub"),
    "*": partial(_numeric, "mul"),
    "/": lambda b, x, y: numbers.quotient(b, *balanced(b, x, y)),
    "**": _power,
    ".and.": partial(_logical, "and"),
    ".or.": partial(_logical, "or"),
    ".neqv.": partial(_logical, "xor"),
    ".eqv.": lambda b, x, y: negate(_logical("xor", b, x, y)),
}
SIGNS: dict[str, Function] = {
    "+": lambda b, x: x,
    "-": partial(_numeric, "neg"),
    ".not.": lambda b, x: negate(logical(b, x)),
}

_ON_REALS = (SPECIAL - {"pow", "lgamma", "exp2", "expm1", "log2", "log1p", "cbrt"}) | {"sqrt"}
# Each with the names of its arguments.
ELEMENTAL: dict[str, tuple[Function, str]] = {
    **{name: (partial(_real, name), "x") for name in _ON_REALS},
    **{name: (partial(_extreme, name), "a1 a2 ...") for name in ("min", "max")},
    "atan2": (partial(_real, "atan2"), "y x"),
    "hypot": (partial(_real, "hypot"), "x y"),
    "log_gamma": (partial(_real, "lgamma"), "x"),
    "abs": (partial(_numeric, "abs"), "a"),
    "mod": (lambda b, x, y: numbers.remainder(b, *balanced(b, x, y)), "a p"),
    "modulo": (_modulo, "a p"),
    "sign": (_sign, "a b"),
    "dim": (lambda b, x, y: numbers.excess(b, *balanced(b, x, y)), "x y"),
    "merge": (_merge, "tsource fsource mask"),
    "exponent": (lambda b, x: numbers.binary_exponent(b, _checked_real(b, x)), "x"),
    "fraction": (_fraction, "x"),
    "scale": (lambda b, x, i: numbers.scaled(b, _checked_real(b, x), i), "x i"),
    "spacing": (_spacing, "x"),
    "dprod": (lambda b, *xs: _real("mul", b, *(numbers.converted(x, F64) for x in xs)), "x y"),
    "isnan": (lambda b, x: _numeric("ne", b, x, x), "x"),
}
# What each does ahead of the cast, and the type that it gives without `kind=`, if not its own.
CONVERSIONS: dict[str, tuple[Function, Type | None]] = {
    **dict.fromkeys(("real", "float", "sngl"), (SIGNS["+"], F32)),
    **dict.fromkeys(("dble", "dfloat"), (SIGNS["+"], F64)),
    **dict.fromkeys(("int", "ifix", "idint"), (SIGNS["+"], I32)),
    **dict.fromkeys(("nint", "idnint"), (_nearest, I32)),
    "aint": (partial(_real, "trunc"), None),
    "anint": (_nearest, None),
    "floor": (partial(_real, "floor"), I32),
    "ceiling": (partial(_real, "ceil"), I32),
}
_DOUBLES = (*_ON_REALS, "abs", "mod", "sign", "dim")
OLD_NAMES = {
    **{f"d{name}": name for name in _DOUBLES},
    **{old: name for name in ("min", "max") for old in (f"d{name}1", f"a{name}1", f"{name}0")},
    **{"iabs": "abs", "isign": "sign", "alog": "log", "alog10": "log10", "amod": "mod"},
    **{"idim": "dim", "dint": "aint", "dnint": "anint", "lshift": "shiftl", "rshift": "shifta"},
}
