"""LLVM instructions for each operation of the IR."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hotloop.codegen.writer import Value, Writer, literal, llvm_type, type_suffix
from hotloop.errors import InternalError
from hotloop.ir.nodes import Var
from hotloop.ir.operations import COMPARISONS, EXTREMES, OVERFLOW_MESSAGE, SPECIAL
from hotloop.ir.types import BOOL, I32, I64, U64, Type

_FLOAT_INSTRUCTIONS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_FLOAT_INTRINSICS = {"abs": "fabs", "rint": "roundeven"} | {
    name: name for name in ("fma", "sqrt", "floor", "ceil", "trunc", "copysign")
}
_OUT_OF_BOUNDS = "index {} is out of bounds for axis {} with size {}"


def special_symbol(name: str, type: Type) -> str:
    return f"@{name}.{type}"


def operation(out: Writer, name: str, args: list[Value], result: Type) -> Value:
    first = args[0]
    if name in _STRUCTURAL:
        return _STRUCTURAL[name](out, args, result)
    if name in COMPARISONS:
        return compare(out, name, *args)
    if name in EXTREMES:
        return _extreme(out, name, *args)
    if name in SPECIAL:
        uses = out.module.special_functions
        uses[name, result] = uses.get((name, result), 0) + 1
        call = f"call {llvm_type(result)} {special_symbol(name, result)}"
        return out.pure(f"{call}({', '.join(map(str, args))})", result)
    if not first.type.is_float:
        return _integer(out, name, args)
    if name in _FLOAT_INSTRUCTIONS:
        return binary(out, _FLOAT_INSTRUCTIONS[name], *args)
    if name == "neg":
        return out.pure(f"fneg {first}", result)
    return out.intrinsic(_FLOAT_INTRINSICS[name], result, *args)


def binary(out: Writer, instruction: str, a: Value, b: Value | int) -> Value:
    right = literal(b, a.type) if isinstance(b, int) else b
    return out.pure(f"{instruction} {a}, {right.text}", a.type)


def compare(out: Writer, name: str, a: Value, b: Value | int) -> Value:
    if a.type.is_float:
        test = "fcmp une" if name == "ne" else f"fcmp o{name}"
    else:
        test = "icmp " + ("" if name in ("eq", "ne") else "s" if a.type.is_signed else "u") + name
    right = literal(b, a.type) if isinstance(b, int) else b
    return out.pure(f"{test} {a}, {right.text}", BOOL.vector(a.type.lanes))


def select(out: Writer, condition: Value, a: Value, b: Value) -> Value:
    return out.pure(f"select {condition}, {a}, {b}", a.type)


def unpredictable(out: Writer, condition: Value, a: Value, b: Value) -> Value:
    """Unmarked, a select in a chain of dependent ones becomes a branch again on x86."""
    return out.pure(f"select {condition}, {a}, {b}, !unpredictable !{{}}", a.type)


def hidden(out: Writer, value: Value) -> Value:
    """The same integer or pointer, of which LLVM then knows nothing."""
    word = cast(out, value, U64) if value.type.is_integer else value
    text = f'call {llvm_type(word.type)} asm "", "=r,0"({word}) nounwind memory(none)'
    return cast(out, out.pure(text, word.type), value.type)


def splat(out: Writer, value: Value, lanes: int) -> Value:
    if value.type.lanes == lanes:
        return value
    wide = value.type.vector(lanes)
    kind = llvm_type(wide)
    one = out.pure(f"insertelement {kind} poison, {value}, i64 0", wide)
    return out.pure(f"shufflevector {one}, {kind} poison, <{lanes} x i32> zeroinitializer", wide)


def cast(out: Writer, value: Value, result: Type) -> Value:
    source = value.type
    if result.kind == "bool":
        return value if source.kind == "bool" else compare(out, "ne", value, 0)
    if llvm_type(source) == llvm_type(result):
        return Value(value.text, result)
    if source.is_float and not result.is_float:
        # Going through a wider signed type wraps small and negative values, as NumPy does.
        wide = I32 if result.bits < 32 or result.scalar == I32 else I64
        wide = wide.vector(result.lanes)
        whole = out.pure(f"fptosi {value} to {llvm_type(wide)}", wide)
        if result.kind == "uint" and result.bits == 64:
            unsigned = out.pure(f"fptoui {value} to {llvm_type(wide)}", wide)
            whole = select(out, compare(out, "lt", value, 0), whole, unsigned)
        return cast(out, out.pure(f"freeze {whole}", wide), result)
    if source.is_float:
        instruction = "fpext" if result.bits > source.bits else "fptrunc"
    elif result.is_float:
        instruction = "sitofp" if source.is_signed else "uitofp"
    elif result.bits < source.bits:
        instruction = "trunc"
    else:
        instruction = "sext" if source.is_signed else "zext"
    return out.pure(f"{instruction} {value} to {llvm_type(result)}", result)


def _extreme(out: Writer, name: str, a: Value, b: Value) -> Value:
    smallest = "min" in name
    if not a.type.is_float:
        return out.intrinsic(("s" if a.type.is_signed else "u") + name[:3], a.type, a, b)
    chosen = select(out, compare(out, "lt" if smallest else "gt", b, a), b, a)
    if name in ("min", "max"):
        return chosen
    decisive = a if name in ("fmin", "fmax") else b
    return select(out, compare(out, "ne", decisive, decisive), b, chosen)


def _integer(out: Writer, name: str, args: list[Value]) -> Value:
    a, type = args[0], args[0].type
    if name == "neg":
        return _integer(out, "sub", [literal(0, type), a])
    if name == "abs":
        if not type.is_signed:
            return a
        return select(out, compare(out, "lt", a, 0), _integer(out, "neg", args), a)
    if name == "not":
        return binary(out, "xor", a, 1 if type.kind == "bool" else -1)
    if name == "popcount":
        return out.intrinsic("ctpop", type, a)
    if name == "leading_zeros":
        return out.intrinsic("ctlz", type, a, "i1 false")
    if name in ("shl", "shr"):
        return _shift(out, name, *args)
    if name not in ("add", "sub", "mul", "and", "or", "xor"):
        raise InternalError(f"no operation {name} on {type}")
    if type.kind == "pyint" and name == "mul" and type.lanes > 1:
        # The exact test takes one lane at a time, and factors of 32 bits do not need it.
        sizes = binary(out, "or", *(binary(out, "add", arg, 2**31) for arg in args))
        with rarely(out, compare(out, "ne", binary(out, "lshr", sizes, 32), 0)):
            _checked(out, name, args)
    elif type.kind == "pyint" and name in ("add", "sub", "mul"):
        return _checked(out, name, args)
    return binary(out, name, *args)


def _checked(out: Writer, name: str, args: list[Value]) -> Value:
    type = args[0].type
    pair = f"{{{llvm_type(type)}, {llvm_type(BOOL.vector(type.lanes))}}}"
    intrinsic = f"llvm.s{name}.with.overflow.{type_suffix(type)}"
    both = out.pure(out.declare(intrinsic, pair, args), type).text
    refuse_overflow(out, out.pure(f"extractvalue {pair} {both}, 1", BOOL.vector(type.lanes)))
    return out.pure(f"extractvalue {pair} {both}, 0", type)


@contextmanager
def rarely(out: Writer, lanes: Value) -> Iterator[None]:
    """For code that runs only if some lane is true."""
    rare, done = out.fresh("rare"), out.fresh("usual")
    out.branch(binary(out, "xor", _any(out, [lanes], BOOL), 1), done, rare, likely=True)
    with out.side(rare, done):
        yield
    out.begin(done)


def unless(out: Writer, usual: Value, lanes: Value, rare: Callable[[], Value]) -> Value:
    """The `usual` value, but for the rare times that some lane is true."""
    result = Var(out.fresh("either"), usual.type)
    out.write(result, usual)
    with rarely(out, lanes):
        out.write(result, rare())
    out.forget([result])
    return out.read(result)


def refuse_overflow(out: Writer, overflowed: Value) -> None:
    failure = out.failure("OverflowError", OVERFLOW_MESSAGE)
    out.require(binary(out, "xor", _any(out, [overflowed], BOOL), 1), failure)


def _shift(out: Writer, name: str, a: Value, count: Value) -> Value:
    top = a.type.bits - 1
    if name == "shr" and a.type.is_signed:
        return binary(out, "ashr", a, out.intrinsic("umin", a.type, count, literal(top, a.type)))
    fits = out.pure(f"icmp ule {count}, {literal(top, a.type).text}", BOOL.vector(a.type.lanes))
    shifted = binary(out, "shl" if name == "shl" else "lshr", a, count)
    return select(out, fits, shifted, literal(0, a.type))


def _index(out: Writer, args: list[Value], result: Type) -> Value:
    """One unsigned comparison passes the usual index; a negative one takes the side road."""
    index, size, axis = args
    number = int(axis.text.removesuffix(")").split()[-1])
    may_wrap, axis = number >= 0, literal(max(number, ~number), I64)
    key = f"index {index} {size} {may_wrap}"
    if known := out.recall(key):
        return known
    if result.lanes > 1:
        return out.remember(key, _indices(out, index, size, axis, may_wrap))
    inside = out.pure(f"icmp ult {index}, {size.text}", BOOL)
    before, wrap, done = out.block, out.fresh("wrap"), out.fresh("indexed")
    out.branch(inside, done, wrap, likely=True)
    out.begin(wrap)
    # Testing before adding lets the result share the index's register.
    too_low = out.effect(f"xor {size}, -1", I64)
    refused, wraps = out.fresh("refused"), out.fresh("wraps")
    is_near = out.effect(f"icmp ugt {index}, {too_low.text}", BOOL)
    is_negative = out.effect(f"icmp slt {index}, 0", BOOL)  # implied, but LLVM can often refute it
    if not may_wrap:
        is_near = is_near._replace(text="false")
    out.branch(out.effect(f"and {is_near}, {is_negative.text}", BOOL), wraps, refused, likely=True)
    out.begin(wraps)
    wrapped = out.effect(f"add {index}, {size.text}", I64)
    out.jump(done)
    out.begin(refused)
    out.jump(out.failure("IndexError", _OUT_OF_BOUNDS, (index, axis, size)))
    out.begin(done)
    merged = f"phi i64 [{index.text}, %{before}], [{wrapped.text}, %{wraps}]"
    return out.remember(key, out.effect(merged, result))


def _indices(out: Writer, index: Value, size: Value, axis: Value, may_wrap: bool) -> Value:
    """A vector of them. The error names one of those that are out of range."""

    def is_outside(each: Value) -> Value:
        return out.pure(f"icmp uge {each}, {size.text}", BOOL.vector(index.type.lanes))

    def wrapped() -> Value:
        result = index
        if may_wrap:
            result = select(
                out, compare(out, "lt", index, 0), binary(out, "add", index, size), index
            )
        outside = is_outside(result)
        with rarely(out, outside):
            named, limit = (_greatest(out, [outside, each], I64) for each in (index, size))
            failure = out.failure("IndexError", _OUT_OF_BOUNDS, (named, axis, limit))
            out.require(literal(0, BOOL), failure)
        return result

    return unless(out, index, is_outside(index), wrapped) if may_wrap else wrapped()


def _greatest(out: Writer, args: list[Value], result: Type) -> Value:
    mask, values = args
    live = select(out, mask, values, literal(-(2**63), values.type))
    name = f"llvm.vector.reduce.smax.{type_suffix(values.type)}"
    return out.pure(out.declare(name, "i64", [live]), result)


def _shuffle(out: Writer, args: list[Value], result: Type) -> Value:
    a, b, lanes = args
    picks = lanes.text.replace("i64", "i32")
    if result.lanes > 1:
        return out.pure(f"shufflevector {a}, {b}, <{result.lanes} x i32> {picks}", result)
    source, lane = divmod(int(picks.strip("<>").split()[1]), a.type.lanes)
    return out.pure(f"extractelement {args[source]}, i64 {lane}", result)


def _any(out: Writer, args: list[Value], result: Type) -> Value:
    if args[0].type.lanes == 1:
        return args[0]
    name = f"llvm.vector.reduce.or.{type_suffix(args[0].type)}"
    return out.pure(out.declare(name, "i1", args), result)


def _distance(out: Writer, args: list[Value], result: Type) -> Value:
    return binary(out, "sub", *(out.pure(f"ptrtoint {arg} to i64", result) for arg in args))


def _bitcast(out: Writer, args: list[Value], result: Type) -> Value:
    return out.pure(f"bitcast {args[0]} to {llvm_type(result)}", result)


def _offset(out: Writer, args: list[Value], result: Type) -> Value:
    return out.pure(f"getelementptr i8, {args[0]}, {args[1]}", result)


def _select(out: Writer, args: list[Value], result: Type) -> Value:
    return select(out, *args)


def _cast(out: Writer, args: list[Value], result: Type) -> Value:
    return cast(out, args[0], result)


def _splat(out: Writer, args: list[Value], result: Type) -> Value:
    return splat(out, args[0], result.lanes)


_STRUCTURAL = {
    "select": _select,
    "cast": _cast,
    "bitcast": _bitcast,
    "index": _index,
    "offset": _offset,
    "distance": _distance,
    "splat": _splat,
    "shuffle": _shuffle,
    "usually": _any,  # of one lane
    "any": _any,
    "greatest": _greatest,
}
