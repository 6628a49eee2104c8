"""Finds the element that each item of an initialiser list belongs to."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np
from pycparser import c_ast

from hotloop.foreign.c.types import letters
from hotloop.foreign.c.unit import Node
from hotloop.foreign.emitter import Emitter


def placed(
    b: Emitter, node: Node, sizes: Sequence[int | None], known: Callable[[Node], int]
) -> tuple[list[int], dict[tuple[int, ...], Node]]:
    """The array's shape, whose first size may be left to the list, and each item by its indices."""
    inner = [max(size or 0, 1) for size in sizes[1:]]
    spans = [prod(inner[depth:]) for depth in range(len(sizes))]
    flat: dict[int, Node] = {}

    def fill(items: Node, start: int, depth: int) -> int:
        at = end = start
        for item in items.exprs:
            level = depth
            if isinstance(item, c_ast.NamedInitializer):
                steps = zip(item.name, spans[depth:], strict=False)
                at = start + sum(
                    known(getattr(index, "expr", index)) * span for index, span in steps
                )
                level, item = depth + len(item.name) - 1, item.expr
            if not isinstance(item, c_ast.InitList):
                flat[at] = item
                at += 1
            elif level + 1 < len(spans) and at % spans[level] == 0:
                if fill(item, at, level + 1) > at + spans[level]:
                    raise b.refuse("a row of the initialiser is too long")
                at += spans[level]
            else:
                raise b.refuse("the initialiser's braces do not match the array's shape")
            end = max(end, at)
        return end

    rows = -(-fill(node, 0, 0) // spans[0])
    shape = [rows if sizes[0] is None else sizes[0], *inner]
    if rows > shape[0] or min(flat, default=0) < 0:
        raise b.refuse("the initialiser does not fit the array")
    return shape, {tuple(map(int, np.unravel_index(at, shape))): item for at, item in flat.items()}


def spelled_out(node: Node, size: int | None) -> Node:
    """A string as a list, which drops its final zero if there is no room for it."""
    if not isinstance(node, c_ast.Constant) or not node.value.startswith('"'):
        return node
    codes = letters(node.value)
    codes = codes[:-1] if size == len(codes) - 1 else codes
    return c_ast.InitList([c_ast.Constant("int", str(code)) for code in codes])
