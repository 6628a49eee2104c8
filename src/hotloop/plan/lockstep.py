"""The dependences that a register tile keeps, though they cross its iterations.

A tile does each line for all its iterations before the next line, and loads before it stores. So
`x[i] = x[i + 1]` is safe in vectors, and so is `a[i] = ...` followed by `b[i] = a[i - 1]`.
"""

from collections.abc import Iterable, Sequence
from itertools import product

from hotloop.analysis.dependences import Dependence
from hotloop.analysis.statements import Reference, Statement
from hotloop.ir import walk
from hotloop.ir.nodes import Load, Store, Var


def broken(
    axis: Var, statements: Sequence[Statement], open_: Iterable[Dependence]
) -> list[Dependence]:
    """Those that are not kept for that reason, if `axis` is these statements' innermost loop."""
    moments: dict[tuple[int, Reference], list[tuple[int, bool]]] = {}
    lines = ((s.number, stmt) for s in statements for stmt in walk.statements(s.body))
    for line, (number, stmt) in enumerate(lines):
        reads = walk.expressions(stmt)
        if isinstance(stmt, Store):
            moments.setdefault((number, stmt.target), []).append((line, True))
            reads = (stmt.value, *stmt.target.indices)
        for load in (e for e in walk.subexpressions(*reads) if isinstance(e, Load)):
            moments.setdefault((number, load), []).append((line, False))

    def is_kept(d: Dependence) -> bool:
        first = moments.get((d.source, d.source_reference))
        second = moments.get((d.target, d.target_reference))
        if not first or not second or d.distance(axis)[0] < 0:
            return False
        return all(a < b for a, b in product(first, second) if a[1] or b[1])

    return [d for d in open_ if not is_kept(d)]
