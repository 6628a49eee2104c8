"""Carries source text along with a kernel that is pickled by value, since compiling needs it."""

from __future__ import annotations

import linecache
import zlib
from types import FunctionType

from hotloop import captures

Sources = list[tuple[FunctionType, str, list[str]]]


def pack(function: FunctionType) -> Sources:
    """The file of each function that the kernel reaches and that no import could find."""
    guards = captures.find(function).guards
    sources = []
    for reached in (place.holder for place, _ in guards if place.name == "__code__"):
        if reached.__module__ == "__main__" or "<" in reached.__qualname__:
            file = reached.__code__.co_filename
            sources.append((reached, file, linecache.getlines(file, reached.__globals__)))
    return sources


def unpack(sources: Sources) -> None:
    for function, file, lines in sources:
        if linecache.getlines(function.__code__.co_filename) != lines:
            text = "".join(lines)
            name = f"<{file}, copy {zlib.crc32(text.encode()):08x}>"
            linecache.cache[name] = len(text), None, lines, name
            function.__code__ = function.__code__.replace(co_filename=name)
