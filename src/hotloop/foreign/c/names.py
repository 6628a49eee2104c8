"""What the names in a C function stand for: its declarations, and those of its file."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

from pycparser import c_ast

from hotloop.foreign import arguments, numbers, views
from hotloop.foreign.c import initialisers, pointers
from hotloop.foreign.c.pointers import Address, Pointer
from hotloop.foreign.c.types import STANDARD, CType, spelled
from hotloop.foreign.c.unit import Enumerator, Node, Unit, enumerators
from hotloop.foreign.emitter import Emitter
from hotloop.foreign.views import View
from hotloop.ir import build
from hotloop.ir.nodes import Expr, Op, Store
from hotloop.ir.types import I32, I64, Type


@dataclass(frozen=True)
class Memory:
    """What `malloc` gives, until a pointer tells its type."""

    size_bytes: Expr
    zeroed: bool


class Constant(NamedTuple):
    value: Expr


Value: TypeAlias = Expr | View | Address | Memory | None


class Names(ABC):
    def __init__(self, unit: Unit, b: Emitter) -> None:
        self.unit, self.b = unit, b
        self.names: ChainMap[str, Any] = ChainMap()
        self._globals: dict[str, Any] = {}

    @abstractmethod
    def value(self, node: Node) -> Value: ...

    def number(self, node: Node) -> Expr:
        return self.as_number(self.value(node))

    def as_number(self, value: Value) -> Expr:
        if not isinstance(value, tuple):
            raise self.b.refuse(f"a number is needed here, not {'a pointer' if value else 'void'}")
        return value

    def position(self, node: Node) -> Expr:
        return self.as_position(self.value(node))

    def as_position(self, value: Value) -> Expr:
        number = self.as_number(value)
        if number.type.is_float:
            raise self.b.refuse("a subscript or a size must be an integer")
        return build.cast(number, I64)

    def known(self, node: Node) -> int:
        value = build.integer_value(self.position(node))
        if value is None:
            raise self.b.refuse("this must be a constant")
        return value

    def locate(self, node: Node) -> None:
        self.b.at = self.unit.position(node) or self.b.at

    @contextmanager
    def seeing(self, names: ChainMap[str, Any]) -> Iterator[None]:
        outer, self.names = self.names, names
        yield
        self.names = outer

    def lookup(self, name: str) -> Any:
        if name in self.names:
            return self.names[name]
        if name not in self._globals:
            self._globals[name] = self._global(name)
        return self._globals[name]

    def _global(self, name: str) -> Any:
        b, node = self.b, self.unit.globals.get(name)
        if node is None and name in STANDARD:
            return CType(STANDARD[name])
        if name in self.unit.functions:
            raise b.refuse("pointers to functions are not supported")
        if node is None:
            raise b.refuse(f"`{name}` is not declared", "A macro can be given with `defines=`.")
        if isinstance(node, c_ast.Decl) and node.init is None:
            raise b.refuse(f"`{name}` is a global variable", "Make it a parameter.")
        with self.seeing(ChainMap()), b.apart(b.prologue):
            if isinstance(node, Enumerator):
                return self._enumerator(node)
            if isinstance(node, c_ast.Typedef):
                return self.type_of(node.type)
            self.locate(node)
            return self._declared(node, is_constant=True)

    def _enumerator(self, node: Enumerator) -> Constant:
        start = 0 if node.start is None else self.known(node.start)
        return Constant(build.const(start + node.steps, I32))

    def type_of(self, node: Node) -> CType:
        if isinstance(node, c_ast.ArrayDecl | c_ast.PtrDecl):
            inner = self.type_of(node.type)
            is_pointer = isinstance(node, c_ast.PtrDecl)
            return CType(inner.element, (None if is_pointer else node.dim, *inner.axes), is_pointer)
        if isinstance(node, c_ast.TypeDecl | c_ast.Typename):
            return self.type_of(node.type)
        if isinstance(node, c_ast.Enum):
            return CType(I32)
        if isinstance(node, c_ast.IdentifierType):
            if (type := spelled(node.names)) or node.names == ["void"]:
                return CType(type)
            if len(node.names) == 1 and isinstance(named := self.lookup(node.names[0]), CType):
                return named
            raise self.b.refuse(f"the type `{' '.join(node.names)}` is not supported")
        if isinstance(node, c_ast.FuncDecl):
            raise self.b.refuse("pointers to functions are not supported")
        hint = "Use a variable or an array for each member."
        raise self.b.refuse(f"a {node.__class__.__name__.lower()} is not supported", hint)

    def element_of(self, type: CType) -> Type:
        if type.element is None:
            raise self.b.refuse("`void` data is not supported", "Give the pointer a type.")
        return type.element

    def extents(self, type: CType) -> list[Expr | None]:
        return [None if axis is None else self.b.pin(self.position(axis)) for axis in type.axes]

    def declare(self, node: Node) -> None:
        for name, enumerator in enumerators(node):
            self.names[name] = self._enumerator(enumerator)
        if isinstance(node, c_ast.Typedef):
            self.names[node.name] = self.type_of(node.type)
        elif node.name and not isinstance(node.type, c_ast.FuncDecl):
            is_static = bool({"static", "extern"}.intersection(node.storage))
            if is_static and ("const" not in node.quals or node.init is None):
                message = f"`{node.name}` would keep its value between calls"
                raise self.b.refuse(message, "Make it a parameter, or drop `static`.")
            self.names[node.name] = self._declared(node, is_static)

    def _declared(self, node: Node, is_constant: bool) -> Any:
        b, type = self.b, self.type_of(node.type)
        if type.is_pointer:
            if is_constant:
                raise b.refuse("a global pointer is not supported", "Make it a parameter.")
            pointer = self.names[node.name] = pointers.declare(
                b, node.name, type, self.extents(type)
            )
            if node.init is not None:
                self.point(pointer, self.value(node.init))
            return pointer
        element = self.element_of(type)
        if type.axes:
            return self._array(node, element, self.extents(type), is_constant)
        value = node.init and numbers.converted(self.number(node.init), element)
        if value and (is_constant or "const" in node.quals):
            return Constant(b.pin(value, node.name))
        return b.variable(node.name, element, value)

    def _array(self, node: Node, type: Type, extents: list[Any], is_constant: bool) -> View:
        b = self.b
        if None in extents[node.init is not None :]:
            hint = "Declare it with a size for each axis."
            raise b.refuse(f"`{node.name}` is an array of pointers, or has no size", hint)
        if node.init is None:
            return views.allocate(b, node.name, type, extents, "C")
        sizes = [extent and build.integer_value(extent) for extent in extents]
        listed = initialisers.spelled_out(node.init, sizes[-1]) if len(sizes) == 1 else node.init
        if None in sizes[extents[0] is None :] or not isinstance(listed, c_ast.InitList):
            raise b.refuse("only an array of constant size can be initialised, by a list")
        shape, placed = initialisers.placed(b, listed, sizes, self.known)
        items = {at: numbers.converted(self.number(item), type) for at, item in placed.items()}
        if is_constant or "const" in node.quals:
            return views.table(b, node.name, type, shape, items)
        view = views.allocate(b, node.name, type, list(map(build.const, shape)), "C", zeroed=True)
        for at, item in items.items():
            b.emit(Store(view.element(b, list(map(build.const, at))), item, at=b.at))
        return view

    def point(self, pointer: Pointer, value: Value) -> None:
        pointers.point(
            self.b, pointer, self.retyped(pointer.name, value, pointer.type, pointer.extents)
        )

    def retyped(
        self, name: str, value: Value, type: CType, extents: list[Expr | None]
    ) -> View | Address:
        """The value as a pointer of that type, whose elements must be of the type it has."""
        b, element = self.b, self.element_of(type)
        if isinstance(value, tuple) and build.integer_value(value) == 0:
            value = views.null(b, name, element, len(extents))
        if isinstance(value, Memory):
            count = elements_in(value.size_bytes, element)
            b.check(build.op("lt", count, 0), "MemoryError", f"`{name}` would be too large")
            value = views.allocate(b, name, element, [count], "C", value.zeroed)
        if isinstance(value, Address) and value.var.type == element and len(extents) == 1:
            return value
        if isinstance(value, View) and value.type == element:
            if len(value.axes) == 1 and extents[1:] and None not in extents[1:]:
                value = value.folded([*extents[:0:-1], None])
                return replace(value, axes=value.axes[::-1])
            if len(value.axes) == len(extents):
                return decayed(arguments.with_extents(b, name, value, [None, *extents[1:]], 0))
        raise b.refuse(f"`{name}` cannot point at data of another type or rank")


def decayed(view: View) -> View:
    return replace(view, axes=(view.axes[0]._replace(extent=None), *view.axes[1:]))


def elements_in(size_bytes: Expr, element: Type) -> Expr:
    """Takes the `sizeof` out of a product where it can, which leaves a plain count."""

    def without_item(size: Expr) -> Expr | None:
        if (known := build.integer_value(size)) is not None:
            return None if known % element.bytes else build.const(known // element.bytes, size.type)
        if isinstance(size, Op) and size.name == "mul":
            left, right = size.args
            for one, other in ((right, left), (left, right)):
                if rest := without_item(one):
                    return build.mul(rest, other)
        return None

    count = without_item(size_bytes) or build.op("floordiv", size_bytes, element.bytes)
    return build.cast(count, I64)
