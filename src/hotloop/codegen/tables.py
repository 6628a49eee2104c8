"""Gathers from a row of a few elements by permuting two registers, on AVX-512."""

from collections.abc import Callable

from hotloop.codegen import arithmetic
from hotloop.codegen.writer import Value, Writer, literal, llvm_type, type_suffix
from hotloop.ir.build import integer_value
from hotloop.ir.nodes import Expr, Load, Op
from hotloop.ir.types import I32, Type

REGISTER_BITS = 512


def row_size(out: Writer, element: Load) -> Expr | None:
    """The size that its last subscript is checked against, if that row might fit in registers."""
    type, outer = element.type, element.indices[:-1]
    fills_register = type.bits >= 32 and type.bits * type.lanes == REGISTER_BITS
    if not out.module.has_avx512 or not fills_register or any(i.type.lanes > 1 for i in outer):
        return None
    match element.indices:
        case (*_, Op("index", (_, Op("splat", (size,)), _))):
            return size if integer_value(element.array.strides[-1]) == type.bytes else None
    return None


def look_up(
    out: Writer, type: Type, row: Value, size: Value, indices: Value, gather: Callable[[], Value]
) -> Value:
    """`gather` serves a longer row."""
    short, long, done = out.fresh("table"), out.fresh("gather"), out.fresh("found")
    out.branch(arithmetic.compare(out, "le", size, 2 * type.lanes), short, long)
    arrivals = []
    for label in (short, long):
        with out.side(label, done):
            value = gather() if label == long else _permuted(out, type, row, size, indices)
        arrivals.append(f"[{value.text}, %{out.block}]")
    out.begin(done)
    return out.effect(f"phi {llvm_type(type)} {', '.join(arrivals)}", type)


def _permuted(out: Writer, type: Type, row: Value, size: Value, indices: Value) -> Value:
    lanes, kind = type.lanes, llvm_type(type)
    limit = arithmetic.splat(out, arithmetic.cast(out, size, I32), lanes)
    halves = []
    for first in (0, lanes):
        places = literal(tuple(range(first, first + lanes)), I32.vector(lanes))
        start = out.pure(f"getelementptr i8, {row}, i64 {first * type.bytes}", row.type)
        mask = arithmetic.compare(out, "lt", places, limit)
        args = (f"ptr align 1 {start.text}", mask, f"{kind} zeroinitializer")
        load = out.declare(f"llvm.masked.load.{type_suffix(type)}.p0", kind, args)
        halves.append(out.effect(load, type))
    letters = {32: ("d", "ps"), 64: ("q", "pd")}[type.bits][type.is_float]
    picks = arithmetic.cast(out, indices, type._replace(kind="int"))
    name = f"llvm.x86.avx512.vpermi2var.{letters}.512"
    return out.effect(out.declare(name, kind, (halves[0], picks, halves[1])), type)
