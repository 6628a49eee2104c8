"""A selection `a[mask]` that is only reduced is never packed: it is reduced where it is made.

That covers `a[mask].mean()`, and `v = a[mask]` when every use of `v` is such a reduction.
"""

import ast
from typing import NamedTuple

import numpy as np

from hotloop.frontend.builder import Builder
from hotloop.frontend.values import Value

SUMMARISE, REDUCE = "the summary of a[mask]", "a reduction of a summary"
_METHODS = ("sum", "mean", "min", "max", "var", "std")
_FUNCTIONS = {"amin": "min", "amax": "max", "size": "size", **{name: name for name in _METHODS}}


class Summary(NamedTuple):
    """What stands for the selection. A reduction that nothing asks for is None."""

    size: Value
    sum: Value
    mean: Value
    min: Value
    max: Value
    var: Value


def reduction_name(function: Value) -> str:
    return "size" if function is len else _FUNCTIONS[function.__name__]


def reductions_of(b: Builder, node: ast.Subscript) -> tuple[str, ...]:
    """The reductions that use the value of `node`, or none if anything else may."""
    source = b.frame.source
    if source.is_library:
        return ()
    parents = source.parents
    uses: list[ast.AST] = [node]
    if isinstance(parent := parents.get(node), ast.Assign):
        target = parent.targets[0]
        if len(parent.targets) > 1 or not isinstance(target, ast.Name):
            return ()
        uses = [part for part in parents if _mentions(part, target.id) and part is not target]
    found = [_reduction(b, use) for use in uses]
    return () if "" in found else tuple(found)


def _mentions(node: ast.AST, name: str) -> bool:
    return any(getattr(node, field, None) == name for field in ("id", "arg", "name", "asname"))


def _reduction(b: Builder, use: ast.AST) -> str:
    parents = b.frame.source.parents
    parent = parents.get(use)
    if isinstance(parent, ast.Attribute) and isinstance(parent.ctx, ast.Load):
        call = parents.get(parent)
        is_called = isinstance(call, ast.Call) and not call.args and not call.keywords
        if parent.attr == "size" or (is_called and parent.attr in _METHODS):
            return parent.attr
    elif isinstance(parent, ast.Call) and parent.args == [use] and not parent.keywords:
        function = parent.func
        if _global(b, function) is len:
            return "size"
        if isinstance(function, ast.Attribute) and _global(b, function.value) is np:
            return _FUNCTIONS.get(function.attr, "")
    return ""


def _global(b: Builder, node: ast.expr) -> Value:
    """What a name means, if no function around it binds that name."""
    frame = b.frame
    if not isinstance(node, ast.Name) or node.id in frame.function.__code__.co_freevars:
        return None
    while frame.enclosing:
        frame = frame.enclosing
    for part in frame.source.parents:
        if _mentions(part, node.id) and not isinstance(getattr(part, "ctx", None), ast.Load):
            return None
    return frame.function.__globals__.get(node.id, len if node.id == "len" else None)
