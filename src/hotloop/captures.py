"""Finds everything that a function can reach besides its arguments, from its bytecode alone.

Numbers, arrays and tuples of them are *hidden arguments*, read again on every call. Anything else
is a *guard*: compiled code holds only while that very object is still there, and the object goes
into the cache key by its content.
"""

from __future__ import annotations

import dis
from collections.abc import Iterable, Iterator
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from hotloop.signature import Compound

MISSING: Any = object()  # what an undefined name holds

# Attributes of these are plain constants, and their functions are known to the front end.
_LIBRARIES = (
    *("numpy.", "math.", "cmath.", "builtins.", "numba."),
    *("hotloop.frontend.", "hotloop.hints.", "hotloop.ops.", "hotloop.records.kernels."),
    *("hotloop.network.", "hotloop.tflite."),
)
_MAX_OWNERS = 256  # a mock object has attributes without end
_PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes, slice, range, np.generic)


class Place(NamedTuple):
    """Where a value lives: an item of a namespace, a closure cell, or an object's attribute."""

    holder: Any
    name: str

    def read(self) -> Any:
        if isinstance(self.holder, dict):
            return self.holder.get(self.name, MISSING)
        name = "cell_contents" if isinstance(self.holder, CellType) else self.name
        try:
            return getattr(self.holder, name)
        except Exception:  # an empty cell, or a property that the kernel may never read
            return MISSING


class Captures:
    """The hidden arguments and guards of one function."""

    def __init__(self) -> None:
        self.hidden: list[Place] = []
        self.guards: list[tuple[Place, object]] = []
        self.content: list[object] = []  # plain data that describes the code and every guard
        self._indices: dict[tuple[int, str], int] = {}

    def index_of(self, holder: object, name: str) -> int | None:
        """The hidden argument that stands for a name, or None if its value is a constant.

        `holder` is a function's `__globals__`, a module's `__dict__`, a cell (whose name is
        ignored), any other object (for an attribute), or a called function (for a parameter whose
        default holds an array).
        """
        return self._indices.get(_identity(holder, name))

    def values(self) -> list[Any]:
        return [place.read() for place in self.hidden]

    def are_current(self) -> bool:
        return all(place.read() is value for place, value in self.guards) and all(
            _is_data(place.read()) for place in self.hidden
        )


def find(function: Any, constants: Iterable[object] = ()) -> Captures:
    """`constants` are arguments known when compiling, which may be functions that get called."""
    search = _Search()
    search.captures.content.append(search.describe_function(function, is_called=False))
    search.captures.content.extend(search.describe(value) for value in constants)
    search.follow_attributes()
    return search.captures


def is_number(value: object) -> bool:
    if isinstance(value, np.generic):
        return value.dtype.kind in "biufc"
    return isinstance(value, int | float | complex)


def declared_signatures(function: Any) -> list[Any]:
    """Those that a Numba function was decorated with."""
    return [] if getattr(function, "_can_compile", True) else function.nopython_signatures


def leaves(value: object) -> Iterator[object]:
    if isinstance(value, Compound):
        value = value._parts
    if isinstance(value, tuple):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def _holds_array(value: object) -> bool:
    return any(isinstance(leaf, np.ndarray) for leaf in leaves(value))


def _is_data(value: object) -> bool:
    # An integer too wide for a slot, such as a 64-bit mask, can still be a constant.
    return _holds_array(value) or all(
        is_number(leaf) and not (isinstance(leaf, int) and not -(2**63) <= leaf < 2**63)
        for leaf in leaves(value)
    )


def _identity(holder: object, name: str) -> tuple[int, str]:
    return id(holder), "" if isinstance(holder, CellType) else name


def _is_library(module_name: object) -> bool:
    return f"{module_name}.".startswith(_LIBRARIES)


def _is_layer(function: FunctionType) -> bool:
    """Whether it is one of our operations, made for a user's data."""
    is_ours = function.__module__.startswith(("hotloop.ops.", "hotloop.network."))
    return is_ours and "<locals>" in function.__qualname__


def code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_objects(constant)


class _Search:
    def __init__(self) -> None:
        self.captures = Captures()
        self.places: set[tuple[int, str]] = set()
        self.numbers: dict[int, int] = {}  # objects already described, in order of discovery
        self.owners: list[object] = []  # modules and other objects whose attributes may be read
        self.attributes: dict[str, None] = {}

    def visit(self, holder: object, name: str) -> None:
        if _identity(holder, name) in self.places:
            return
        self.places.add(_identity(holder, name))
        place = Place(holder, name)
        value = place.read()
        if _is_data(value):
            self.hide(holder, name, place)
        # A tuple of an array and a function, say, is both hidden and guarded.
        if not all(isinstance(leaf, np.ndarray) or _is_data(leaf) for leaf in leaves(value)):
            self.captures.guards.append((place, value))
            self.captures.content.append((self.number(holder), name, self.describe(value)))

    def hide(self, holder: object, name: str, place: Place) -> None:
        self.captures._indices[_identity(holder, name)] = len(self.captures.hidden)
        self.captures.hidden.append(place)
        self.captures.content.append((self.number(holder), name, "hidden"))

    def number(self, value: object) -> int:
        return self.numbers.setdefault(id(value), len(self.numbers))

    def follow_attributes(self) -> None:
        """Tries every attribute name on every owner, so that `c = config; c.N` is found too."""
        known = -1
        while known != len(self.places):
            known = len(self.places)
            for owner in self.owners[:_MAX_OWNERS]:
                for name in list(self.attributes):
                    if isinstance(owner, ModuleType):
                        if name in vars(owner):
                            self.visit(vars(owner), name)
                        continue
                    place = Place(owner, name)
                    value = place.read()
                    # A bound method is a new object at each reading, and cannot be guarded.
                    if value is not MISSING and (_is_data(value) or value is place.read()):
                        self.visit(owner, name)
                    elif isinstance(value, MethodType):
                        self.visit_method(value, name)

    def visit_method(self, method: MethodType, name: str) -> None:
        receiver = method.__self__
        classes = (receiver if isinstance(receiver, type) else type(receiver)).__mro__
        holder = next((each for each in classes if name in vars(each)), None)
        if holder is None or _is_library(holder.__module__):
            return
        if getattr(holder, name) is method.__func__:
            self.visit(holder, name)
        elif _identity(holder, name) not in self.places:  # a class method is bound there too
            self.places.add(_identity(holder, name))
            self.captures.content.append((name, self.describe(method)))

    def describe(self, value: Any) -> object:
        """Plain data that differs for values that compile differently, and holds no address."""
        if value is MISSING:
            return "missing"
        if isinstance(value, (*_PLAIN, np.dtype, np.ufunc)):
            return type(value).__name__, repr(value)
        if isinstance(value, CodeType):
            return self.describe_code(value)
        if isinstance(value, np.ndarray | Compound):
            return "array"
        if isinstance(value, tuple):
            return (
                type(value).__name__,
                getattr(value, "_fields", ()),
                [self.describe(item) for item in value],
            )
        if isinstance(value, frozenset | set):
            return sorted(repr(self.describe(item)) for item in value)
        if id(value) in self.numbers:
            return self.number(value)
        self.number(value)
        if isinstance(value, list | dict):
            items = value.items() if isinstance(value, dict) else value
            return [self.describe(item) for item in items]
        if isinstance(value, ModuleType):
            if not _is_library(value.__name__):
                self.owners.append(value)
            return "module", value.__name__
        if isinstance(value, MethodType):
            return self.describe((value.__self__, value.__func__))
        if type(value).__name__ == "DUFunc":  # from Numba's `vectorize`
            return self.describe((value._dispatcher, value.types if value._frozen else None))
        function = value if isinstance(value, FunctionType) else getattr(value, "py_func", None)
        if isinstance(function, FunctionType) and (
            not _is_library(function.__globals__.get("__name__")) or _is_layer(function)
        ):
            options = getattr(value, "math", None), repr(declared_signatures(value))
            return options, self.describe_function(function, is_called=True)
        named = value if hasattr(value, "__qualname__") else type(value)
        module = getattr(named, "__module__", None)
        if not _is_library(module) or not callable(value):
            self.owners.append(value)
        details = []
        if isinstance(value, type) and issubclass(value, tuple):
            details = [getattr(value, name, None) for name in ("_fields", "_field_defaults")]
        if _is_library(module) and " at 0x" not in repr(value):
            details.append(repr(value))  # np.finfo(...) and Numba's types differ only here
        return module, named.__qualname__, self.describe(tuple(details))

    def describe_code(self, code: CodeType) -> object:
        return (
            (code.co_filename, code.co_firstlineno, code.co_linetable, code.co_name),
            (code.co_code, code.co_names, code.co_varnames, code.co_freevars, code.co_flags),
            (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount),
            self.describe(code.co_consts),
        )

    def describe_function(self, function: FunctionType, is_called: bool) -> object:
        self.visit(function, "__code__")
        code = function.__code__
        for inner in code_objects(code):
            for instruction in dis.get_instructions(inner):
                if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                    if instruction.argval.isidentifier():  # unlike what pytest adds for `assert`
                        self.visit(function.__globals__, instruction.argval)
                elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                    self.attributes[instruction.argval] = None
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self.visit(cell, name)
        if is_called:  # the kernel's own defaults are ordinary arguments
            self.visit_defaults(function)
        return self.number(function.__globals__), [
            self.number(cell) for cell in function.__closure__ or ()
        ]

    def visit_defaults(self, function: FunctionType) -> None:
        for attribute in ("__defaults__", "__kwdefaults__"):
            if (value := getattr(function, attribute)) is not None:
                self.captures.guards.append((Place(function, attribute), value))
        for name, value in defaults_of(function).items():
            if _holds_array(value):
                self.hide(function, name, Place({name: value}, name))
            else:
                self.captures.content.append((name, self.describe(value)))


def defaults_of(function: FunctionType) -> dict[str, object]:
    code = function.__code__
    names = reversed(code.co_varnames[: code.co_argcount])
    positional = dict(zip(names, reversed(function.__defaults__ or ()), strict=False))
    return positional | (function.__kwdefaults__ or {})
