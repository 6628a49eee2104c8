"""What a Python expression evaluates to while it is translated.

Whatever is known when compiling is the Python object itself: `2`, `None`, `np.float32`, a tuple or
a slice of values. The classes here stand for what is known only when the kernel runs.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from hotloop.ir import build
from hotloop.ir.nodes import Array, Const, Expr
from hotloop.ir.types import BOOL, POINTER, PYINT, Type

Value: TypeAlias = Any
DType: TypeAlias = "np.dtype[Any]"
Indices: TypeAlias = tuple[Expr, ...]

BOOL_, INT64, UINT64 = np.dtype(bool), np.dtype("int64"), np.dtype("uint64")
FLOAT64, COMPLEX128 = np.dtype("float64"), np.dtype("complex128")
PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}
NUMBERS = (int, float, complex, np.number, np.bool_)
NULL = Const(0, POINTER, False)


@dataclass(slots=True)
class Scalar:
    """A NumPy scalar or, if `weak`, a Python number. Only a complex one has `imag`."""

    dtype: DType
    weak: bool
    expr: Expr
    imag: Expr | None = None

    @property
    def parts(self) -> tuple[Expr, ...]:
        return (self.expr,) if self.imag is None else (self.expr, self.imag)


@dataclass(slots=True)
class View:
    """An array in memory, as a window on `base`.

    Element `[0, ..., 0]` is `base[offsets]`. Each of `axes` is the axis of `base` that it moves
    along and by how much, with a step of 0 for an axis that was added. The base of a complex array
    has a last axis of two. `owner` is the allocated block, if any; `position` marks an argument.
    """

    dtype: DType
    shape: Indices
    base: Array
    offsets: Indices
    axes: tuple[tuple[int, int], ...]
    owner: Expr = NULL
    writable: bool = True
    order: str = ""  # "C" or "F" where it is known to be contiguous
    position: int | None = None


@dataclass(slots=True, eq=False)
class Lazy:
    """An array that is not computed yet. `element` emits the code for one element, unchecked.

    A `costly` one is stored rather than computed twice.
    """

    dtype: DType
    shape: Indices
    element: Callable[[Indices], Scalar]
    costly: bool = False
    order: str = "C"  # in which it is stored: "F" where NumPy's result would be
    has_product: bool = False  # of matrices, which is fast only as a nest of its own


@dataclass(slots=True)
class MaybeUnbound:
    """A variable that only some paths assign."""

    value: Value
    bound: Value


@dataclass(slots=True)
class MaybeNone:
    """None unless `is_set`. While it has only ever been None, `value` is `UNBOUND`."""

    value: Value
    is_set: Value


@dataclass(slots=True)
class Text:
    """A string with run-time values in it, as a template for `runtime/texts.py`."""

    template: str
    values: tuple[Expr, ...]


@dataclass(slots=True, eq=False)
class Method:
    function: Value
    receiver: Value


@dataclass(slots=True, eq=False)
class Sequence:
    """A range, or something else that a `for` loop walks: `item` of `start` up to `stop`."""

    start: Expr
    stop: Expr
    item: Callable[[Expr], Value]


@dataclass(slots=True, eq=False)
class Records(Sequence):
    """A `Ragged`, found at `path` among the arguments. A mapped one has no `values`."""

    dtype: DType
    offsets: View
    values: View | None
    path: tuple[int, ...]


ArrayValue: TypeAlias = View | Lazy
ARRAYS = (View, Lazy)
RUN_TIME = (Scalar, View, Lazy, Sequence, Method, MaybeNone, Text)
UNBOUND: Any = object()


@cache
def ir_type(dtype: DType, weak: bool = False) -> Type:
    """The type of a number, or of each half of a complex one."""
    if dtype.kind == "b":
        return BOOL
    if dtype.kind == "i":
        return PYINT if weak else Type("int", dtype.itemsize * 8)
    if dtype.kind == "u":
        return Type("uint", dtype.itemsize * 8)
    return Type("float", dtype.itemsize * (4 if dtype.kind == "c" else 8))


def is_supported(dtype: DType) -> bool:
    return dtype.kind in "biu" or dtype.char in "fdFD"


def real_dtype(dtype: DType) -> DType:
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


def python_int(expr: Expr) -> Value:
    known = build.integer_value(expr)
    return Scalar(INT64, True, build.cast(expr, PYINT)) if known is None else known


def python_bool(expr: Expr) -> Value:
    known = build.integer_value(expr)
    return Scalar(BOOL_, True, expr) if known is None else bool(known)


def is_number(value: Value) -> bool:
    return isinstance(value, (Scalar, *NUMBERS))


def is_constant(value: Value) -> bool:
    if isinstance(value, (tuple, list)):
        return all(map(is_constant, value))
    if isinstance(value, slice):
        return is_constant((value.start, value.stop, value.step))
    return not isinstance(value, RUN_TIME)


def type_of(value: Value) -> tuple[DType, bool]:
    """The dtype of a number or an array, and whether it is weak."""
    if isinstance(value, Scalar):
        return value.dtype, value.weak
    if isinstance(value, (View, Lazy, np.generic)):
        return value.dtype, False
    if isinstance(value, int):
        return (BOOL_ if isinstance(value, bool) else INT64), True
    return (FLOAT64 if isinstance(value, float) else COMPLEX128), True


@cache
def promote(*types: tuple[DType, bool]) -> tuple[DType, bool]:
    samples = [PYTHON_TYPES[dtype.kind]() if weak else dtype for dtype, weak in types]
    return np.result_type(*samples), all(weak for _, weak in types)


def like(model: Any, items: Any) -> Value:
    """A tuple of the same class as `model`, which may be a named tuple or a list."""
    return model._make(items) if hasattr(model, "_make") else type(model)(items)


def same(a: Value, b: Value) -> bool:
    """Equality that tells 1 from 1.0 and 0.0 from -0.0."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, (tuple, list)):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, MaybeUnbound):
        return same(a.value, b.value) and same(a.bound, b.bound)
    if isinstance(a, MaybeNone):
        return same(a.value, b.value) and same(a.is_set, b.is_set)
    if isinstance(a, NUMBERS):
        return repr(a) == repr(b)
    return isinstance(a, (Scalar, View, str, np.dtype, slice)) and bool(a == b)


def describe(value: Value) -> str:
    """Names a value's type in a message."""
    if isinstance(value, ARRAYS):
        swapped = "byte-swapped " if isinstance(value, View) and value.base.swapped else ""
        return f"a {len(value.shape)}-d {swapped}{value.dtype} array"
    if isinstance(value, MaybeNone):
        return "None" if value.value is UNBOUND else f"None or {describe(value.value)}"
    if isinstance(value, Records):
        return "a Ragged"
    if isinstance(value, Text):
        return "a formatted string"
    if isinstance(value, Scalar):
        name = PYTHON_TYPES[value.dtype.kind].__name__ if value.weak else value.dtype.name
    elif isinstance(value, tuple):
        name = f"tuple of {len(value)}"
    else:
        name = "iterator" if isinstance(value, Sequence) else type(value).__name__
    return "None" if value is None else f"{'an' if name[0] in 'aeio' else 'a'} {name}"
