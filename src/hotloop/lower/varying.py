"""Which variables differ between the copies and lanes of the register tiles around them."""

from hotloop.ir import walk
from hotloop.ir.nodes import Assign, Body, Var
from hotloop.lower.tiled import TiledFor, without_notes


def varying_axes(body: Body) -> dict[Var, frozenset[Var]]:
    """For each variable, the tiled axes that enclose all its uses and affect its value."""
    enclosing: dict[Var, frozenset[Var]] = {}
    sources: dict[Var, set[Var]] = {}

    def visit(statements: Body, tiled: frozenset[Var], control: list[Var]) -> None:
        for stmt in statements:
            reads = walk.variables(*walk.expressions(stmt))
            for var in (*reads, *walk.targets(stmt)):
                enclosing[var] = enclosing.get(var, tiled) & tiled
            if isinstance(stmt, Assign):
                sources.setdefault(stmt.target, set()).update(reads, control)
            if isinstance(stmt, TiledFor) and (fold := without_notes(stmt)[1].fold):
                sources.update({fold.row: {stmt.var}, fold.column: {stmt.var}})
            for inner in walk.bodies(stmt):
                visit(
                    inner,
                    tiled | {stmt.var} if isinstance(stmt, TiledFor) else tiled,
                    control + reads,
                )

    visit(body, frozenset(), [])
    varying: dict[Var, frozenset[Var]] = {}
    while True:
        updated = {
            var: enclosing[var] & frozenset(reads).union(*(varying.get(read, ()) for read in reads))
            for var, reads in sources.items()
        }
        if updated == varying:
            return varying
        varying = updated
