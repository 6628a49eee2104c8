"""Where each function that a kernel may call is implemented.

A *primitive* is compiler code: it takes the builder and values, and emits IR. A *library function*
is written in the kernel language and inlined. Both are registered against the object that users
call; an array's method or property is registered as `np.ndarray.name`.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

# Imported in this order, and only until the function is found.
_MODULES = [
    "primitives.python",
    "primitives.maths",
    "primitives.memory",
    "primitives.shapes",
    "library.creation",
    "library.reshaping",
    "library.reductions",
    "library.products",
    "library.elementwise",
    "library.complexes",
    "primitives.indexing",
    "library.masking",
    "library.selecting",
    "library.joining",
    "library.matrices",
    "library.grids",
    "library.ufuncs",
    "library.statistics",
    "library.extremes",
    "library.searching",
    "library.sorting",
    "library.sets",
    "library.quantiles",
    "library.histograms",
    "library.sampled",
    "library.interpolation",
    "library.testing",
    "library.einsum",
    "library.linalg",
    "library.padding",
    "library.representation",
    "library.rounding",
    "library.standard",
]

_found: dict[object, tuple[Callable[..., Any], bool]] = {}
_imported: set[str] = set()


def _registers(keys: tuple[object, ...], is_primitive: bool) -> Callable[[F], F]:
    def register(function: F) -> F:
        assert _found.keys().isdisjoint(keys), f"{function.__name__} is implemented twice"
        _found.update(dict.fromkeys(keys, (function, is_primitive)))
        return function

    return register


def primitive(*keys: object) -> Callable[[F], F]:
    return _registers(keys, True)


def intrinsic(function: Callable[..., Any]) -> Any:
    """A primitive that library code calls by its own name, without the builder."""
    return _registers((function,), True)(function)


def implements(*keys: object) -> Callable[[F], F]:
    """A key `(ufunc, kinds)` gives that ufunc's scalar loop for those kinds of dtype, as "iu"."""
    single = [
        each
        for key in keys
        for each in ([(key[0], kind) for kind in key[1]] if isinstance(key, tuple) else [key])
    ]
    return _registers(tuple(single), False)


def find(key: object, load: bool = True) -> tuple[Callable[..., Any], bool] | None:
    """The implementation, and whether it is a primitive."""
    try:
        hash(key)
    except TypeError:
        return None
    for name in _MODULES if load else ():
        if key in _found:
            break
        if name not in _imported:
            import_module(f"hotloop.frontend.{name}")
            _imported.add(name)
    return _found.get(key)


def names() -> list[str]:
    """What can be called, for suggestions."""
    find(None)
    return sorted({key.__name__ for key in _found if hasattr(key, "__name__")})
