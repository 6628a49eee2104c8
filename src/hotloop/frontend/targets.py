"""The left side of an assignment: names, subscripts and unpacking."""

import ast

from hotloop.frontend import arrays, expressions, iteration, names, optionals, subscripts
from hotloop.frontend.builder import Builder
from hotloop.frontend.values import Scalar, Value
from hotloop.ir import walk


def assign(b: Builder, target: ast.expr, value: Value, reduces: bool = False) -> None:
    outer, b.frame.node = b.frame.node, target
    if isinstance(target, ast.Name):
        names.bind(b, target.id, value, reduces)
    elif isinstance(target, ast.Subscript):
        value = optionals.required(b, value)
        value, container, key = expressions.subscripted(b, target, value)
        subscripts.put(b, container, key, value, reduces)
    elif isinstance(target, (ast.Tuple, ast.List)):
        _unpack(b, target.elts, optionals.required(b, value))
    elif isinstance(target, ast.Attribute) and target.attr in ("real", "imag"):
        subscripts.put(
            b, names.attribute(b, expressions.evaluate(b, target.value), target.attr), ..., value
        )
    elif isinstance(target, ast.Attribute) and target.attr == "shape":
        b.call(subscripts.SET_SHAPE, getattr(target.value, "id", None), value)
    else:
        hint = "Store into an array, or return the value."
        raise b.refuse("assigning to an attribute is not supported", hint)
    b.frame.node = outer


def _unpack(b: Builder, parts: list[ast.expr], value: Value) -> None:
    stars = [n for n, part in enumerate(parts) if isinstance(part, ast.Starred)]
    items = iteration.items(b, value, None if stars else len(parts))
    labels = [getattr(part, "id", "t") for part in parts] + ["t"] * len(items)
    lazy = b.frame.source.is_library
    are_names = all(isinstance(part, ast.Name) for part in parts)
    for n, item in enumerate(items):
        if not (are_names and _outlasts(b, item, labels[:n])):
            items[n] = arrays.settle(b, item, labels[n], not lazy)
    if stars:
        stop = len(items) - (len(parts) - stars[0] - 1)
        if stop < stars[0]:
            b.fail("ValueError", "not enough values to unpack")
        items[stars[0] : stop] = [items[stars[0] : stop]]
    for part, item in zip(parts, items, strict=True):
        assign(b, part.value if isinstance(part, ast.Starred) else part, item)


def _outlasts(b: Builder, value: Value, assigned: list[str]) -> bool:
    """Whether it is a number that is the same once those names are assigned.

    It then needs no copy, which in `lo, hi = min(lo, x), max(hi, x)` would hide the reductions.
    """
    homes = (b.frame.homes[name] for name in assigned if name in b.frame.homes)
    changed = {var for home in homes for var in home.parts}
    return isinstance(value, Scalar) and changed.isdisjoint(walk.variables(*value.parts))
