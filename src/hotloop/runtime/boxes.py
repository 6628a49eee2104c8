"""Describes a kernel's result to the native entry."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from hotloop import limits
from hotloop.errors import CompileError
from hotloop.runtime.native import layouts
from hotloop.runtime.process import borrow, pointer
from hotloop.signature import (
    ArgumentResult,
    ArrayResult,
    ConstantType,
    OneOf,
    Result,
    ScalarType,
    TupleResult,
)

_WEAK = {
    "bool": layouts.BOOL,
    "int64": layouts.INT,
    "float64": layouts.FLOAT,
    "complex128": layouts.COMPLEX,
}


class Boxes:
    """Owns the tree of `layouts.Box` under `root`. Result slots start at `first_slot`.

    The classes of named tuples are among `classes`.
    """

    def __init__(self, result: Result, first_slot: int, classes: Iterable[object]) -> None:
        self._classes: dict[object, Any] = {
            (each.__name__, each._fields): each
            for each in classes
            if isinstance(each, type) and hasattr(each, "_fields")
        }
        self._kept: list[object] = []
        self._next_slot = first_slot
        self.root = self._box(result)
        if self._next_slot > limits.MAX_SLOTS:
            raise CompileError("the kernel takes and returns too many values: put them in arrays")

    def _box(self, result: Result) -> layouts.Box:
        slot = self._next_slot
        match result:
            case ConstantType(value):
                return layouts.Box(layouts.CONSTANT, value=self._borrow(value))
            case ArgumentResult(position):
                return layouts.Box(layouts.ARGUMENT, position)
            case ScalarType(name, weak):
                self._next_slot += 2 if name.startswith("complex") else 1
                kind = _WEAK[name] if weak else layouts.SCALAR
                return layouts.Box(kind, slot, name == "complex64", self._borrow(np.dtype(name)))
            case ArrayResult(name, ndim, swapped):
                self._next_slot += 2 + 2 * ndim
                dtype = np.dtype(name).newbyteorder() if swapped else np.dtype(name)
                return layouts.Box(layouts.ARRAY, slot, ndim, self._borrow(dtype))
            case TupleResult(items, fields, name):
                box = self._parent(layouts.TUPLE, slot, items)
                if (name, fields) in self._classes:
                    box.value = self._borrow(self._classes[name, fields]._make)
                return box
            case OneOf(options):
                self._next_slot += 1
                return self._parent(layouts.ONE_OF, slot, options)

    def _parent(self, kind: int, slot: int, results: tuple[Result, ...]) -> layouts.Box:
        items = (layouts.Box * len(results))(*map(self._box, results))
        self._kept.append(items)
        return layouts.Box(kind, slot, len(results), items=pointer(items))

    def _borrow(self, value: object) -> Any:
        self._kept.append(value)
        return borrow(value)
