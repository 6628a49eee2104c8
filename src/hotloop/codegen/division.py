"""LLVM instructions for quotients of integers, and for remainders."""

from hotloop.codegen.arithmetic import (
    binary,
    cast,
    compare,
    operation,
    refuse_overflow,
    select,
    unless,
)
from hotloop.codegen.writer import Value, Writer, literal
from hotloop.ir.nodes import Var
from hotloop.ir.operations import FLOORING
from hotloop.ir.types import F32, F64, I32, I64, U64

_EXACT_DOUBLE_BITS = 52
_EXPONENT_BIAS = 1023
_QUOTIENT_BITS = 55


def divide(out: Writer, name: str, a: Value, b: Value, known: int | None) -> Value:
    """`known` is the divisor, if it is a constant."""
    type, zero = a.type, literal(0, a.type)
    wants_remainder = name in ("mod", "remainder")
    rounds_down = name not in FLOORING or not type.is_signed
    is_positive = known is not None and known > 0
    if known and is_positive and known.bit_count() == 1 and rounds_down:
        if wants_remainder:
            return binary(out, "and", a, known - 1)
        return binary(out, "ashr" if type.is_signed else "lshr", a, known.bit_length() - 1)
    if is_positive:
        # LLVM multiplies by a constant's reciprocal, but no vector has a 128-bit product.
        by_floats = type.lanes > 1 and type.bits == 64 and (known or 0).bit_count() > 1
        return _by_safe_divisor(out, a, b, rounds_down, by_floats)[wants_remainder]
    # The hardware traps on a divisor of zero, and of -1 under the most negative number.
    by_zero = compare(out, "eq", b, 0)
    by_minus_one = compare(out, "eq", b, -1) if type.is_signed else by_zero
    safe = select(out, binary(out, "or", by_zero, by_minus_one), literal(1, type), b)
    quotient, remainder = _by_safe_divisor(out, a, safe, rounds_down, type.lanes > 1)
    if wants_remainder:
        return remainder
    if type.kind == "pyint":
        refuse_overflow(out, binary(out, "and", by_minus_one, compare(out, "eq", a, -(2**63))))
    quotient = select(out, by_minus_one, binary(out, "sub", zero, a), quotient)
    return select(out, by_zero, zero, quotient)


def _by_safe_divisor(
    out: Writer, a: Value, b: Value, rounds_down: bool, by_floats: bool
) -> tuple[Value, Value]:
    """The quotient and the remainder."""
    sign = "s" if a.type.is_signed else "u"
    if by_floats:
        quotient = _quotient_by_floats(out, sign, a, b)
        remainder = binary(out, "sub", a, binary(out, "mul", quotient, b))
    else:
        quotient, remainder = (binary(out, sign + name, a, b) for name in ("div", "rem"))
    if not rounds_down or not a.type.is_signed:
        return quotient, remainder
    # The signs are compared while the division runs.
    signs_differ = binary(out, "ashr", binary(out, "xor", a, b), a.type.bits - 1)
    is_exact = compare(out, "eq", remainder, 0)
    lower = binary(out, "add", quotient, signs_differ)
    rest = binary(out, "add", remainder, binary(out, "and", b, signs_differ))
    return select(out, is_exact, quotient, lower), select(out, is_exact, remainder, rest)


def _quotient_by_floats(out: Writer, sign: str, a: Value, b: Value) -> Value:
    """Vectors divide only floats. Where those hold both integers exactly, rounding never takes
    a quotient up to the next whole number."""
    type, key = a.type, f"{sign}div {a} {b} by floats"
    if found := out.recall(key):
        return found._replace(type=type)
    real = (F32 if type.bits <= 16 else F64).vector(type.lanes)
    whole = (I32 if type.bits <= 16 or type.scalar == I32 else I64).vector(type.lanes)
    top, bottom = (cast(out, cast(out, each, whole), real) for each in (a, b))
    quotient = cast(out, cast(out, binary(out, "fdiv", top, bottom), whole), type)
    if type.bits == 64:
        is_large = _exceed_doubles(out, a, b)
        quotient = unless(out, quotient, is_large, lambda: binary(out, f"{sign}div", a, b))
    return out.remember(key, quotient)


def _exceed_doubles(out: Writer, a: Value, b: Value) -> Value:
    shift = a.type.is_signed << _EXACT_DOUBLE_BITS
    sizes = binary(out, "or", *(binary(out, "add", each, shift) for each in (a, b)))
    return compare(out, "ne", binary(out, "lshr", sizes, _EXACT_DOUBLE_BITS + 1), 0)


def ratio(out: Writer, a: Value, b: Value) -> Value:
    """Python's `/` on integers."""
    real = F64.vector(a.type.lanes)
    usual = binary(out, "fdiv", cast(out, a, real), cast(out, b, real))

    def exact() -> Value:
        return out.intrinsic("copysign", real, _by_long_division(out, a, b), usual)

    return unless(out, usual, _exceed_doubles(out, a, b), exact)


def _by_long_division(out: Writer, a: Value, b: Value) -> Value:
    """The quotient's magnitude. One more bit stands for any remainder, so it is rounded once."""
    word, real = U64.vector(a.type.lanes), F64.vector(a.type.lanes)
    sizes = [out.intrinsic("abs", word, each, "i1 false") for each in (a, b)]
    zeros = [out.intrinsic("ctlz", word, binary(out, "or", n, 1), "i1 false") for n in sizes]
    top, bottom = (binary(out, "shl", *pair) for pair in zip(sizes, zeros, strict=True))
    state = [Var(out.fresh("division"), type) for type in (word, word, I64)]
    carry = compare(out, "ge", top, bottom)
    first = cast(out, carry, word), select(out, carry, binary(out, "sub", top, bottom), top)
    for var, value in zip(state, (*first, literal(_QUOTIENT_BITS, I64)), strict=True):
        out.write(var, value)

    step, done = out.fresh("bit"), out.fresh("divided")
    out.jump(step)
    out.begin(step)
    out.forget(state)
    quotient, rest, steps = map(out.read, state)
    lacking = binary(out, "sub", bottom, rest)
    carry = compare(out, "ge", rest, lacking)
    quotient = binary(out, "or", binary(out, "shl", quotient, 1), cast(out, carry, word))
    rest = select(out, carry, binary(out, "sub", rest, lacking), binary(out, "shl", rest, 1))
    steps = binary(out, "sub", steps, 1)
    for var, value in zip(state, (quotient, rest, steps), strict=True):
        out.write(var, value)
    out.branch(compare(out, "eq", steps, 0), done, step)
    out.begin(done)

    bits = binary(out, "or", quotient, cast(out, compare(out, "ne", rest, 0), word))
    power = binary(out, "add", binary(out, "sub", *zeros[::-1]), _EXPONENT_BIAS - _QUOTIENT_BITS)
    scale = operation(out, "bitcast", [binary(out, "shl", power, _EXACT_DOUBLE_BITS)], real)
    return binary(out, "fmul", cast(out, bits, real), scale)


def float_remainder(out: Writer, a: Value, b: Value) -> Value:
    """C's `fmod`, whose library call takes one lane at a time. A quotient that is a whole number
    of the type is right or one too large, and either way a fused multiply-add is exact."""
    if not out.module.has_fma:
        return binary(out, "frem", a, b)
    type = a.type
    x, y = (out.intrinsic("fabs", type, each) for each in (a, b))
    quotient = out.intrinsic("trunc", type, binary(out, "fdiv", x, y))
    rest = out.intrinsic("fma", type, out.pure(f"fneg {quotient}", type), y, x)
    rest = select(out, compare(out, "lt", rest, 0), binary(out, "fadd", rest, y), rest)
    is_whole = compare(out, "lt", quotient, 2 ** (52 if type.bits == 64 else 23))
    is_exact = binary(out, "and", is_whole, compare(out, "eq", rest, rest))
    usual, is_off = out.intrinsic("copysign", type, rest, a), binary(out, "xor", is_exact, 1)
    return unless(out, usual, is_off, lambda: binary(out, "frem", a, b))
