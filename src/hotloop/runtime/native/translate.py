"""Translates the runtime's systems language (see `language`) to LLVM IR text."""

from __future__ import annotations

import ast
import ctypes
import inspect
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from hotloop.errors import InternalError
from hotloop.runtime.native import externals, language

_LLVM = {"int": "i64", "i32": "i32", "u8": "i8", "bool": "i1", "float": "double", "None": "void"}
_ARITHMETIC = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "udiv", ast.Mod: "urem",
    ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.LShift: "shl", ast.RShift: "lshr",
}  # fmt: skip
_COMPARISONS = {
    ast.Eq: "eq", ast.NotEq: "ne", ast.Is: "eq", ast.IsNot: "ne",
    ast.Lt: "slt", ast.LtE: "sle", ast.Gt: "sgt", ast.GtE: "sge",
}  # fmt: skip


class Value(NamedTuple):
    kind: str  # a type as it is written in an annotation
    text: str

    def __str__(self) -> str:
        return f"{_llvm(self.kind)} {self.text}"


def _llvm(kind: str) -> str:
    return _LLVM.get(kind, "ptr")


def _size_bytes(kind: str) -> int:
    return ctypes.sizeof(language.STRUCTS[kind])


def translate(modules: Iterable[ModuleType], prelude: str) -> tuple[str, str]:
    """A module of the `hot` functions and one of the rest. `prelude` defines some externals."""
    functions = {
        node.name: _Function(node, vars(module))
        for module in modules
        for node in ast.parse(inspect.getsource(module)).body
        if isinstance(node, ast.FunctionDef)
    }

    def module_text(is_hot: bool) -> str:
        defined = [
            name
            for name, function in functions.items()
            if not function.is_inline and function.is_hot == is_hot
        ]
        declarations: dict[str, str] = {}
        for name in defined:  # grows by the inline functions that are used
            declarations |= functions[name].declarations
            defined += [
                used
                for used in functions[name].declarations
                if used in functions and functions[used].is_inline and used not in defined
            ]
        needed = [
            text
            for name, text in declarations.items()
            if name not in defined and f"@{name}(" not in prelude
        ]
        return "\n".join([prelude, *needed, *(functions[name].text for name in defined)])

    return module_text(is_hot=True), module_text(is_hot=False)


class _Function:
    def __init__(self, node: ast.FunctionDef, names: dict[str, Any]) -> None:
        self.names = names
        decorators = [ast.unparse(decorator) for decorator in node.decorator_list]
        self.is_hot, self.is_inline = "hot" in decorators, "inline" in decorators
        self.declarations: dict[str, str] = {}
        self.allocations: list[str] = []
        self.lines: list[str] = []
        self.variables: dict[str, Value] = {}
        self.loops: list[tuple[str, str]] = []  # where `continue` and `break` go
        self.count = 0
        kinds = dict(self.names[node.name].__annotations__)
        self.returns = kinds.pop("return")
        parameters = [Value(kind, f"%{name}") for name, kind in kinds.items()]
        for name, parameter in zip(kinds, parameters, strict=True):
            self.assign(ast.Name(name), self.widened(parameter))
        self.block(node.body)
        self.lines.append("ret void" if self.returns == "None" else "unreachable")
        linkage, inlining = ("internal", "alwaysinline") if self.is_inline else ("dso_local", "")
        head = f"{_llvm(self.returns)} @hotloop_{node.name}({', '.join(map(str, parameters))})"
        body = "\n".join(self.allocations + self.lines)
        self.text = f"define {linkage} {head} nounwind {inlining} {{\n{body}\n}}"

    def fresh(self) -> str:
        self.count += 1
        return f"v.{self.count}"

    def emit(self, kind: str, instruction: str) -> Value:
        name = f"%{self.fresh()}"
        self.lines.append(instruction if kind == "None" else f"{name} = {instruction}")
        return Value(kind, name)

    def allocate(self, kind: str, storage: str) -> Value:
        name = f"%{self.fresh()}"
        self.allocations.append(f"{name} = alloca {storage}, align 8")
        return Value(kind, name)

    def jump(self, target: str, next_label: str | None = None) -> None:
        self.lines += [f"br label %{target}", f"{next_label or self.fresh()}:"]

    # Statements

    def block(self, body: list[ast.stmt]) -> None:
        for statement in body:
            self.statement(statement)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(ast.Constant()) | ast.Pass():
                pass
            case ast.Expr(value):
                self.value(value)
            case ast.Assign(targets, value):
                result = self.value(value)
                for target in targets:
                    self.assign(target, result)
            case ast.AnnAssign(target, annotation, ast.expr() as value):
                self.assign(target, self.convert(self.value(value), ast.unparse(annotation)))
            case ast.AugAssign(target, operator, value):
                self.assign(target, self.value(ast.BinOp(target, operator, value)))
            case ast.Return(value):
                text = self.convert(self.value(value), self.returns) if value else "void"
                self.lines += [f"ret {text}", f"{self.fresh()}:"]
            case ast.If(test, body, otherwise):
                yes, no, end = self.fresh(), self.fresh(), self.fresh()
                self.branch(test, yes, no, yes)
                self.block(body)
                self.jump(end, no)
                self.block(otherwise)
                self.jump(end, end)
            case ast.While(test, body, []):
                self.loop(test, body, [])
            case ast.For(target, ast.Call(ast.Name("range"), [*start, stop]), body, []):
                limit = ast.Name(self.fresh())
                self.assign(limit, self.value(stop))
                self.assign(target, self.value(start[0] if start else ast.Constant(0)))
                step = ast.Assign([target], ast.BinOp(target, ast.Add(), ast.Constant(1)))
                self.loop(ast.Compare(target, [ast.Lt()], [limit]), body, [step])
            case ast.Continue() | ast.Break():
                self.jump(self.loops[-1][isinstance(node, ast.Break)])
            case _:
                raise InternalError(f"not in the runtime's language: {ast.unparse(node)}")

    def loop(self, test: ast.expr, body: list[ast.stmt], step: list[ast.stmt]) -> None:
        head, inside, latch, end = (self.fresh() for _ in range(4))
        self.jump(head, head)
        self.branch(test, inside, end, inside)
        self.loops.append((latch, end))
        self.block(body)
        self.loops.pop()
        self.jump(latch, latch)
        self.block(step)
        self.jump(head, end)

    def branch(self, test: ast.expr, yes: str, no: str, next_label: str) -> None:
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                self.branch(operand, no, yes, next_label)
            case ast.BoolOp(operator, [*operands, last]):
                for operand in operands:
                    more = self.fresh()
                    targets = (more, no) if isinstance(operator, ast.And) else (yes, more)
                    self.branch(operand, *targets, more)
                self.branch(last, yes, no, next_label)
            case _:
                condition = self.convert(self.value(test), "bool")
                self.lines += [f"br {condition}, label %{yes}, label %{no}", f"{next_label}:"]

    def assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name) and target.id not in self.variables:
            self.variables[target.id] = self.allocate(value.kind, _llvm(value.kind))
        place = self.place(target)
        self.lines.append(f"store {self.convert(value, place.kind)}, ptr {place.text}")

    # Expressions

    def place(self, node: ast.expr) -> Value:
        """An address, with the type of what is stored there."""
        match node:
            case ast.Name(name):
                return self.variables[name]
            case ast.Attribute(owner, field):
                base = self.value(owner)
                layout = language.STRUCTS[base.kind]
                return self.emit(
                    layout.__annotations__[field],
                    f"getelementptr i8, {base}, i64 {getattr(layout, field).offset}",
                )
            case ast.Subscript(owner, index):
                base = self.value(owner)
                kind = base.kind.removeprefix("Array[")[:-1]
                return self.emit(kind, f"getelementptr {_llvm(kind)}, {base}, {self.value(index)}")
        raise InternalError(f"not a place in memory: {ast.unparse(node)}")

    def value(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(constant):
                return self.constant("", constant)
            case ast.Name(name) if name not in self.variables:
                return self.constant(name, self.names[name])
            case ast.Name() | ast.Attribute() | ast.Subscript():
                place = self.place(node)
                load = f"load {_llvm(place.kind)}, ptr {place.text}"
                return self.widened(self.emit(place.kind, load))
            case ast.UnaryOp(ast.USub(), operand):
                return self.value(ast.BinOp(ast.Constant(0), ast.Sub(), operand))
            case ast.UnaryOp(ast.Invert(), operand):
                return self.value(ast.BinOp(ast.Constant(-1), ast.BitXor(), operand))
            case ast.BinOp(left, operator, right):
                a, b = self.value(left), self.value(right)
                prefix = "f" if a.kind == "float" else ""
                return self.emit(a.kind, f"{prefix}{_ARITHMETIC[type(operator)]} {a}, {b.text}")
            case ast.Compare(left, [comparison], [right]):
                a, b, test = self.value(left), self.value(right), _COMPARISONS[type(comparison)]
                test = f"fcmp o{test[-2:]}" if a.kind == "float" else f"icmp {test}"
                return self.emit("bool", f"{test} {a}, {b.text}")
            case ast.BoolOp() | ast.UnaryOp(ast.Not()):
                return self.value(ast.IfExp(node, ast.Constant(True), ast.Constant(False)))
            case ast.IfExp(test, yes, no):
                result = ast.Name(self.fresh())
                self.statement(
                    ast.If(test, [ast.Assign([result], yes)], [ast.Assign([result], no)])
                )
                return self.value(result)
            case ast.Call(ast.Attribute(ast.Name(module), name), args, []):
                external = getattr(self.names[module], name)
                return self.call(external, [self.value(arg) for arg in args])
            case ast.Call(ast.Name(name), args, []):
                function = self.names.get(name)
                if function is None or function.__module__ == language.__name__:
                    return self.intrinsic(name, args)
                return self.call(function, [self.value(arg) for arg in args])
        raise InternalError(f"not in the runtime's language: {ast.unparse(node)}")

    def constant(self, name: str, value: object) -> Value:
        match value:
            case None:
                return Value("Pointer", "null")
            case bool() | int() | float():
                return Value(type(value).__name__, repr(value).lower())
            case FunctionType():
                return Value("Pointer", self.declare(value))
            case bytes():
                symbol = f"text.{value.hex()}"
                text = "".join(f"\\{byte:02x}" for byte in value + b"\0")
                definition = f'private constant [{len(value) + 1} x i8] c"{text}"'
                self.declarations[symbol] = f"@{symbol} = {definition}"
                return Value("Pointer", f"@{symbol}")
        # A struct that Python owns, and links in under its name.
        self.declarations[name] = f"@hotloop_{name} = external global i8, align 8"
        return Value(type(value).__name__, f"@hotloop_{name}")

    def widened(self, value: Value) -> Value:
        return self.convert(value, "int") if value.kind in ("i32", "u8") else value

    def convert(self, value: Value, kind: str) -> Value:
        source, target = _llvm(value.kind), _llvm(kind)
        if source == target:
            return Value(kind, value.text)
        if kind == "bool":
            return self.emit(kind, f"icmp ne {value}, zeroinitializer")
        if source == "double":
            return self.emit(kind, f"call i64 @llvm.fptosi.sat.i64.f64({value})")
        if source == "i64":
            return self.emit(
                kind, f"{'sitofp' if kind == 'float' else 'trunc'} {value} to {target}"
            )
        return self.emit(kind, f"{'sext' if source == 'i32' else 'zext'} {value} to {target}")

    def declare(self, function: FunctionType) -> str:
        *kinds, returns = function.__annotations__.values()
        is_external = function.__module__ == externals.__name__
        linking = "nonlazybind" if is_external else ""  # saves the jump through a stub
        symbol = f"@{'' if is_external else 'hotloop_'}{function.__name__}"
        head = f"{_llvm(returns)} {symbol}({', '.join(map(_llvm, kinds))})"
        self.declarations[function.__name__] = f"declare {head} {linking}"
        return symbol

    def call(self, function: FunctionType, args: list[Value]) -> Value:
        *kinds, returns = function.__annotations__.values()
        passed = ", ".join(str(self.convert(*pair)) for pair in zip(args, kinds, strict=True))
        text = f"call {_llvm(returns)} {self.declare(function)}({passed})"
        return self.widened(self.emit(returns, text))

    def intrinsic(self, name: str, args: list[ast.expr]) -> Value:
        if name in ("stack", "stack_array", "size_of"):
            kind = ast.unparse(args[0])
            if name == "stack_array":
                storage = f"[{self.value(args[1]).text} x {_llvm(kind)}]"
                return self.allocate(f"Array[{kind}]", storage)
            if name == "stack":
                return self.allocate(kind, f"[{_size_bytes(kind)} x i8]")
            return Value("int", str(_size_bytes(kind)))
        if name.startswith("atomic_") or name in ("address_of", "compare_and_swap"):
            place = self.place(args[0])
            operands = [self.convert(self.value(arg), place.kind) for arg in args[1:]]
            return self.widened(self.at_place(name, place, operands))
        first, *rest = (self.value(arg) for arg in args)
        match name:
            case "at":
                element = f"[{_size_bytes(first.kind)} x i8]"
                return self.emit(first.kind, f"getelementptr {element}, {first}, {rest[0]}")
            case "offset":
                return self.emit("Pointer", f"getelementptr i8, {first}, {rest[0]}")
            case "as_number":
                return self.emit("int", f"ptrtoint {first} to i64")
            case "int":
                return self.convert(first, name)
            case "min" | "max":
                return self.emit("int", f"call i64 @llvm.s{name}.i64({first}, {rest[0]})")
            case "abs":
                return self.emit("int", f"call i64 @llvm.abs.i64({first}, i1 false)")
            case "bit_length":
                zeros = self.emit("int", f"call i64 @llvm.ctlz.i64({first}, i1 false)")
                return self.emit("int", f"sub i64 64, {zeros.text}")
            case "call_pointer":
                text = f"call i32 {first.text}({', '.join(map(str, rest))})"
                return self.widened(self.emit("i32", text))
        raise InternalError(f"not in the runtime's language: {name}")

    def at_place(self, name: str, place: Value, operands: list[Value]) -> Value:
        address = f"ptr {place.text}"
        align = f"align {4 if place.kind == 'i32' else 8}"
        match name:
            case "address_of":
                return Value("Pointer", place.text)
            case "atomic_load":
                text = f"load atomic {_llvm(place.kind)}, {address} acquire, {align}"
                return self.emit(place.kind, text)
            case "atomic_store":
                return self.emit("None", f"store atomic {operands[0]}, {address} release, {align}")
            case "compare_and_swap":
                text = f"cmpxchg {address}, {operands[0]}, {operands[1]} seq_cst seq_cst"
                pair = self.emit("Pointer", text)
                return self.emit("bool", f"extractvalue {{{_llvm(place.kind)}, i1}} {pair.text}, 1")
        operation = name.removeprefix("atomic_")
        return self.emit(place.kind, f"atomicrmw {operation} {address}, {operands[0]} seq_cst")
