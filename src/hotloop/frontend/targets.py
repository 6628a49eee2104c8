"""The left side of an assignment: names, subscripts and unpacking."""

import ast

from hotloop.frontend import arrays, expressions, iteration, names, optionals, subscripts
from hotloop.frontend.builder import Builder
from hotloop.frontend.values import Value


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
    items = [arrays.settle(b, x, n, not lazy) for x, n in zip(items, labels, strict=False)]
    if stars:
        stop = len(items) - (len(parts) - stars[0] - 1)
        if stop < stars[0]:
            b.fail("ValueError", "not enough values to unpack")
        items[stars[0] : stop] = [items[stars[0] : stop]]
    for part, item in zip(parts, items, strict=True):
        assign(b, part.value if isinstance(part, ast.Starred) else part, item)
