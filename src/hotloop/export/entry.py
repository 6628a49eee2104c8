"""The object file: functions with C's calling convention, around the program and its services."""

import ctypes
from collections.abc import Iterator, Sequence
from functools import cache

from hotloop import machine
from hotloop.codegen.loader import Library
from hotloop.codegen.standalone import Part, object_file
from hotloop.codegen.writer import llvm_type
from hotloop.compiler import Compilation
from hotloop.export import services
from hotloop.export.parameters import Embedded, Parameter
from hotloop.export.program import Program
from hotloop.export.statuses import STATUSES
from hotloop.ir.services import DECLINED
from hotloop.runtime.native.translate import translate

_DECLARATIONS = """
@hotloop_attention = constant i32 0
declare void @hotloop_begin(ptr, ptr, i64, ptr)
declare i64 @hotloop_required_bytes(ptr)
declare i32 @hotloop_start(ptr, ptr, ptr, ptr, i64)
declare i32 @hotloop.sizing(ptr, ptr)
"""


def object_code(
    name: str,
    compilation: Compilation,
    program: Program,
    listed: Sequence[Parameter],
    embedded: Sequence[Embedded],
) -> bytes:
    texts = [
        _workspace_function(name, program, listed),
        _function(name, program, listed, embedded),
        _message_function(name),
        _variant_table(program),
    ]
    parts = [
        *_shared_parts(compilation, program, texts),
        Part(compilation.main_llvm(program.functions), "hotloop.main"),
        *(Part(text, f"hotloop.variant{number}") for number, text in program.texts.items()),
    ]
    public = {name, f"{name}_workspace_bytes", f"{name}_message"}
    return object_file(parts, public, compilation.machine.target)


def workspace_bytes(compilation: Compilation, program: Program) -> int:
    """Of a function that takes no numbers. Any CPU can run its sizing code, so this one does."""
    if not program.slot_count:
        return 0
    symbol = "fixed_workspace_bytes"
    parts = _shared_parts(compilation, program, [_workspace_function("fixed", program, ())])
    library = Library([object_file(parts, {symbol}, machine.detected().target)], {}, [symbol])
    return int(ctypes.CFUNCTYPE(ctypes.c_int64)(library.address(symbol))())


def _shared_parts(compilation: Compilation, program: Program, texts: list[str]) -> list[Part]:
    return [
        Part("\n".join([_DECLARATIONS, *texts])),
        Part(_services_text()),
        Part(compilation.llvm([program.sizing], is_tuned=False), "hotloop.sizing"),
    ]


@cache
def _services_text() -> str:
    return translate([services], "")[0]


def _argument(parameter: Parameter) -> str:
    kind = "i8" if parameter.var.type.kind == "bool" else llvm_type(parameter.var.type)
    return f"{kind} %the.{parameter.name}"


def _sizing_lines(program: Program, values: dict[int, str], variants: str) -> list[str]:
    """Puts `values` in the frame by position, and finds the size of each slot and `%bytes`."""
    slots_bytes = ctypes.sizeof(services.Slot) * program.slot_count
    lines = [
        f"%context = alloca [{ctypes.sizeof(services.Workspace)} x i8], align 8",
        f"%slots = alloca [{slots_bytes} x i8], align 8",
        f"%frame = alloca [{len(program.sizing.params)} x i64], align 8",
    ]
    arguments = f"ptr %context, ptr %slots, i64 {program.slot_count}, ptr {variants}"
    return [
        *lines,
        *_stores(values),
        f"call void @hotloop_begin({arguments})",
        "call i32 @hotloop.sizing(ptr %frame, ptr %context)",
        "%bytes = call i64 @hotloop_required_bytes(ptr %context)",
    ]


def _stores(values: dict[int, str]) -> Iterator[str]:
    for position, value in values.items():
        yield f"%slot{position} = getelementptr i64, ptr %frame, i64 {position}"
        yield f"store {value}, ptr %slot{position}"


def _definition(head: str, arguments: Sequence[str], lines: Sequence[str]) -> str:
    return "\n".join([f"define {head}({', '.join(arguments)}) nounwind {{", *lines, "}"])


def _workspace_function(name: str, program: Program, listed: Sequence[Parameter]) -> str:
    numbers = {n: _argument(each) for n, each in enumerate(listed) if not each.is_pointer}
    lines = [*_sizing_lines(program, numbers, "null"), "ret i64 %bytes"]
    return _definition(f"i64 @{name}_workspace_bytes", list(numbers.values()), lines)


def _function(
    name: str, program: Program, listed: Sequence[Parameter], embedded: Sequence[Embedded]
) -> str:
    arguments = list(map(_argument, listed))
    constants, addresses = [], []
    for number, each in enumerate(embedded):
        symbol = f"@hotloop.constant{number}"
        constants.append(f"{_constant(symbol, each.data)}, align {services.LINE_BYTES}")
        addresses.append(f"ptr getelementptr (i8, ptr {symbol}, i64 {each.start})")
    values = dict(enumerate([*arguments, *addresses, "ptr %workspace"]))
    lines = _sizing_lines(program, values, "@hotloop.variants")
    lines += _stores({len(values): "i64 %bytes"})
    memory = ["ptr %workspace", "i64 %workspace_bytes"]
    passed = ", ".join(["ptr %context", "ptr @hotloop.main", "ptr %frame", *memory])
    lines += [f"%status = call i32 @hotloop_start({passed})", "ret i32 %status"]
    definition = _definition(f"signext i32 @{name}", arguments + memory, lines)
    return "\n".join([*constants, "declare i32 @hotloop.main(ptr, ptr)", definition])


def _constant(symbol: str, data: bytes) -> str:
    escaped = "\\" + data.hex("\\") if data else ""
    return f'{symbol} = private constant [{len(data)} x i8] c"{escaped}"'


def _table(symbol: str, items: Sequence[str]) -> str:
    pointers = ", ".join(f"ptr {item}" for item in items)
    return f"{symbol} = private constant [{len(items)} x ptr] [{pointers}]"


def _message_function(name: str) -> str:
    messages = [*STATUSES.values(), "not a status of this function"]
    symbols = [f"@hotloop.message{code}" for code in range(len(messages))]
    constants = map(_constant, symbols, (f"{text}\0".encode() for text in messages))
    lines = [
        f"%code = call i32 @llvm.umin.i32(i32 %status, i32 {len(messages) - 1})",
        "%place = getelementptr ptr, ptr @hotloop.messages, i32 %code",
        "%text = load ptr, ptr %place",
        "ret ptr %text",
    ]
    definition = _definition(f"ptr @{name}_message", ["i32 %status"], lines)
    return "\n".join([*constants, _table("@hotloop.messages", symbols), definition])


def _variant_table(program: Program) -> str:
    symbols = {number: f"@hotloop.variant{number}" for number in program.variants}
    numbers = range(max(symbols, default=0) + 1)
    lines = [f"declare i32 {symbol}(ptr, ptr)" for symbol in symbols.values()]
    arguments = ["ptr %frame", "ptr %context"]
    lines.append(_definition("private i32 @hotloop.decline", arguments, [f"ret i32 {DECLINED}"]))
    lines.append(_table("@hotloop.variants", [symbols.get(n, "@hotloop.decline") for n in numbers]))
    return "\n".join(lines)
