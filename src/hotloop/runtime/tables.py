"""Builds the tables that the native entry searches. Each object owns all that it points at."""

from __future__ import annotations

import ctypes
import inspect
import sys
from collections.abc import Callable, Sequence
from types import CellType, FunctionType
from typing import Any

from hotloop.captures import MISSING, Captures, Place, defaults_of
from hotloop.runtime.arguments import Arguments
from hotloop.runtime.compiled import Compiled
from hotloop.runtime.native import layouts
from hotloop.runtime.overlap import Relations
from hotloop.runtime.process import pointer, words


def _offset_of(member: object, holder: object) -> int:
    """Where an object keeps a reference, found by looking, since CPython may move it."""
    fields = (ctypes.c_size_t * (type(holder).__basicsize__ // 8)).from_address(id(holder))
    return 8 * list(fields).index(id(member))


def _probe(positional: int = 0, *, keyword: int = 0) -> None:
    """A function with every member that is guarded."""


_CELL_OFFSET = _offset_of(_probe, CellType(_probe))
_FUNCTION_OFFSETS = {
    name: _offset_of(getattr(_probe, name), _probe)
    for name in ("__code__", "__defaults__", "__kwdefaults__")
}


class Scope:
    """One finding of a kernel's captures, and the signatures that were compiled against it."""

    def __init__(self, function: FunctionType, captures: Captures, callables: list[object]) -> None:
        self.captures = captures
        self.callables = callables  # the arguments that the captures were found for
        self.compiled: dict[str, Compiled | tuple[int, ...]] = {}  # or the constant it needs
        # The entry binds arguments to the defaults in its table, so those are guarded too.
        defaults = [Place(function, name) for name in ("__defaults__", "__kwdefaults__")]
        captures.guards += [(place, place.read()) for place in defaults]
        self._names: list[str] = []
        self._guards = self._readers(captures.guards)
        self._hidden = self._readers([(place, MISSING) for place in captures.hidden])
        self.native = layouts.Scope(
            len(self._guards), pointer(self._guards), len(self._hidden), pointer(self._hidden)
        )

    def serves(self, callables: list[object]) -> bool:
        is_same = list(map(id, callables)) == list(map(id, self.callables))
        return is_same and self.captures.are_current()

    def _readers(self, places: Sequence[tuple[Place, object]]) -> ctypes.Array[layouts.Reader]:
        return (layouts.Reader * len(places))(*(self._reader(*pair) for pair in places))

    def _reader(self, place: Place, value: object) -> layouts.Reader:
        holder, name = place.holder, sys.intern(place.name)
        self._names.append(name)
        expected = None if value is MISSING else id(value)
        if isinstance(holder, CellType):
            return layouts.Reader(layouts.WORD, id(holder) + _CELL_OFFSET, None, expected)
        if isinstance(holder, FunctionType) and name in _FUNCTION_OFFSETS:
            address = id(holder) + _FUNCTION_OFFSETS[name]
            return layouts.Reader(layouts.WORD, address, None, None if value is None else expected)
        kind = layouts.ITEM if isinstance(holder, dict) else layouts.ATTRIBUTE
        return layouts.Reader(kind, id(holder), id(name), expected)


class Entry:
    """The conditions under which a call runs `compiled`. `pinned` are slots made constant."""

    def __init__(
        self,
        compiled: Compiled,
        scope: Scope,
        arguments: Arguments,
        parameters: int,
        relations: Relations,
        pinned: list[int],
    ) -> None:
        self.scope, self.compiled = scope, compiled
        key = words(arguments.key)
        pairs = words([word for pair, relation in relations.items() for word in (*pair, relation)])
        pins = words([word for slot in pinned for word in (slot, arguments.frame[slot])])
        self.conditions = id(scope), bytes(key), bytes(pairs), bytes(pins)
        self._kept = arguments.referents, key, pairs, pins
        self.native = layouts.Entry(
            argument_words=2 * sum(path[0] < parameters for path in arguments.slots),
            words=len(key),
            key=pointer(key),
            scope=pointer(scope.native),
            pair_count=len(relations),
            pairs=pointer(pairs),
            pin_count=len(pinned),
            pins=pointer(pins),
            program=pointer(compiled.program),
        )


class Table:
    def __init__(
        self, function: FunctionType, resolve: Callable[..., Any], entries: list[Entry]
    ) -> None:
        code = function.__code__
        self.entries = entries
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        has_rest = bool(code.co_flags & inspect.CO_VARARGS)
        if has_rest:
            names = (*names[: code.co_argcount], "* rest", *names[code.co_argcount :])
        defaults = defaults_of(function)
        arrays = (
            words([id(name) for name in names]),
            words([id(defaults[name]) if name in defaults else 0 for name in names]),
            words([pointer(entry.native) for entry in entries]),
        )
        self._kept = resolve, names, defaults, arrays
        self.native = layouts.Table(
            owner=id(self),
            resolve=id(resolve),
            direct_count=-1 if code.co_kwonlyargcount or has_rest else len(names),
            has_rest=has_rest,
            parameters=len(names),
            positional_only=code.co_posonlyargcount,
            positional=code.co_argcount,
            names=pointer(arrays[0]),
            defaults=pointer(arrays[1]),
            entry_count=len(entries),
            entries=pointer(arrays[2]),
        )
