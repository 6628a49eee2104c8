# mypy: disable-error-code="empty-body"
"""The small systems language of the native runtime.

A value is an `int` (64 bits, wrapping; `//`, `%` and `>>` are for values that are not negative),
a `float`, a `bool` or a pointer. A `@struct` class used as a type is a pointer to one, and
`Array[T]` points at consecutive `T`. `i32` and `u8` exist only in memory and in signatures.
A variable has the type of its first assignment. There are `if`, `while`, `for ... in range`,
calls with positional arguments, and the intrinsics below. Other global names are constants.
A function `f` has the symbol `hotloop_f`.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any, Generic, TypeAlias, TypeVar

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
S = TypeVar("S", bound=type[ctypes.Structure])

i32: TypeAlias = int
u8: TypeAlias = int
Pointer: TypeAlias = Any
NULL: Pointer = None

STRUCTS: dict[str, type[ctypes.Structure]] = {}
_NUMBERS: dict[str, Any] = {
    "int": ctypes.c_int64,
    "i32": ctypes.c_int32,
    "u8": ctypes.c_uint8,
    "float": ctypes.c_double,
}


class Array(Generic[T]):
    def __getitem__(self, index: int) -> T: ...
    def __setitem__(self, index: int, value: T) -> None: ...


def struct(cls: S) -> S:
    """Lays annotated fields out as C does. Python sees the same memory through ctypes."""
    cls._fields_ = [
        (name, _NUMBERS.get(kind, ctypes.c_void_p)) for name, kind in cls.__annotations__.items()
    ]
    STRUCTS[cls.__name__] = cls
    return cls


def inline(function: F) -> F:
    """Always inlined, so its `stack` memory lasts as long as its caller."""
    return function


def hot(function: F) -> F:
    """Optimised. The rest is not, and compiles eight times faster: a cold start waits for both."""
    return function


def stack(kind: type[T]) -> T:
    """An uninitialised struct that lasts until the function returns."""


def stack_array(kind: type[T], count: int) -> Array[T]:
    """Like `stack`, for a constant number of integers or pointers."""


def size_of(kind: type) -> int: ...
def at(first: T, index: int) -> T:
    """One of several consecutive structs."""


def offset(pointer: Pointer, size_bytes: int) -> Pointer: ...
def address_of(place: object) -> Pointer: ...
def as_number(pointer: Pointer) -> int: ...
def bit_length(value: int) -> int: ...
def call_pointer(function: Pointer, *args: object) -> i32: ...
def atomic_load(place: T) -> T:
    """Acquires."""


def atomic_store(place: T, value: T) -> None:
    """Releases."""


# These are sequentially consistent, and all but the last return the old value.
def atomic_add(place: int, value: int) -> int: ...
def atomic_and(place: int, value: int) -> int: ...
def atomic_or(place: int, value: int) -> int: ...
def atomic_xchg(place: int, value: int) -> int: ...
def compare_and_swap(place: Any, expected: Any, value: Any) -> bool: ...
