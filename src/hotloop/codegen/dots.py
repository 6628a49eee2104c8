"""Dot products of the narrow integers within 32-bit lanes: the target's instruction, or shifts."""

from hotloop.codegen.arithmetic import binary, cast
from hotloop.codegen.writer import Value, Writer, literal, llvm_type
from hotloop.ir.operations import DOTS
from hotloop.ir.types import I8, I16, U8, Type

_FEWEST_LANES = 4
# None of these saturates, unlike `pmaddubsw` and `vpdpbusds`.
_INTRINSICS = {
    **{("dot_u8_i8", n): f"llvm.x86.avx512.vpdpbusd.{32 * n}" for n in (4, 8, 16)},
    ("dot_i16_i16", 4): "llvm.x86.sse2.pmadd.wd",
    ("dot_i16_i16", 8): "llvm.x86.avx2.pmadd.wd",
    ("dot_i16_i16", 16): "llvm.x86.avx512.pmaddw.d.512",
    ("dot_i8_i8", 4): "llvm.aarch64.neon.sdot.v4i32.v16i8",
    ("dot_u8_u8", 4): "llvm.aarch64.neon.udot.v4i32.v16i8",
}


def dot(out: Writer, name: str, a: Value, b: Value, total: Value | None = None) -> Value:
    """`total` plus the dot product in each lane."""
    type, widest = a.type, out.module.dot_lanes.get(name, 0)
    total = total or literal(0, type)
    if not widest or type.lanes < _FEWEST_LANES or type.lanes.bit_count() > 1:
        return _by_shifts(out, name, a, b, total)
    if type.lanes > widest:
        half = type.lanes // 2
        halves = (range(half), range(half, type.lanes))
        parts = [[_picked(out, x, x, lanes) for x in (a, b, total)] for lanes in halves]
        low, high = (dot(out, name, *part) for part in parts)
        return _picked(out, low, high, range(type.lanes))
    item = DOTS[name][0]
    factors = [_as(out, x, item.vector(type.lanes * 32 // item.bits)) for x in (a, b)]
    intrinsic = _INTRINSICS[name, type.lanes]
    if item == I16:  # LLVM joins the two into `vpdpwssd` where that is quicker
        products = out.pure(out.declare(intrinsic, llvm_type(type), factors), type)
        return binary(out, "add", total, products)
    return out.pure(out.declare(intrinsic, llvm_type(type), (total, *factors)), type)


def pack(out: Writer, items: list[Value], result: Type) -> Value:
    word = None
    for position, item in enumerate(items):
        bits = cast(out, Value(item.text, item.type._replace(kind="uint")), result)
        word = (
            binary(out, "or", word, binary(out, "shl", bits, position * item.type.bits))
            if word
            else bits
        )
    assert word
    return word


def byte_distances(out: Writer, a: Value, b: Value) -> Value:
    type = U8.vector(4 * a.type.lanes)
    items = _as(out, a, type), _as(out, b, type)
    larger, smaller = (out.intrinsic(name, type, *items) for name in ("umax", "umin"))
    return _as(out, binary(out, "sub", larger, smaller), a.type)


def widen_pair(out: Writer, pair: Value, result: Type) -> Value:
    items = _as(out, pair, (I8 if pair.type.is_signed else U8).vector(2 * result.lanes))
    return _as(out, cast(out, items, I16.vector(2 * result.lanes)), result)


def _by_shifts(out: Writer, name: str, a: Value, b: Value, total: Value) -> Value:
    left, right = DOTS[name]
    for start in range(0, 32, left.bits):
        product = binary(out, "mul", _item(out, a, start, left), _item(out, b, start, right))
        total = binary(out, "add", total, product)
    return total


def _item(out: Writer, word: Value, start_bit: int, item: Type) -> Value:
    at_top = binary(out, "shl", word, 32 - item.bits - start_bit)
    return binary(out, "ashr" if item.is_signed else "lshr", at_top, 32 - item.bits)


def _as(out: Writer, value: Value, type: Type) -> Value:
    return out.pure(f"bitcast {value} to {llvm_type(type)}", type)


def _picked(out: Writer, a: Value, b: Value, lanes: range) -> Value:
    picks = ", ".join(f"i32 {lane}" for lane in lanes)
    text = f"shufflevector {a}, {b}, <{len(lanes)} x i32> <{picks}>"
    return out.pure(text, a.type.vector(len(lanes)))
