"""Writes the text of one LLVM function: values, blocks, variables and the exits for errors."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from hotloop.codegen.aliasing import Aliasing
from hotloop.ir import services
from hotloop.ir.nodes import Array, Const, Var
from hotloop.ir.types import BOOL, I64, POINTER, Type

LIKELY = '!prof !{!"branch_weights", i32 2000, i32 1}'
FIRST_LOOP_METADATA = 1_000_000  # the numbers below are for alias scopes


def llvm_type(type: Type) -> str:
    if type.kind == "float":
        lane = "float" if type.bits == 32 else "double"
    else:
        lane = {"bool": "i1", "pointer": "ptr"}.get(type.kind) or f"i{type.bits}"
    return lane if type.lanes == 1 else f"<{type.lanes} x {lane}>"


def type_suffix(type: Type) -> str:
    """How an overloaded intrinsic's name spells a type."""
    lane = {"float": f"f{type.bits}", "bool": "i1", "pointer": "p0"}.get(type.kind, f"i{type.bits}")
    return lane if type.lanes == 1 else f"v{type.lanes}{lane}"


class Value(NamedTuple):
    text: str
    type: Type

    def __str__(self) -> str:
        return f"{llvm_type(self.type)} {self.text}"


def literal(value: int | float | tuple[int, ...], type: Type) -> Value:
    if isinstance(value, tuple):
        return Value("<" + ", ".join(str(literal(v, type.scalar)) for v in value) + ">", type)
    if type.lanes > 1:
        return Value(f"splat ({literal(value, type.scalar)})", type)
    if type.is_float:
        return Value("0x" + struct.pack(">d", value).hex().upper(), type)
    return Value("null" if type.kind == "pointer" else str(int(value)), type)


def constant(node: Const) -> Value:
    return literal(node.value, node.type)


class Module:
    """What the functions of one module share."""

    def __init__(self, aliasing: Aliasing | None = None) -> None:
        self.aliasing = aliasing
        self.has_fma = False
        self.dot_lanes: dict[str, int] = {}  # as `machine.dots` gives them
        self.declarations: dict[str, str] = {}
        self.definitions: list[str] = []
        self.special_functions: dict[tuple[str, Type], int] = {}  # how often each is called
        self._strings: dict[str, str] = {}

    @property
    def has_avx512(self) -> bool:
        return 16 in self.dot_lanes.values()

    def string(self, text: str) -> str:
        if text not in self._strings:
            name = self._strings[text] = f"@text{len(self._strings)}"
            data = text.encode(errors="replace") + b"\0"
            escaped = "".join(f"\\{byte:02X}" for byte in data)
            self.declarations[name] = f'{name} = private constant [{len(data)} x i8] c"{escaped}"'
        return self._strings[text]

    def unrolling(self, copies: int | None = None) -> str:
        """New loop metadata that asks for so many copies of the body, or one for each iteration."""
        wish = f'count", i32 {copies}' if copies else 'full"'
        name = f"!{FIRST_LOOP_METADATA + len(self.declarations)}"
        self.declarations[name] = f'{name} = distinct !{{{name}, !{{!"llvm.loop.unroll.{wish}}}}}'
        return name

    def text(self) -> str:
        scopes = self.aliasing.definitions() if self.aliasing else []
        return "\n".join([*self.declarations.values(), *self.definitions, *scopes]) + "\n"

    def scopes(self, array: Array | None) -> str:
        """The metadata for an access to `array`, or for one that touches no array."""
        if self.aliasing is None:
            return ""
        return self.aliasing.of(array) if array else self.aliasing.of_no_array()


class _Save(NamedTuple):
    """A store to a variable's stack slot, written only if something loads from that slot."""

    var: Var
    value: Value


class Writer:
    """Repeated computations and variables are reused wherever the first one dominates. LLVM would
    do the same, but its time goes with the length of the text."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.block = "start"
        self.has_streamed = False
        self.assigned: set[Var] = set()
        self._entry: list[str] = []
        self._lines: list[str | _Save] = ["start:"]
        self._known: dict[Var | str, Value] = {}
        self._slots: dict[Var, str] = {}
        self._failures: dict[tuple[str, int], tuple[str, str]] = {}
        self._count = 0

    def fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def line(self, text: str) -> None:
        self._lines.append("  " + text)

    def effect(self, text: str, type: Type) -> Value:
        """An instruction whose result depends on when it runs."""
        name = self.fresh("%v")
        self.line(f"{name} = {text}")
        return Value(name, type)

    def pure(self, text: str, type: Type) -> Value:
        value = self._known.get(text)
        if value is None:
            value = self._known[text] = self.effect(text, type)
        return value._replace(type=type)  # LLVM's text does not tell signed from unsigned

    def recall(self, key: str) -> Value | None:
        return self._known.get(key)

    def remember(self, key: str, value: Value) -> Value:
        self._known[key] = value
        return value

    def declare(self, name: str, result: str, args: Iterable[object], attributes: str = "") -> str:
        """Declares a function from the arguments of a call to it, and returns that call's text."""
        texts = [str(arg) for arg in args]
        if name not in self.module.declarations:
            types = ", ".join(t[: t.index(">") + 1] if t[0] == "<" else t.split()[0] for t in texts)
            self.module.declarations[name] = f"declare {result} @{name}({types}) {attributes}"
        return f"call {result} @{name}({', '.join(texts)})"

    def intrinsic(self, name: str, type: Type, *args: object) -> Value:
        call = self.declare(f"llvm.{name}.{type_suffix(type)}", llvm_type(type), args)
        return self.pure(call, type)

    def service(self, name: str, result: str, *args: object) -> str:
        cold = " cold" if name == "fail" else ""
        return self.declare(f"hotloop_{name}", result, ("ptr %context", *args), "nounwind" + cold)

    def stack(self, size_bytes: int, alignment: int = 8) -> str:
        name = self.fresh("%stack")
        self._entry.append(f"  {name} = alloca [{max(size_bytes, 1)} x i8], align {alignment}")
        return name

    def read(self, var: Var) -> Value:
        value = self._known.get(var)
        if value is None:
            kind = llvm_type(var.type)
            if var not in self._slots:
                slot = self._slots[var] = self.fresh("%var")
                self._entry += [
                    f"  {slot} = alloca {kind}",
                    f"  store {kind} zeroinitializer, ptr {slot}",
                ]
            value = self._known[var] = self.effect(f"load {kind}, ptr {self._slots[var]}", var.type)
        return value

    def write(self, var: Var, value: Value) -> None:
        self.assigned.add(var)
        self._known[var] = Value(value.text, var.type)
        self._lines.append(_Save(var, value))

    def forget(self, variables: Iterable[Var]) -> None:
        for var in variables:
            self._known.pop(var, None)

    @contextmanager
    def conditional(self) -> Iterator[None]:
        """For code that may not run: nothing computed in it is reused afterwards."""
        outside = self._known
        self._known = dict(outside)
        yield
        self._known = outside

    @contextmanager
    def side(self, label: str, then: str) -> Iterator[None]:
        """For such code that starts at a label, and goes on to another."""
        self.begin(label)
        with self.conditional():
            yield
        self.jump(then)

    def begin(self, label: str) -> None:
        self.block = label
        self._lines.append(f"{label}:")

    def jump(self, label: str) -> None:
        self.line(f"br label %{label}")

    def branch(self, condition: Value, then: str, otherwise: str, likely: bool = False) -> None:
        weights = f", {LIKELY}" if likely else ""
        self.line(f"br {condition}, label %{then}, label %{otherwise}{weights}")

    def require(self, condition: Value, otherwise: str) -> None:
        """Goes on if the condition holds, as it nearly always does."""
        label = self.fresh("ok")
        self.branch(condition, label, otherwise, likely=True)
        self.begin(label)

    def require_ok(self, status_call: str) -> None:
        status = self.fresh("%status")
        self.line(f"{status} = {status_call}")
        self.require(self.effect(f"icmp eq i32 {status}, {services.OK}", BOOL), "failed")

    def require_pointer(self, call: str) -> Value:
        pointer = self.effect(call, POINTER)
        self.require(self.effect(f"icmp ne {pointer}, null", BOOL), "failed")
        return pointer

    def failure(self, error: str, message: str, values: Iterable[Value] = ()) -> str:
        """Saves the message's values, and returns the label of the block that reports it."""
        numbers = list(values)
        key = (f"{error}\n{message}", len(numbers))
        if key not in self._failures:
            self._failures[key] = (self.fresh("raise"), self.stack(8 * len(numbers)))
        label, buffer = self._failures[key]
        for position, number in enumerate(numbers):
            self.line(f"store {number}, ptr {self.slot(buffer, position)}")
        return label

    def slot(self, frame: str, position: int) -> str:
        return self.effect(f"getelementptr i64, ptr {frame}, i64 {position}", I64).text

    def finish(self, header: str, returns_status: bool = True) -> None:
        """Adds the function to the module. The current block must have been ended."""
        for (text, count), (label, buffer) in self._failures.items():
            self.begin(label)
            message = f"ptr {self.module.string(text)}"
            self.line(self.service("fail", "void", message, f"ptr {buffer}", f"i64 {count}"))
            self.jump("failed")
        if returns_status:
            self.begin("failed")
            self.line(f"ret i32 {services.FAILED}")
        lines = [f"define {header} {{", "entry:", *self._entry, "  br label %start"]
        for line in self._lines:
            if isinstance(line, str):
                lines.append(line)
            elif line.var in self._slots:
                lines.append(f"  store {line.value}, ptr {self._slots[line.var]}")
        self.module.definitions.append("\n".join([*lines, "}"]))
