"""The functions of C's standard library that a kernel may call."""

from collections.abc import Callable
from functools import partial
from math import inf

from hotloop.foreign import numbers, views
from hotloop.foreign.arguments import with_extents
from hotloop.foreign.c.expressions import Expressions
from hotloop.foreign.c.names import Memory, Value, elements_in
from hotloop.foreign.c.unit import Node
from hotloop.foreign.emitter import Emitter
from hotloop.foreign.views import View
from hotloop.frontend.casts import negate
from hotloop.ir import build
from hotloop.ir.nodes import Expr
from hotloop.ir.operations import SPECIAL
from hotloop.ir.types import BOOL, F32, F64, I32, I64, U8, U32, U64, Type

Maths = Callable[..., Expr]


def _operation(name: str) -> Maths:
    return lambda b, *args: numbers.operate(name, *args)


def _power(b: Emitter, x: Expr, y: Expr) -> Expr:
    if y == build.const(2, y.type):
        x = b.share(x)
        return build.mul(x, x)
    return build.op("pow", x, y)


def _sign_bit(b: Emitter, x: Expr) -> Expr:
    return build.op("lt", build.op("copysign", build.const(1, x.type), x), 0)


def _whole(name: str) -> Maths:
    return lambda b, x: build.cast(_REALS[name][0](b, x), I64)


def _size_test(name: str) -> Maths:
    return lambda b, x: build.op(name, build.op("abs", x), inf)


def _is_among(*spans: str) -> Maths:
    """Each span is a first and a last character."""

    def test(b: Emitter, code: Expr) -> Expr:
        code = b.share(code)
        ends = [
            (build.op("ge", code, ord(a)), build.op("le", code, ord(z)))
            for a, z in map(list, spans)
        ]
        return build.any_of(map(build.all_of, ends))

    return test


def _in_case(span: str, shift: int) -> Maths:
    def changed(b: Emitter, code: Expr) -> Expr:
        code = b.share(code)
        return build.select(_is_among(span)(b, code), build.add(code, shift), code)

    return changed


_UNARY = (SPECIAL - {"gamma", "pow", "hypot", "atan2"}) | {"sqrt", "floor", "ceil", "trunc", "rint"}
_BINARY = ("hypot", "atan2", "copysign", "fmod", "fmin", "fmax")
# Each with its number of arguments. With an `f` after its name, it is for `float`.
_REALS: dict[str, tuple[Maths, int]] = {
    **{name: (_operation(name), 1) for name in _UNARY},
    **{name: (_operation(name), 2) for name in _BINARY},
    "fma": (_operation("fma"), 3),
    "fabs": (_operation("abs"), 1),
    "tgamma": (_operation("gamma"), 1),
    "nearbyint": (_operation("rint"), 1),
    "pow": (_power, 2),
    "fdim": (numbers.excess, 2),
    "round": (numbers.rounded, 1),
    **{size + name: (_whole(name), 1) for size in ("l", "ll") for name in ("round", "rint")},
}
_CLASSES = {
    **{"isdigit": ("09",), "isupper": ("AZ",), "islower": ("az",), "isalpha": ("AZ", "az")},
    **{"isalnum": ("09", "AZ", "az"), "isxdigit": ("09", "AF", "af"), "isprint": (" ~",)},
    **{"isspace": ("\t\r", "  "), "ispunct": ("!/", ":@", "[`", "{~")},
}
_BIT_COUNTS = {"popcount": "popcount", "clz": "leading_zeros", "ctz": "trailing_zeros"}
# Each with the types of its arguments.
_TYPED: dict[str, tuple[Maths, tuple[Type, ...]]] = {
    **{name: (function, (F64,) * count) for name, (function, count) in _REALS.items()},
    **{f"{name}f": (function, (F32,) * count) for name, (function, count) in _REALS.items()},
    **dict.fromkeys(("ldexp", "scalbn"), (numbers.scaled, (F64, I32))),
    **dict.fromkeys(("ldexpf", "scalbnf"), (numbers.scaled, (F32, I32))),
    "isnan": (lambda b, x: build.op("ne", x, x), (F64,)),
    "isinf": (_size_test("eq"), (F64,)),
    "isfinite": (_size_test("lt"), (F64,)),
    "signbit": (_sign_bit, (F64,)),
    "abs": (_operation("abs"), (I32,)),
    **dict.fromkeys(("labs", "llabs"), (_operation("abs"), (I64,))),
    **{name: (_is_among(*spans), (I32,)) for name, spans in _CLASSES.items()},
    "toupper": (_in_case("az", -32), (I32,)),
    "tolower": (_in_case("AZ", 32), (I32,)),
    **{
        f"__builtin_{name}{size}": (partial(numbers.count_bits, operation), (type,))
        for name, operation in _BIT_COUNTS.items()
        for size, type in (("", U32), ("l", U64), ("ll", U64))
    },
}
_SPLITS = {"frexp": F64, "frexpf": F32, "modf": F64, "modff": F32}
_COPIES = ("memcpy", "memmove", "memset")
_COUNTS = {
    **{name: len(types) for name, (_, types) in _TYPED.items()},
    **dict.fromkeys(("malloc", "free", "assert"), 1),
    **dict.fromkeys(("calloc", *_SPLITS), 2),
    **dict.fromkeys(_COPIES, 3),
}


def call(c: Expressions, name: str, args: list[Node]) -> Value:
    b = c.b
    if name not in _COUNTS:
        hint = "A kernel may call math.h, and the functions that its file and headers define."
        raise b.refuse(f"the function `{name}` is unknown", hint)
    if len(args) != _COUNTS[name]:
        raise b.refuse(f"`{name}` takes {_COUNTS[name]} arguments, not {len(args)}")
    if name in _TYPED:
        function, types = _TYPED[name]
        return function(b, *map(numbers.converted, map(c.number, args), types))
    if name in _SPLITS:
        return _split(c, name, b.pin(numbers.converted(c.number(args[0]), _SPLITS[name])), args[1])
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


def _split(c: Expressions, name: str, x: Expr, pointer: Node) -> Expr:
    """Stores the exponent or the whole part, and gives the fraction."""
    part = c.b.pin(numbers.binary_exponent(c.b, x) if "frexp" in name else build.op("trunc", x))
    c.store(pointer, part)
    if "frexp" in name:
        return numbers.scaled(c.b, x, build.op("neg", part))
    rest = build.select(build.op("eq", x, part), build.const(0, x.type), build.sub(x, part))
    return build.op("copysign", rest, x)


def _copy(c: Expressions, name: str, target: Value, source: Value, size_bytes: Value) -> Value:
    b = c.b
    if not isinstance(target, View):
        raise b.refuse(f"`{name}` is supported only on an array", "Write an assignment.")
    count = b.pin(elements_in(numbers.converted(c.as_number(size_bytes), U64), target.type))
    b.check(build.op("lt", count, 0), "IndexError", f"`{name}` is given a negative size")
    target = target.pinned(b)
    extents = _box(b, name, target, count)

    def fill(to: View, item: Callable[[tuple[Expr, ...]], Expr]) -> View:
        b.each(extents[::-1], lambda at: b.write(to.element(b, at[::-1]), item(at[::-1])))
        return to

    if name == "memset":
        byte = b.pin(_repeated(numbers.converted(c.as_number(source), U8), target.type))
        return fill(target, lambda at: byte)
    if not isinstance(source, View) or (source.type, len(source.axes)) != (
        target.type,
        len(extents),
    ):
        raise b.refuse(f"`{name}` needs two arrays of the same type", "Write the loop.")
    original = with_extents(b, name, source.pinned(b), [None, *extents[1:]], 0)
    if source.array.storage & target.array.storage:
        spare = views.allocate(b, "copy", source.type, extents, "C")
        original = fill(spare, partial(original.element, b))
    return fill(target, partial(original.element, b))


def _box(b: Emitter, name: str, view: View, count: Expr) -> tuple[Expr, ...]:
    """The extents of that many elements, which must be whole rows."""
    inner = [axis.extent for axis in view.axes[1:] if axis.extent]
    if len(inner) < len(view.axes) - 1:
        raise b.refuse(f"`{name}` needs to know the length of a row", "Write the loops.")
    row = b.pin(build.fold("mul", [build.ONE, *inner]))
    rows = b.pin(build.op("floordiv", count, row))
    b.check(
        build.op("ne", build.mul(rows, row), count), "ValueError", f"`{name}` ends within a row"
    )
    return rows, *inner


def _repeated(byte: Expr, type: Type) -> Expr:
    """The value that has it in each of its bytes."""
    if type == BOOL or build.integer_value(byte) == 0:
        return numbers.converted(byte, type)
    unsigned = Type("uint", type.bits)
    bits = build.mul(build.cast(byte, unsigned), (1 << type.bits) // 255)
    return build.bitcast(bits, type) if type.is_float else build.cast(bits, type)
