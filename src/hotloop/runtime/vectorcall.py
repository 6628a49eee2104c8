"""A base class whose instances CPython calls through a pointer to machine code (PEP 590)."""

from __future__ import annotations

import ctypes
from ctypes import Structure, c_char_p, c_int, c_ssize_t, c_uint, c_void_p
from typing import TYPE_CHECKING, Any, TypeVar

from hotloop.runtime.native.layouts import KernelObject

T = TypeVar("T", bound=type)

_SLOT_CALL, _SLOT_MEMBERS = 50, 72
_BASE_TYPE, _HAS_VECTORCALL = 1 << 10, 1 << 11
_SSIZE_T_MEMBER, _READ_ONLY = 19, 1
_FLAGS_OFFSET = 168  # of tp_flags in a type object
_POINTER_OFFSET = 16  # of `KernelObject.vectorcall`, just after the object header


class _Member(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int),
        ("offset", c_ssize_t),
        ("flags", c_int),
        ("doc", c_char_p),
    )


class _Slot(Structure):
    _fields_ = (("slot", c_int), ("pointer", c_void_p))


class _Spec(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("basic_size", c_int),
        ("item_size", c_int),
        ("flags", c_uint),
        ("slots", c_void_p),
    )


_members = (_Member * 2)(
    _Member(b"__vectorcalloffset__", _SSIZE_T_MEMBER, _POINTER_OFFSET, _READ_ONLY)
)
_slots = (_Slot * 3)(
    _Slot(_SLOT_CALL, ctypes.cast(ctypes.pythonapi.PyVectorcall_Call, c_void_p)),
    _Slot(_SLOT_MEMBERS, ctypes.addressof(_members)),
)
_spec = _Spec(
    f"{__name__}.NativeCallable".encode(),
    ctypes.sizeof(KernelObject),
    0,
    _BASE_TYPE | _HAS_VECTORCALL,
    ctypes.addressof(_slots),
)

if TYPE_CHECKING:

    class NativeCallable:
        """Laid out as `KernelObject`. While its pointer is null, calls go to `__call__`."""

        def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...

else:
    _from_spec = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p)
    NativeCallable = _from_spec(("PyType_FromSpec", ctypes.pythonapi))(ctypes.addressof(_spec))


def enable_vectorcall(cls: T) -> T:
    """Sets the flag that CPython withholds from a subclass written in Python."""
    flags = ctypes.c_ulong.from_address(id(cls) + _FLAGS_OFFSET)
    if flags.value != cls.__flags__ or object.__basicsize__ != _POINTER_OFFSET:
        raise ImportError("hotloop needs a standard 64-bit build of CPython, with the GIL")
    flags.value |= _HAS_VECTORCALL
    return cls
