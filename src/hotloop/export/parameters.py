"""The parameters of the C function, and the code that makes the kernel's arguments of them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, combinations, islice, product
from math import prod
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from hotloop.analysis.checks import ranges_meet
from hotloop.captures import leaves
from hotloop.compiler import Compilation
from hotloop.errors import CompileError, ExportError
from hotloop.export.names import Names
from hotloop.frontend.values import NULL, ir_type
from hotloop.ir import build, walk
from hotloop.ir.nodes import Array, Assign, Body, Expr, Load, Op, Raise, Stmt, Var
from hotloop.ir.types import I64, POINTER, PYINT, U8, Type
from hotloop.report.evaluation import Evaluator
from hotloop.report.survey import inputs_of
from hotloop.signature import ArraySpec, ArrayType, ConstantType, ScalarType, TupleType, ValueType

TYPICAL_OPEN_SIZE = 256
MAX_USUAL = 16  # combinations of sizes

# The caller's workspace, and how much of it the call uses.
WORKSPACE, USED_BYTES = Var("$workspace", POINTER), Var("$workspace used", I64)

OpenAxes = Mapping[int, str | None]  # each with its name, if it has one
UsualSizes = Mapping[str, int | Iterable[int]]


class Parameter(NamedTuple):
    name: str
    c_type: str
    var: Var
    description: str

    @property
    def is_pointer(self) -> bool:
        return self.var.type.kind == "pointer"


class Embedded(NamedTuple):
    """An array in the object file. Its first element is `start` bytes into `data`."""

    var: Var
    data: bytes
    start: int


def with_typical_sizes(value: Any) -> Any:
    """What stands in for an argument with open sizes while the kernel is compiled."""
    if isinstance(value, tuple):
        kind = type(value) if hasattr(value, "_fields") else tuple
        return tuple.__new__(kind, map(with_typical_sizes, value))
    if not isinstance(value, ArraySpec) or not value.open_axes:
        return value
    sizes = [TYPICAL_OPEN_SIZE if n in value.open_axes else x for n, x in enumerate(value.shape)]
    return ArraySpec(sizes, value.dtype, value.order)


def open_axes_among(value: Any) -> Iterator[OpenAxes]:
    """Those of each array in the value, in order."""
    for leaf in leaves(value):
        if isinstance(leaf, np.ndarray | ArraySpec):
            yield leaf.open_axes if isinstance(leaf, ArraySpec) else {}


def c_type_of(dtype: str) -> str:
    """Of one element, or of one part of a complex one."""
    names = {"float32": "float", "complex64": "float", "float64": "double", "complex128": "double"}
    return names.get(dtype, "bool" if dtype == "bool" else f"{dtype}_t")


def is_null(pointer: Var) -> Expr:
    return build.op("eq", Op("distance", (pointer, NULL), I64), 0)


def refusal(condition: Expr, error: str, message: str) -> Body:
    return build.when(condition, (Raise(error, message),))


class Parameters:
    """`given` has the arguments by name, and `values` has them as the kernel was compiled for them.
    Later values, which it captured, are compiled in, and so are the arguments named in `constants`.

    `setup` gives the kernel its sizes and numbers, and `checks` look at the pointers. `examples`
    has the values of the numbers that were given, and `guesses` has typical open sizes.
    """

    def __init__(
        self,
        compilation: Compilation,
        values: Sequence[Any],
        given: Mapping[str, Any],
        constants: Collection[str],
        names: Names,
    ) -> None:
        labels = list(given)
        self._open_axes = dict(enumerate(open_axes_among(tuple(given.values()))))
        self.inputs = inputs_of(compilation, values)
        self.listed: list[Parameter] = []
        self.embedded: list[Embedded] = []
        self.fixed: list[str] = []  # words on the arguments that are compiled in
        self.examples: dict[Var, float] = {}
        self.guesses: dict[Var, float] = {}
        self.usual: list[dict[Var, float]] = []  # sets of sizes that get code of their own
        self.setup: list[Stmt] = []
        self.checks: list[Stmt] = []
        self._compilation, self._names = compilation, names
        self._slots = iter(compilation.functions[0].params)
        self._arrays: dict[int, tuple[str, Array]] = {}
        self._table_shapes: dict[tuple[Expr, ...], Type] = {}  # to tell each from its views
        self._sizes: dict[str, tuple[str, Expr]] = {}
        self._spellings = {label: names.fresh(label) for label in labels}
        self._offer_integers(labels, values, constants)
        for n, (kind, value) in enumerate(zip(compilation.signature, values, strict=True)):
            if n < len(labels):
                self._add(kind, value, labels[n], labels[n] in constants)
            else:
                self._add(kind, value, "", True)
        self._forbid_overlaps()

    def expect(self, usual_sizes: UsualSizes) -> None:
        """Takes each combination of the values that are given for integer parameters."""
        integers = {each.name: each.var for each in self.numbers if each.var.type.is_integer}
        columns = []
        for name, given in usual_sizes.items():
            if name not in integers:
                known = ", ".join(integers) or "none"
                raise ExportError(
                    f"{name} is not an integer parameter of the C function: it has {known}"
                )
            values = list(islice(given, MAX_USUAL + 1)) if isinstance(given, Iterable) else [given]
            if not values or not all(isinstance(n, Integral) and 0 <= n < 2**40 for n in values):
                raise ExportError(f"the usual sizes of {name} are {given!r}; expected sizes")
            columns.append([(integers[name], int(value)) for value in values])
        if prod(map(len, columns)) > MAX_USUAL:
            raise ExportError(f"the usual sizes make more than {MAX_USUAL} combinations")
        self.usual = [dict(sizes) for sizes in product(*columns) if sizes]

    def with_tables_read(self, body: Body) -> Body:
        """Puts the elements of small constant arrays of integers where they are plainly read, so
        that those can be bounds and sizes."""
        tables = {each.var: self.inputs.arrays[each.var] for each in self.embedded}
        shapes = walk.variables(*chain(*self._table_shapes))
        sizes = {var: self.inputs.values[var] for var in shapes}
        value = Evaluator(sizes, tables, ())

        def read(expr: Expr) -> Expr:
            if isinstance(expr, Load) and self._table_shapes.get(expr.array.shape) == expr.type:
                if (element := value(expr)) is not None:
                    return build.const(element, expr.type)
            return walk.map_operands(expr, read)

        return walk.rewrite(body, read) if self._table_shapes else body

    @property
    def has_open_sizes(self) -> bool:
        return any(self._open_axes.values())

    @property
    def numbers(self) -> list[Parameter]:
        return [parameter for parameter in self.listed if not parameter.is_pointer]

    def _offer_integers(
        self, labels: Sequence[str], values: Sequence[Any], constants: Collection[str]
    ) -> None:
        """An open size that is named after an integer parameter is that parameter."""
        slots = iter(self._compilation.functions[0].params)
        for label, kind, value in zip(labels, self._compilation.signature, values, strict=False):
            own = [next(slots) for _ in range(_slot_count(kind))]
            if not isinstance(value, int | np.integer) or isinstance(value, bool):
                continue
            if label in constants or not own:
                self._sizes[label] = str(value), build.const(int(value))
            else:
                self._sizes[label] = self._spellings[label], build.cast(own[0], I64)

    def _spelt(self, label: str) -> str:
        return self._spellings.get(label) or self._names.fresh(label)

    def _add(self, kind: ValueType, value: Any, label: str, is_constant: bool) -> None:
        if isinstance(kind, TupleType):
            for n, item in enumerate(zip(kind.items, value, strict=True)):
                part = f"{label}.{kind.fields[n]}" if kind.fields else f"{label}[{n}]"
                self._add(*item, label and part, is_constant)
            return
        if isinstance(kind, ArrayType):
            self._array(kind, value, label, is_constant)
        elif isinstance(kind, ScalarType):
            self._number(kind, value, label, is_constant)
        if label and (is_constant or isinstance(kind, ConstantType)):
            self.fixed.append(f"{label} = {_shown(value)}")

    def _number(self, kind: ScalarType, value: Any, label: str, is_constant: bool) -> None:
        parts = [(label, value, f"{kind.dtype}, such as {value}")]
        if kind.dtype.startswith("complex"):
            parts = [
                (f"{label}.real", value.real, f"the real part of {label}"),
                (f"{label}.imag", value.imag, f"the imaginary part of {label}"),
            ]
        for name, number, description in parts:
            var = next(self._slots)
            example = float(number) if var.type.is_float else int(number)
            if is_constant:
                self.setup.append(Assign(var, build.const(example, var.type)))
            else:
                self.listed.append(
                    Parameter(self._spelt(name), c_type_of(kind.dtype), var, description)
                )
                self.examples[var] = example

    def _array(self, kind: ArrayType, value: Any, label: str, is_constant: bool) -> None:
        data = next(self._slots)
        shape, strides = ([next(self._slots) for _ in range(kind.ndim)] for _ in range(2))
        is_written = kind.position in self._compilation.interface.written
        position = len(self.listed)
        spellings = self._layout(kind, value, label, shape, strides)
        element = Type("uint", 8 * value.dtype.itemsize)
        storage = frozenset({str(kind.storage)})
        array = Array(label, element, data, tuple(shape), tuple(strides), storage)
        if is_constant:
            self._embed(data, value, label or data.name, is_written)
            if self.inputs.arrays[data].table:
                self._table_shapes[array.shape] = ir_type(value.dtype)
            return
        if kind.same_as in self._arrays:
            twin, other = self._arrays[kind.same_as]
            self.checks.append(Assign(data, other.data))
            self.fixed.append(f"{label} is {twin}")
            return
        name, c_type = self._spelt(label), f"{'const ' * (not is_written)}{c_type_of(kind.dtype)} *"
        description = _array_description(kind, value, spellings, is_written)
        self.listed.insert(position, Parameter(name, c_type, data, description))
        self._arrays[kind.position] = name, array
        is_missing = build.op("and", is_null(data), _has_elements(array))
        self.checks += refusal(is_missing, "InvalidArgument", f"{name} is NULL")

    def _layout(
        self, kind: ArrayType, value: Any, label: str, shape: list[Var], strides: list[Var]
    ) -> list[str]:
        """Sets an array's sizes and strides, and returns how the header spells each size."""
        open_axes = self._open_axes.get(kind.position)
        if not open_axes:
            numbers = zip((*shape, *strides), (*value.shape, *value.strides), strict=True)
            self.setup += [Assign(var, build.const(number)) for var, number in numbers]
            return list(map(str, value.shape))
        spellings = []
        for axis, var in enumerate(shape):
            size: Expr = build.const(value.shape[axis])
            spelling = str(value.shape[axis])
            if axis in open_axes:
                spelling, size = self._open_size(open_axes[axis], label, axis)
            self.setup += refusal(build.op("lt", size, 0), "InvalidArgument", "a size is negative")
            self.setup.append(Assign(var, size))
            spellings.append(spelling)
        step: Expr = build.const(value.dtype.itemsize, PYINT)  # so that an overflow is reported
        axes = list(zip(shape, strides, strict=True))
        for var, stride in axes if kind.order == "F" else axes[::-1]:
            self.setup.append(Assign(stride, build.cast(step, I64)))
            step = build.mul(build.cast(stride, PYINT), build.cast(var, PYINT))
        self.setup.append(Assign(Var(f"{label}$bytes", PYINT), step))
        return spellings

    def _open_size(self, name: str | None, label: str, axis: int) -> tuple[str, Expr]:
        if name in self._sizes:
            return self._sizes[name]
        spelling = self._names.fresh(name or f"{label}_size{axis}")
        var = Var(f"${spelling}", I64)
        self.listed.append(Parameter(spelling, "int64_t", var, f"axis {axis} of {label}"))
        self.guesses[var] = TYPICAL_OPEN_SIZE
        if name:
            self._sizes[name] = spelling, var
        return spelling, var

    def _embed(self, data: Var, value: Any, label: str, is_written: bool) -> None:
        compilation = self._compilation
        if is_written or isinstance(value, ArraySpec):
            problem = "writes to it" if is_written else "was given no values for it"
            raise CompileError(
                f"cannot export {compilation.name} with `{label}` as a constant: it {problem}",
                compilation.file,
                compilation.line,
                hint="Make it a parameter that the caller passes.",
            )
        low, high = np.lib.array_utils.byte_bounds(value)
        start = value.__array_interface__["data"][0] - low if value.size else 0
        # A view keeps its strides, but nothing that lies between its elements is given away.
        memory = bytearray(high - low if value.size else 0)
        if value.size:
            np.ndarray(value.shape, value.dtype, memory, start, value.strides)[...] = value
        self.embedded.append(Embedded(data, bytes(memory), start))

    def _forbid_overlaps(self) -> None:
        """The kernel was compiled for arrays that share memory only where its examples did.

        The workspace counts as one that is written: a result of the last call may still be in it.
        """
        memory = Array("workspace", U8, WORKSPACE, (USED_BYTES,), (build.ONE,), frozenset())
        arrays = {**self._arrays, -1: ("workspace", memory)}
        written = self._compilation.interface.written | {-1}
        for (m, (first, a)), (n, (second, b)) in combinations(arrays.items(), 2):
            if a.storage != b.storage and written & {m, n}:
                meet = build.all_of((ranges_meet(a, b), _has_elements(a), _has_elements(b)))
                self.checks += refusal(meet, "OverlappingArrays", f"{first} and {second} overlap")


def _slot_count(kind: ValueType) -> int:
    if isinstance(kind, TupleType):
        return sum(map(_slot_count, kind.items))
    if isinstance(kind, ScalarType):
        return 2 if kind.dtype.startswith("complex") else 1
    return 1 + 2 * kind.ndim if isinstance(kind, ArrayType) else 0


def _has_elements(array: Array) -> Expr:
    return build.all_of(build.op("gt", size, 0) for size in array.shape)


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"the given {value.dtype}{list(value.shape)}"
    if callable(value) or hasattr(value, "__dict__"):
        return str(getattr(value, "__name__", f"the given {type(value).__name__}"))
    return str(value) if isinstance(value, np.generic) else repr(value)


def _array_description(kind: ArrayType, value: Any, sizes: list[str], is_written: bool) -> str:
    words = [f"{kind.dtype}[{', '.join(sizes)}]"]
    if not kind.order:
        words.append(f"strides of {list(value.strides)} bytes")
    elif kind.ndim > 1:
        words.append("column-major" if kind.order == "F" else "row-major")
    words += ["each a real part and then an imaginary part"] * kind.dtype.startswith("complex")
    words += ["in the opposite byte order"] * kind.swapped
    return ", ".join([*words, "may be written" if is_written else "only read"])
