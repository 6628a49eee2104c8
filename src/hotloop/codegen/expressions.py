"""LLVM instructions for expressions, and for the loads and stores of array elements."""

from hotloop.codegen import arithmetic, division, dots, tables
from hotloop.codegen.compress import compress
from hotloop.codegen.writer import Value, Writer, constant, llvm_type, type_suffix
from hotloop.ir.build import ZERO, integer_value
from hotloop.ir.nodes import Array, Const, Expr, Load, Op, Var
from hotloop.ir.operations import DIVISIONS, DOTS
from hotloop.ir.types import POINTER, U8, Type


def evaluate(out: Writer, expr: Expr) -> Value:
    if isinstance(expr, Var):
        return out.read(expr)
    if isinstance(expr, Const):
        return constant(expr)
    if isinstance(expr, Op):
        return _operation(out, expr)
    return _load(out, expr)


def _operation(out: Writer, expr: Op) -> Value:
    term = expr.args[-1]
    if expr.name == "add" and isinstance(term, Op) and term.name in DOTS:
        return dots.dot(out, term.name, *(evaluate(out, x) for x in (*term.args, expr.args[0])))
    args = [evaluate(out, arg) for arg in expr.args]
    if expr.name in DOTS:
        return dots.dot(out, expr.name, *args)
    if expr.name in DIVISIONS:
        return division.divide(out, expr.name, args[0], args[1], integer_value(term))
    if expr.name == "ratio":
        return division.ratio(out, *args)
    if expr.name == "fmod":
        return division.float_remainder(out, *args)
    if expr.name == "compress":
        return compress(out, *args)
    if expr.name == "pack":
        return dots.pack(out, args, expr.type)
    if expr.name == "byte_distances":
        return dots.byte_distances(out, *args)
    if expr.name == "widen_pair":
        return dots.widen_pair(out, args[0], expr.type)
    return arithmetic.operation(out, expr.name, args, expr.type)


def address(out: Writer, element: Load) -> Value:
    """A pointer, or a vector of them for a gather. Constant offsets go last, so that the copies
    in a register tile share everything else."""
    pointer, fixed_bytes = out.read(element.array.data), 0
    for index, stride in zip(element.indices, element.array.strides, strict=True):
        step, variable, fixed = integer_value(stride), index, integer_value(index)
        if step is not None and fixed is not None:
            fixed_bytes += fixed * step
            continue
        if step is not None and isinstance(index, Op) and index.name == "add":
            fixed = integer_value(index.args[1])
            if fixed is not None:
                variable, fixed_bytes = index.args[0], fixed_bytes + fixed * step
        position = evaluate(out, variable)
        lanes = position.type.lanes
        wide = POINTER.vector(max(lanes, pointer.type.lanes))
        if lanes > 1 and step in (2, 4, 8):  # which a gather can scale by itself
            pointer = out.pure(f"getelementptr [{step} x i8], {pointer}, {position}", wide)
            continue
        scale = arithmetic.splat(out, evaluate(out, stride), lanes)
        distance = arithmetic.binary(out, "mul", position, scale)
        pointer = out.pure(f"getelementptr i8, {pointer}, {distance}", wide)
    if fixed_bytes:
        pointer = out.pure(f"getelementptr i8, {pointer}, i64 {fixed_bytes}", pointer.type)
    return pointer


def _stored_type(element: Load) -> Type:
    return U8.vector(element.lanes) if element.type.kind == "bool" else element.type


def _access(out: Writer, element: Load, stores: bool = False) -> tuple[Value, Value | None]:
    """The address and, where a masked intrinsic is needed, the mask."""
    pointer = address(out, element)
    if element.mask is None:
        gathers = pointer.type.lanes > 1
        everywhere = Value("splat (i1 true)", Type("bool", 8, element.lanes))
        return pointer, everywhere if gathers else None
    mask = evaluate(out, element.mask)
    if element.lanes > 1:
        return pointer, arithmetic.splat(out, mask, element.lanes)
    spare = Value(out.stack(8), POINTER)
    if not stores:
        return arithmetic.select(out, mask, pointer, spare), None
    # If LLVM saw that nothing reads the spare place, it would branch instead.
    return arithmetic.unpredictable(out, mask, pointer, arithmetic.hidden(out, spare)), None


def _unaligned(pointer: Value) -> str:
    return f"{llvm_type(pointer.type)} align 1 {pointer.text}"


def _load(out: Writer, element: Load) -> Value:
    if size := tables.row_size(out, element):
        *outer, last = element.indices
        row = address(out, Load(element.array, (*outer, ZERO)))
        operands = row, evaluate(out, size), evaluate(out, last)
        value = tables.look_up(out, element.type, *operands, lambda: _read(out, element))
    else:
        value = _read(out, element)
    return arithmetic.cast(out, _reorder_bytes(out, element.array, value), element.type)


def _read(out: Writer, element: Load) -> Value:
    pointer, mask = _access(out, element)
    type = _stored_type(element)
    kind = llvm_type(type)
    if mask is None:
        value = out.effect(
            f"load {kind}, {pointer}, align 1{out.module.scopes(element.array)}", type
        )
        if element.mask is not None:
            value = out.effect(f"freeze {value}", type)
    else:
        verb = "gather" if pointer.type.lanes > 1 else "load"
        name = f"llvm.masked.{verb}.{type_suffix(type)}.{type_suffix(pointer.type)}"
        args = (_unaligned(pointer), mask, f"{kind} zeroinitializer")
        value = out.effect(out.declare(name, kind, args), type)
    return value


def store(out: Writer, element: Load, value: Value, streams: bool = False) -> None:
    value = _reorder_bytes(out, element.array, arithmetic.cast(out, value, _stored_type(element)))
    pointer, mask = _access(out, element, stores=True)
    if mask is None:
        out.has_streamed |= streams
        manner = (
            f"{value.type.bytes * value.type.lanes}, !nontemporal !{{i32 1}}" if streams else "1"
        )
        out.line(f"store {value}, {pointer}, align {manner}{out.module.scopes(element.array)}")
        return
    if value.type.is_integer and value.type.bits < 64 and out.module.has_avx512:
        mask = _opaque(out, mask)
    verb = "scatter" if pointer.type.lanes > 1 else "store"
    name = f"llvm.masked.{verb}.{type_suffix(value.type)}.{type_suffix(pointer.type)}"
    out.line(out.declare(name, "void", (value, _unaligned(pointer), mask)))


def _opaque(out: Writer, mask: Value) -> Value:
    """Hides a mask's value. Where LLVM 22 sees that a narrowing store has one live lane, it stores
    that lane at its old width, over the neighbours."""
    if mask.type.lanes > 64:
        return mask
    bits = Type("uint", mask.type.lanes)
    word = arithmetic.hidden(out, out.pure(f"bitcast {mask} to {llvm_type(bits)}", bits))
    return out.pure(f"bitcast {word} to {llvm_type(mask.type)}", mask.type)


def _reorder_bytes(out: Writer, array: Array, value: Value) -> Value:
    if not array.swapped or value.type.bits == 8:
        return value
    bits = value.type._replace(kind="uint")
    swapped = out.intrinsic("bswap", bits, arithmetic.operation(out, "bitcast", [value], bits))
    return arithmetic.operation(out, "bitcast", [swapped], value.type)
