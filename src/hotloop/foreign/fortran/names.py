"""What the names in a Fortran procedure stand for, during one call of it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from hotloop.foreign import arguments, numbers, views
from hotloop.foreign.emitter import Emitter
from hotloop.foreign.fortran import arrays, intrinsics
from hotloop.foreign.fortran.arrays import Lazy, Value
from hotloop.foreign.fortran.reading import Node
from hotloop.foreign.fortran.scopes import Entity, Scope, Unit, kind, listed, name_of
from hotloop.foreign.routines import Parameter
from hotloop.foreign.views import View
from hotloop.frontend import values
from hotloop.frontend.builder import Block
from hotloop.ir import build
from hotloop.ir.nodes import Expr, Load, Var
from hotloop.ir.types import BOOL, F32, F64, I32, I64, Type

MAX_BOUNDS = 8  # an integer array this short, such as `lo(3)`, is read once and for all

_TYPES = {"INTEGER": I32, "REAL": F32, "DOUBLE PRECISION": F64, "LOGICAL": BOOL}
_SIZED = {f"int{8 * n}": n for n in (1, 2, 4, 8)}
_STANDARD_KINDS = {
    "iso_fortran_env": {**_SIZED, "real32": 4, "real64": 8},
    "iso_c_binding": {
        **{f"c_{name}_t": size for name, size in _SIZED.items()},
        **{"c_short": 2, "c_int": 4, "c_long": 8, "c_long_long": 8, "c_size_t": 8},
        **{"c_float": 4, "c_double": 8, "c_bool": 1},
    },
    "omp_lib": {},
}


@dataclass
class Frame:
    scope: Scope
    host: Frame | None
    entry: Block  # where a variable of implicit type starts
    actuals: dict[str, Any] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)


@dataclass
class Allocatable:
    name: str
    type: Type
    rank: int
    home: Block = None  # where it was last allocated
    view: View | None = None


@dataclass(frozen=True)
class Constant:
    value: Expr


@dataclass(frozen=True)
class Absent:
    """An optional scalar that was left out."""

    name: str
    type: Type


@dataclass(frozen=True)
class Given:
    """An argument from Python."""

    value: Any


@dataclass(frozen=True)
class Element:
    """An array element as an argument, which may also stand for the rest of its column."""

    onwards: View


class Procedure(NamedTuple):
    scope: Scope
    host: Frame | None


Bounds = list[tuple[Expr, Expr | None]]  # each axis's first subscript, and its extent if given


class Names(ABC):
    def __init__(self, unit: Unit, b: Emitter) -> None:
        self.unit, self.b = unit, b
        self.frame: Frame
        self._modules: dict[str, Frame] = {}
        self._pending: list[Entity] = []

    @abstractmethod
    def value(self, node: Node) -> Value: ...

    def number(self, node: Node) -> Expr:
        value = self.value(node)
        if not isinstance(value, Expr):
            raise self.b.refuse(f"`{node}` must be a single value, not an array")
        return value

    def position(self, node: Node) -> Expr:
        value = self.number(node)
        if not value.type.is_integer:
            raise self.b.refuse(f"`{node}` must be an integer")
        return build.cast(value, I64)

    @contextmanager
    def within(self, frame: Frame) -> Iterator[None]:
        outer, at, self.frame = getattr(self, "frame", frame), self.b.at, frame
        yield
        self.frame, self.b.at = outer, at

    def module_frame(self, scope: Scope) -> Frame:
        return self._modules.setdefault(scope.name, Frame(scope, None, self.b.prologue))

    def find(self, name: str) -> Any:
        """None for a name that nothing declares."""
        frame: Frame | None = self.frame
        while frame:
            if (found := self._own(frame, name)) is not None:
                return found
            frame = frame.host
        return None

    def lookup(self, name: str) -> Any:
        if (found := self.find(name)) is not None:
            return found
        frame = self.frame
        if frame.host and name in frame.host.scope.mentioned:
            frame = frame.host
        self.refuse_missing_modules(name)
        type = self.type_of(Entity(name, self.b.at))
        with self.b.apart(frame.entry):
            return frame.values.setdefault(name, self.b.variable(name, type))

    def refuse_missing_modules(self, name: str) -> None:
        for use in (use for scope in self._scopes() for use in scope.uses):
            is_missing = use.module not in _STANDARD_KINDS and not self.unit.module(use.module)
            if is_missing and (name in use.renames or not use.is_only):
                self.b.at = use.at
                hint = f"Put {use.module}.f90 beside this file, or its folder in `include=[...]`."
                raise self.b.refuse(f"`{name}` may be in {use.module}, which was not found", hint)

    def _scopes(self) -> Iterator[Scope]:
        scope: Scope | None = self.frame.scope
        while scope:
            yield scope
            scope = scope.host

    def _own(self, frame: Frame, name: str, seen: tuple[str, ...] = ()) -> Any:
        scope = frame.scope
        if name in scope.procedures:
            return Procedure(scope.procedures[name], frame)
        if name in scope.entities and name not in frame.values:
            with self.within(frame):
                if scope.is_module:
                    with self.b.apart(self.b.prologue):
                        self.declare(scope.entities[name])
                else:
                    self.declare(scope.entities[name])
        if name in frame.values:
            return frame.values[name]
        for use in scope.uses:
            is_hidden = use.is_only or name in use.renames.values()
            own = use.renames.get(name, None if is_hidden else name)
            if own is None or use.module in seen:
                continue
            if size := _STANDARD_KINDS.get(use.module, {}).get(own):
                return Constant(build.const(size, I32))
            module = self.unit.module(use.module)
            if module and module.access.get(own, module.access.get("")) != "private":
                if found := self._own(self.module_frame(module), own, (*seen, use.module)):
                    return found
        return None

    def type_of(self, entity: Entity) -> Type:
        node = entity.type
        if node is None:
            rules = next((s.implicit for s in self._scopes() if s.implicit is not None), None)
            if rules == {}:
                raise self.b.refuse(f"`{entity.name}` is not declared")
            node = (rules or {}).get(entity.name[0])
        if node is None:
            return I32 if entity.name[0] in "ijklmn" else F32
        return self.spelled(node)

    def spelled(self, node: Node) -> Type:
        word, selector = node.items
        if word not in _TYPES:
            raise self.b.refuse(f"the type `{name_of(node)}` is not supported")
        if selector is None:
            return _TYPES[word]
        size = arrays.known(self.b, self.value(selector.items[1]))
        return intrinsics.of_kind(self.b, _TYPES[word], size)

    def is_supported(self, entity: Entity) -> bool:
        has_plain_type = entity.type is None or entity.type.items[0] in _TYPES
        return has_plain_type and not entity.attributes & {"pointer", "save", "external"}

    def parameter(self, entity: Entity) -> Parameter:
        self.b.at = entity.at
        rank = len(_axes(entity.shape))
        return Parameter(entity.name, self.type_of(entity), rank, "optional" in entity.attributes)

    def bounds(self, axes: Sequence[tuple[Node, Node]]) -> Bounds:
        found: Bounds = []
        for first, last in axes:
            lower = build.ONE if first is None else self.b.pin(self.position(first))
            extent = last and build.add(self.position(last), build.sub(1, lower))
            found.append((lower, extent and self.b.pin(extent)))
        return found

    def allocated(self, name: str, type: Type, bounds: Bounds) -> View:
        extents = [extent for _, extent in bounds if extent is not None]
        if len(extents) < len(bounds):
            raise self.b.refuse(f"`{name}` needs bounds, or the attribute `allocatable`")
        view = views.allocate(self.b, name, type, extents, "F")
        pairs = zip(view.axes, extents, strict=True)
        return _numbered(replace(view, axes=tuple(x._replace(extent=n) for x, n in pairs)), bounds)

    def declare(self, entity: Entity) -> None:
        if entity in self._pending:
            raise self.b.refuse(f"`{entity.name}` is declared in terms of itself")
        self._pending.append(entity)
        self.frame.values[entity.name] = self._declared(entity)
        self._pending.pop()

    def _declared(self, entity: Entity) -> Any:
        b, frame, name = self.b, self.frame, entity.name
        parameter = self.parameter(entity)
        type = parameter.type
        if "pointer" in entity.attributes:
            raise b.refuse(f"`{name}` is a pointer, which is not supported")
        if entity.value is None and (frame.scope.is_module or "save" in entity.attributes):
            raise b.refuse(f"`{name}` keeps its value between calls", "Make it an argument.")
        if "allocatable" in entity.attributes and name not in frame.scope.dummies:
            return Allocatable(name, type, parameter.rank)
        bounds = self.bounds(_axes(entity.shape))
        if name in frame.scope.dummies:
            actual = frame.actuals.get(name)
            if isinstance(actual, Given):
                actual = self._accepted(parameter, actual.value, bounds)
            if bounds:
                return _numbered(self._array_dummy(parameter, actual, bounds), bounds)
            return self._scalar_dummy(parameter, actual, "value" in entity.attributes)
        if entity.value is None:
            return self.allocated(name, type, bounds) if bounds else b.variable(name, type)
        if not bounds:
            return Constant(b.pin(numbers.converted(self.number(entity.value), type), name))
        extents = [extent or build.ZERO for _, extent in bounds]
        cells = arrays.items(b, self.value(entity.value), extents)
        shape = [n + 1 for n in max(cells, default=())]
        if any(x and build.const(n) != x for n, (_, x) in zip(shape, bounds, strict=False)) or len(
            shape
        ) != len(bounds):
            raise b.refuse(f"the value of `{name}` has the wrong shape")
        cells = {at: numbers.converted(cell, type) for at, cell in cells.items()}
        return _numbered(views.table(b, name, type, shape, cells, "F"), bounds)

    def _accepted(self, parameter: Parameter, value: Any, bounds: Bounds) -> Any:
        b, scope, name = self.b, self.frame.scope, parameter.name
        if value is None and parameter.is_optional:
            return None
        if not bounds:
            if value is None and "intent(out)" in scope.entities[name].attributes:
                return build.const(0, parameter.type)
            if not isinstance(value, values.View):
                return arguments.number(b, parameter, value)
            cell = arguments.array(b, parameter._replace(rank=1), value, value.order or "C")
            size, message = cell.limits[0], f"`{name}` is one number, not {{}}"
            b.check(build.op("ne", size, 1), "ValueError", message, size)
            return (
                b.pin(b.read(cell.element(b, ())))
                if not scope.may_write(name)
                else cell.element(b, ())
            )
        count = build.integer_value(bounds[0][1] or build.ZERO) or 0
        is_short = parameter.rank == 1 and parameter.type.is_integer and 0 < count <= MAX_BOUNDS
        if is_short and isinstance(value, values.View) and value.dtype.kind in "iu":
            if not scope.may_write(name):
                source = arguments.array(b, parameter._replace(type=value.base.element), value, "F")
                source = arguments.with_extents(b, name, source, [build.const(count)], 0)
                cells = arrays.items(b, source)
                cells = {at: arguments.fitted(b, parameter, cell) for at, cell in cells.items()}
                return views.table(b, name, parameter.type, [count], cells)
        return arguments.array(b, parameter, value, "F")

    def _scalar_dummy(self, parameter: Parameter, actual: Any, is_by_value: bool) -> Any:
        b, name = self.b, parameter.name
        if actual is None and parameter.is_optional:
            return Absent(name, parameter.type)
        if isinstance(actual, Element):
            actual = b.read(actual.onwards.element(b, ()))
        if not isinstance(actual, Expr) or actual.type != parameter.type:
            raise b.refuse(f"`{name}` must be given one value of type {parameter.type}")
        is_place = isinstance(actual, Load) or (isinstance(actual, Var) and actual in b.stems)
        return actual if is_place and not is_by_value else b.variable(name, parameter.type, actual)

    def _array_dummy(self, parameter: Parameter, actual: Any, bounds: Bounds) -> View:
        b, name = self.b, parameter.name
        if actual is None and parameter.is_optional:
            return views.null(b, name, parameter.type, parameter.rank)
        if isinstance(actual, Element):
            actual = actual.onwards
        if isinstance(actual, Lazy):
            actual = arrays.stored(b, actual, name)
        if not isinstance(actual, View) or actual.type != parameter.type:
            raise b.refuse(f"`{name}` must be given an array of {parameter.type}")
        extents = [extent for _, extent in bounds]
        if len(actual.axes) == 1 and extents[1:] and None not in extents[:-1]:
            return actual.folded(extents)
        if len(actual.axes) != len(bounds):
            raise b.refuse(f"`{name}` must be given an array of rank {len(bounds)}")
        return arguments.with_extents(b, name, actual, extents, slowest=len(bounds) - 1)


def _axes(shape: Node) -> list[tuple[Node, Node]]:
    """The lower and upper bound of each, where they are written."""
    if kind(shape) == "Assumed_Size_Spec":
        return [*_axes(shape.items[0]), (shape.items[1], None)]
    return [(axis.items[0], axis.items[1]) for axis in listed(shape)]


def _numbered(view: View, bounds: Bounds) -> View:
    pairs = zip(view.axes, bounds, strict=True)
    return replace(view, axes=tuple(axis._replace(lower=lower) for axis, (lower, _) in pairs))
