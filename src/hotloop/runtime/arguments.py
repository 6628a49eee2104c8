"""Finds the signature of a call's values."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from hotloop import limits
from hotloop.captures import is_number, leaves
from hotloop.runtime.native import layouts
from hotloop.runtime.process import pointer, runtime
from hotloop.signature import (
    ArraySpec,
    ArrayType,
    Compound,
    ConstantType,
    ScalarType,
    TupleType,
    ValueType,
)

Signature = tuple[ValueType, ...]
Path = tuple[int, ...]

_WEAK = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}
_DTYPE_NAMES = {np.dtype(code).char: np.dtype(code).name for code in "?bhilqBHILQfdFD"}
_REFUSED_SUBCLASSES = {
    "MaskedArray": "its mask would be ignored: pass `x.filled(...)` or `x.data`",
    "matrix": "its `*` and its indexing differ from an array's: pass `np.asarray(x)`",
}


class UnsupportedValue(Exception):
    """The message completes the sentence "The argument is ..."."""


def accepted(value: Any, allows_specs: bool = False) -> Any:
    """The value as the native entry takes it. Subclasses of numbers lose their class."""
    if isinstance(value, np.ndarray):
        for base in type(value).__mro__:
            if reason := _REFUSED_SUBCLASSES.get(base.__name__):
                raise UnsupportedValue(f"a {base.__name__}, and {reason}")
        _check_dtype(value.dtype, "an array")
        return value
    if isinstance(value, ArraySpec):
        if not allows_specs:
            raise UnsupportedValue("an ArraySpec, which has no data to run on: pass an array")
        if value.open_axes:
            raise UnsupportedValue("an ArraySpec with an open size, which only `export` takes")
        _check_dtype(value.dtype, "an array")
        return value
    if isinstance(value, Compound):
        value = value._parts
    if isinstance(value, tuple):
        return _with_items(value, [accepted(item, allows_specs) for item in value])
    if isinstance(value, np.generic) and not isinstance(value, str):
        _check_dtype(value.dtype, "a scalar")
        return value if type(value) is value.dtype.type else np.array(value)[()]
    for kind in _WEAK:
        if isinstance(value, kind):
            if kind is int and not -(2**63) <= value < 2**63:  # type: ignore[operator]
                raise OverflowError("Python int too large for a kernel's 64-bit integers")
            return kind(value)
    if is_plain(value) or callable(value) or isinstance(value, ModuleType) or _is_record(value):
        return value
    advice = "pass a NumPy array, a number or a tuple of them"
    if isinstance(value, list | range) or hasattr(value, "__array__"):
        advice = "pass `np.asarray(x)`"
    if is_dask(value):
        advice = "call `hotloop.dask.apply(kernel, ...)` with each Dask array as an argument"
    raise UnsupportedValue(f"of type {type(value).__name__}, which kernels do not take: {advice}")


def is_dask(value: object) -> bool:
    return hasattr(type(value), "__dask_graph__")


def _is_record(value: object) -> bool:
    """An object such as `self`, which is there for its attributes."""
    has_attributes = hasattr(value, "__dict__") or hasattr(value, "__slots__")
    return has_attributes and not any(hasattr(value, x) for x in ("__array__", "__len__"))


def _check_dtype(dtype: np.dtype[Any], noun: str) -> None:
    if dtype.char not in _DTYPE_NAMES or dtype.isbuiltin == 2:
        advice = "pass each field" if dtype.names else "convert it with `astype` or `view`"
        raise UnsupportedValue(
            f"{noun} of {dtype}. Kernels take bool, integers, float32, float64, complex64 and "
            f"complex128: {advice}"
        )


def is_plain(value: object) -> bool:
    """Whether a constant is wholly described by its `repr`."""
    if isinstance(value, type):
        return value.__module__ in ("numpy", "builtins")
    return value is None or value is ... or isinstance(value, str | np.dtype)


def callables_among(values: tuple[Any, ...]) -> list[object]:
    """The constants that can bring code and captures of their own."""
    return [
        leaf
        for leaf in leaves(values)
        if not (isinstance(leaf, np.ndarray | ArraySpec) or is_number(leaf) or is_plain(leaf))
    ]


class Arguments:
    """Accepted values, as the native entry sees them."""

    def __init__(self, values: tuple[Any, ...]) -> None:
        self.values = values
        self.arrays: list[np.ndarray[Any, Any] | ArraySpec] = []
        self.referents: list[object] = []  # the objects whose addresses are in the key
        self.slots: dict[Path, range] = {}
        self.slot_count = 0
        self.frame = (ctypes.c_int64 * limits.MAX_SLOTS)()
        self._key = (ctypes.c_int64 * (2 * limits.MAX_VALUES))()
        self._spans = (layouts.Span * limits.MAX_ARRAYS)()
        self._stand_ins = _with_stand_ins(values)
        flat = layouts.Flat(
            frame=pointer(self.frame), key=pointer(self._key), spans=pointer(self._spans)
        )
        if not runtime().describe(pointer(flat), self._stand_ins):
            raise UnsupportedValue(
                f"more than a kernel can take: at most {limits.MAX_VALUES} values, of which "
                f"{limits.MAX_ARRAYS} arrays. Put long tuples in arrays"
            )
        self.key: list[int] = self._key[: flat.words]
        details = iter(self.key[1::2])
        self.signature = tuple(self._type_of(v, (i,), details) for i, v in enumerate(values))

    def relation(self, first: int, second: int) -> int:
        """What the entry can tell of two arrays, by position, such as `layouts.DISJOINT`."""
        spans = pointer(self._spans[first]), pointer(self._spans[second])
        return int(runtime().relation(*spans))

    def _type_of(self, value: Any, path: Path, details: Iterator[int]) -> ValueType:
        detail, first_slot = next(details), self.slot_count
        self.referents.append(type(value))
        kind: ValueType
        if isinstance(value, np.ndarray | ArraySpec):
            kind = self._array_type(value, detail)
            self.slot_count += 1 + 2 * kind.ndim
        elif isinstance(value, tuple):
            items = [self._type_of(item, (*path, i), details) for i, item in enumerate(value)]
            kind = TupleType(tuple(items), getattr(value, "_fields", ()), type(value).__name__)
        elif is_number(value):
            is_weak = type(value) in _WEAK
            name = _WEAK[type(value)] if is_weak else _DTYPE_NAMES[value.dtype.char]
            kind = ScalarType(name, is_weak)
            self.slot_count += 2 if name.startswith("complex") else 1
        else:
            kind = ConstantType(value)
            self.referents.append(value)
        self.slots[path] = range(first_slot, self.slot_count)
        return kind

    def _array_type(self, array: np.ndarray[Any, Any] | ArraySpec, word: int) -> ArrayType:
        position = len(self.arrays)
        self.arrays.append(array)
        unit_axis = word >> layouts.UNIT_AXIS_SHIFT & 0xFF
        return ArrayType(
            dtype=_DTYPE_NAMES[array.dtype.char],
            ndim=word >> layouts.NDIM_SHIFT & 0xFF,
            position=position,
            storage=position,
            unit_axis=unit_axis - 1 if unit_axis else None,
            order="C" if word & layouts.C_ORDER else "F" if word & layouts.F_ORDER else "",
            swapped=not array.dtype.isnative,
            writable=bool(word & layouts.WRITABLE),
            self_overlapping=bool(word & layouts.SELF_OVERLAPPING),
        )


def _with_stand_ins(value: Any) -> Any:
    if isinstance(value, ArraySpec):
        if value.order == "F":  # an array of one element would be in both orders
            return np.empty((2, *[1] * (value.ndim - 2), 2)[: value.ndim], value.dtype, "F")
        return np.empty((1,) * value.ndim, value.dtype)
    if isinstance(value, tuple):
        return _with_items(value, list(map(_with_stand_ins, value)))
    return value


def _with_items(value: tuple[Any, ...], items: list[Any]) -> tuple[Any, ...]:
    if all(new is old for new, old in zip(items, value, strict=True)):
        return value
    return tuple.__new__(type(value) if hasattr(value, "_fields") else tuple, items)


def map_types(signature: Signature, change: Callable[[Any], ValueType]) -> Signature:
    """Replaces each type that is not a tuple."""
    return tuple(
        kind._replace(items=map_types(kind.items, change))
        if isinstance(kind, TupleType)
        else change(kind)
        for kind in signature
    )


def with_constant(signature: Signature, values: tuple[Any, ...], path: Path) -> Signature:
    index, kind = path[0], signature[path[0]]
    if path[1:]:
        assert isinstance(kind, TupleType)
        kind = kind._replace(items=with_constant(kind.items, values[index], path[1:]))
    elif any(isinstance(leaf, np.ndarray | ArraySpec) for leaf in leaves(values[index])):
        raise UnsupportedValue("an array, where a number must be known when compiling")
    else:
        kind = ConstantType(values[index])
    return (*signature[:index], kind, *signature[index + 1 :])


def signature_text(signature: Signature) -> str:
    """Tells signatures apart, as `==` would not for 1 and True. `Captures` describes callables."""

    def plain(value: Any) -> object:
        if isinstance(value, tuple):
            return [plain(item) for item in value]
        if is_number(value):  # by its bits, since NumPy's print options change its `repr`
            return type(value).__name__, np.array(value).tobytes()
        return value if is_plain(value) else type(value).__name__

    def without_address(kind: ValueType) -> ValueType:
        return ConstantType(plain(kind.value)) if isinstance(kind, ConstantType) else kind

    return repr(map_types(signature, without_address))
