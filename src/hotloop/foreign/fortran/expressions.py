"""Fortran's expressions."""

from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any

from fparser.two.utils import BinaryOpBase, UnaryOpBase

from hotloop.foreign import numbers
from hotloop.foreign.fortran import arithmetic, arrays, intrinsics
from hotloop.foreign.fortran.arrays import Lazy, Value
from hotloop.foreign.fortran.names import Absent, Allocatable, Constant, Element, Names, Procedure
from hotloop.foreign.fortran.reading import Node
from hotloop.foreign.fortran.scopes import kind, listed, name_of
from hotloop.foreign.views import Axis, View
from hotloop.ir import build
from hotloop.ir.nodes import Expr, Load, Var
from hotloop.ir.types import BOOL, F32, F64, I32, I64

# fparser cannot always tell these apart, since all are a name and brackets.
_REFERENCES = (
    "Part_Ref",
    "Structure_Constructor",
    "Function_Reference",
    "Intrinsic_Function_Reference",
)
_RADIXES = {"Binary_Constant": 2, "Octal_Constant": 8, "Hex_Constant": 16}
_KEYWORDS = ("Actual_Arg_Spec", "Component_Spec")


class Expressions(Names):
    @abstractmethod
    def call(self, procedure: Procedure, args: list[Any], keywords: dict[str, Any]) -> Any: ...

    def value(self, node: Node) -> Value:
        b, what = self.b, kind(node)
        if what == "Name" or what in _REFERENCES:
            return self.read(self.reference(node))
        if what == "Parenthesis":
            inner = self.value(node.items[1])
            return arrays.lazy(b, inner) if isinstance(inner, View) else inner
        if what == "Logical_Literal_Constant":
            return build.const(node.items[0].upper() == ".TRUE.", BOOL)
        if what.endswith(("Int_Literal_Constant", "Real_Literal_Constant")):
            return self._literal(*node.items)
        if what in _RADIXES:
            number = int(str(node)[2:-1], _RADIXES[what])
            return build.const(number, I32 if number < 2**31 else I64)
        if what == "Array_Constructor":
            return self._constructed(node.items[1])
        if isinstance(node, BinaryOpBase) and name_of(node.items[1]) in arithmetic.OPERATORS:
            function = partial(arithmetic.OPERATORS[name_of(node.items[1])], b)
            return arrays.elemental(
                b, function, self.value(node.items[0]), self.value(node.items[2])
            )
        if isinstance(node, UnaryOpBase) and name_of(node.items[0]) in arithmetic.SIGNS:
            function = partial(arithmetic.SIGNS[name_of(node.items[0])], b)
            return arrays.elemental(b, function, self.value(node.items[1]))
        raise b.refuse(
            f"`{node}` is not supported", "A kernel works on integers, reals and logicals."
        )

    def condition(self, node: Node) -> Expr:
        return arithmetic.logical(self.b, self.number(node))

    def read(self, found: Any) -> Value:
        b = self.b
        if isinstance(found, Constant):
            return found.value
        if isinstance(found, Absent):
            b.check(build.TRUE, "ValueError", f"`{found.name}` is used, but was not given")
            return build.const(0, found.type)
        if isinstance(found, Allocatable):
            if found.view is None:
                raise b.refuse(f"`{found.name}` is not allocated here")
            return found.view
        if isinstance(found, Procedure):
            raise b.refuse(f"the procedure {found.scope.name} cannot be used as a value")
        if isinstance(found, Element):
            found = found.onwards.element(b, ())
        return found if isinstance(found, View | Lazy) else b.read(found)

    def reference(self, node: Node) -> Any:
        """What a name, an element, a section or a call stands for. It is not yet read."""
        if kind(node) == "Name":
            return self.lookup(name_of(node))
        if kind(node) not in _REFERENCES:
            raise self.b.refuse(f"`{node}` is not supported")
        name, args = name_of(node.items[0]), listed(node.items[1])
        entity = self.frame.scope.entities.get(name)
        is_function = entity is not None and entity.shape is None
        found = None if is_function else self.find(name)
        if isinstance(found, View | Allocatable):
            return self._subscripted(name, self.read(found), args)
        if name in ("present", "allocated") and len(args) == 1 and found is None:
            return build.const(self.actual(args[0]) is not None, BOOL)
        if found is None and name not in self.unit.procedures and intrinsics.is_known(name):
            return self._fresh(intrinsics.call(self.b, name, *self.arguments(args, self.value)))
        procedure = self.procedure(name, found)
        if procedure.scope.result is None:
            raise self.b.refuse(f"{name} is a subroutine, and has no value")
        return self._fresh(self.call(procedure, *self.arguments(args, self.actual)))

    def _fresh(self, value: Any) -> Any:
        """A function's result is no variable."""
        return Constant(value) if isinstance(value, Expr) else value

    def procedure(self, name: str, found: Any) -> Procedure:
        if isinstance(found, Procedure):
            return found
        if name in self.unit.procedures:
            return Procedure(self.unit.procedures[name], None)
        self.refuse_missing_modules(name)
        hint = "A kernel may call intrinsics, and the procedures that its file and modules define."
        raise self.b.refuse(f"the procedure `{name}` is unknown", hint)

    def arguments(self, nodes: list[Node], evaluate: Any) -> tuple[list[Any], dict[str, Any]]:
        plain = [evaluate(node) for node in nodes if kind(node) not in _KEYWORDS]
        named = (node.items for node in nodes if kind(node) in _KEYWORDS)
        return plain, {name_of(key): evaluate(node) for key, node in named}

    def actual(self, node: Node) -> Any:
        """An argument, which is passed by reference. None is one that is absent."""
        b = self.b
        if kind(node) != "Name" and kind(node) not in _REFERENCES:
            found: Any = self.value(node)
            return b.pin(found) if isinstance(found, Expr) else found
        found = self.reference(node)
        found = found.view if isinstance(found, Allocatable) else found
        if isinstance(found, Absent) or found is None:
            return None
        if isinstance(found, Element):
            return Element(found.onwards.pinned(b))
        if isinstance(found, View):
            return None if found.is_null else found.pinned(b)
        if isinstance(found, Var | Load):
            return found
        value = self.read(found)
        return b.pin(value) if isinstance(value, Expr) else value

    def _subscripted(self, name: str, view: Any, subscripts: list[Node]) -> View | Element | Lazy:
        b = self.b
        if len(subscripts) != len(view.axes):
            raise b.refuse(f"`{name}` has {len(view.axes)} axes, not {len(subscripts)}")
        offsets, axes = list[Expr](), list[Axis]()
        picks: dict[int, Lazy] = {}  # the vectors among the subscripts, by the result's axis
        for axis, node in zip(view.axes, subscripts, strict=True):
            if kind(node) != "Subscript_Triplet":
                value = self.value(node)
                if not value.type.is_integer:
                    raise b.refuse(f"`{node}` must be an integer")
                if not isinstance(value, tuple):
                    picks[len(axes)] = pick = arrays.ranked(b, value, 1)
                    axes.append(Axis(axis.base, axis.step, pick.extents[0]))
                place = build.cast(value, I64) if isinstance(value, tuple) else build.ZERO
                offsets.append(build.sub(place, axis.lower))
                continue
            first, last, step = (part and b.pin(self.position(part)) for part in node.items)
            offsets.append(build.sub(first, axis.lower) if first else build.ZERO)
            end = build.sub(last, axis.lower) if last else axis.extent and build.sub(axis.extent, 1)
            if end is None:
                raise b.refuse(f"`{name}` has an assumed size", "Give its last upper bound.")
            step = step or build.ONE
            b.check(build.op("eq", step, 0), "ValueError", "a section's stride is zero")
            extent = build.op("floordiv", build.add(build.sub(end, offsets[-1]), step), step)
            extent = extent if any(node.items) else axis.extent
            axes.append(Axis(axis.base, build.mul(axis.step, step), extent))
        moved: View = view.moved(offsets)
        if axes:
            section = replace(moved, axes=tuple(axes)).pinned(b)
            return arrays.picked(b, section, picks) if picks else section
        return Element(replace(moved, axes=(moved.axes[0]._replace(extent=None),)))

    def _literal(self, digits: str, size: str | None) -> Expr:
        digits = digits.lower()
        type = I32 if digits.lstrip("+-").isdigit() else F64 if "d" in digits else F32
        if size is not None:
            named = None if size.isdigit() else self.read(self.lookup(size.lower()))
            number = int(size) if named is None else arrays.known(self.b, named)
            type = intrinsics.of_kind(self.b, type, number)
        if type.is_float:
            return numbers.literal(float(digits.replace("d", "e")), type)
        if abs(int(digits)) > 2 ** (type.bits - 1):
            raise self.b.refuse(f"{digits} is too large for its kind", "Add a kind, such as _8.")
        return build.const(int(digits), type)

    def _constructed(self, node: Node) -> Value:
        type = None
        if kind(node) == "Ac_Spec":
            type, node = self.spelled(node.items[0]), node.items[1]
        parts = listed(node)
        if len(parts) == 1 and kind(parts[0]) == "Ac_Implied_Do" and type is None:
            if len(listed(parts[0].items[0])) == 1 and (sequence := self._implied(parts[0])):
                return sequence
        cells = self._cells(parts)
        if not cells:
            raise self.b.refuse("an empty array constructor is not supported")
        return arrays.vector(self.b, [numbers.converted(x, type or cells[0].type) for x in cells])

    def _cells(self, nodes: list[Node]) -> list[Expr]:
        cells: list[Expr] = []
        for node in nodes:
            value = self._implied(node) if kind(node) == "Ac_Implied_Do" else self.value(node)
            if value is None:
                raise self.b.refuse("an implied `do` may hold only one number", "Write a loop.")
            cells += arrays.items(self.b, value).values()
        return cells

    def _implied(self, node: Node) -> Lazy | None:
        """`(f(i), i = 1, n)`, if each step gives one number."""
        (inner, *others), (name, limits) = listed(node.items[0]), node.items[1].items
        first, last, step = (*(self.b.pin(self.position(x)) for x in limits), build.ONE)[:3]
        frame = self.frame

        def item(at: arrays.Offsets) -> Any:
            counter = Constant(build.cast(build.add(first, build.mul(at[0], step)), I32))
            with self.within(replace(frame, values={**frame.values, name_of(name): counter})):
                return self.value(inner)

        if others or kind(inner) == "Ac_Implied_Do":
            return None
        with self.b.apart():
            sample = item((self.b.variable("t", I64),))
        count = build.op("floordiv", build.add(build.sub(last, first), step), step)
        return Lazy(sample.type, (count,), item) if isinstance(sample, Expr) else None
