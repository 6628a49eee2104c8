"""Passes variables to other functions through memory, a word each."""

from collections.abc import Sequence

from hotloop.codegen import arithmetic
from hotloop.codegen.writer import Value, Writer, llvm_type
from hotloop.ir.nodes import Var
from hotloop.ir.types import U8, Type


def pack(out: Writer, frame: str, variables: Sequence[Var], first_slot: int = 0) -> None:
    for position, var in enumerate(variables, first_slot):
        value = arithmetic.cast(out, out.read(var), _slot_type(var))
        out.line(f"store {value}, ptr {out.slot(frame, position)}")


def unpack(out: Writer, frame: str, variables: Sequence[Var], first_slot: int = 0) -> None:
    for position, var in enumerate(variables, first_slot):
        type, slot = _slot_type(var), out.slot(frame, position)
        value = out.effect(f"load {llvm_type(type)}, ptr {slot}", type)
        out.write(var, arithmetic.cast(out, value, var.type))


def words(out: Writer, values: Sequence[Value]) -> str:
    """A pointer to the values, side by side."""
    buffer = out.stack(8 * len(values))
    for position, value in enumerate(values):
        out.line(f"store {value}, ptr {out.slot(buffer, position)}")
    return f"ptr {buffer}"


def _slot_type(var: Var) -> Type:
    return U8 if var.type.kind == "bool" else var.type
