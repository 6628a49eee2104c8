"""Formats what a kernel prints or raises, from a template and 64-bit words.

A field's name says what its words are: nothing for an integer, a Python number's type, `np.` and a
dtype's character, `optional` and one of those, or `array`, a dtype and a number of axes.
"""

import ctypes
import string
import struct
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

_PYTHON_TYPES = {kind.__name__: kind for kind in (bool, int, float, complex)}


def render(template: str, values_address: int, count: int) -> str:
    words = iter((ctypes.c_int64 * count).from_address(values_address))
    formatter, parts = string.Formatter(), []
    for literal, name, spec, conversion in formatter.parse(template):
        parts.append(literal)
        if name is not None:
            value = formatter.convert_field(_value(name or "int", words), conversion)
            is_percent = spec and spec[0] == "%" and len(spec) > 1
            parts.append(spec % (value,) if spec and is_percent else format(value, spec or ""))
    return "".join(parts)


def show(template_address: int, values_address: int, count: int) -> None:
    """Called by the `show` service."""
    template = ctypes.string_at(template_address).decode()
    print(render(template, values_address, count), end="", flush=True)


def _value(name: str, words: Iterator[int]) -> Any:
    kind, _, rest = name.partition(" ")
    if kind == "optional":
        is_set, value = next(words), _value(rest, words)
        return value if is_set else None
    if kind == "array":
        dtype, ndim = rest.split()
        data = next(words), True
        shape, strides = (tuple(next(words) for _ in range(int(ndim))) for _ in range(2))
        interface = {"version": 3, "typestr": dtype, "data": data, "shape": shape}
        return np.asarray(SimpleNamespace(__array_interface__=interface | {"strides": strides}))
    make: Any = _PYTHON_TYPES.get(kind) or np.dtype(kind.removeprefix("np.")).type
    if issubclass(make, (complex, np.complexfloating)):
        return make(complex(_float(next(words)), _float(next(words))))
    if issubclass(make, (float, np.floating)):
        return make(_float(next(words)))
    return make(next(words) % 2**64 if issubclass(make, np.unsignedinteger) else next(words))


def _float(word: int) -> float:
    return float(struct.unpack("d", struct.pack("q", word))[0])
