"""Shortens a random program that fails, for as long as it goes on failing."""

import ast
import copy
import os
from pathlib import Path

REPLACEMENT = "HOTLOOP_FUZZ_SOURCE"  # names a file
END = "# end of the program\n"


def drawn(source):
    """Generators pass their programs through here, so that a shorter one can be tried instead."""
    if path := os.environ.get(REPLACEMENT):
        source = Path(path).read_text()
    print(source, end=END)
    return source


def _edits(tree):
    """Each is a node, one of its fields, and a simpler value for it. Statements come first."""
    nodes = list(ast.walk(tree.body[-1]))
    for node in nodes:
        for field in ("body", "orelse"):
            block = getattr(node, field, None)
            for n, stmt in enumerate(block if isinstance(block, list) else ()):
                for inner in (
                    [],
                    getattr(stmt, "body", None),
                    getattr(stmt, "orelse", None) or None,
                ):
                    if inner is not None and (len(block) > 1 or inner or field == "orelse"):
                        yield node, field, block[:n] + inner + block[n + 1 :]
    for node in nodes:
        for field, value in ast.iter_fields(node):
            if field in ("value", "test", "left", "right") and isinstance(value, ast.expr):
                parts = ast.iter_child_nodes(value)
                yield from ((node, field, part) for part in parts if isinstance(part, ast.expr))


def shortened(source, still_fails):
    tree, position, has_changed = ast.parse(source), 0, False
    while True:
        trial = copy.deepcopy(tree)
        edits = list(_edits(trial))
        if position >= len(edits):
            if not has_changed:
                return ast.unparse(tree)
            position, has_changed = 0, False
            continue
        setattr(*edits[position])
        if still_fails(ast.unparse(trial) + "\n"):
            tree, has_changed = trial, True
        else:
            position += 1
