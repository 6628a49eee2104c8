"""Scalars that must wait somewhere while a `Block` moves on to other outputs."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from hotloop.analysis.statements import Statement
from hotloop.ir.nodes import Load, Store, Var
from hotloop.plan.legality import is_injective, private_axes


class Carried(NamedTuple):
    """`var` has a value for each point of `axes`. It waits in `home`, the element that its final
    value will overwrite anyway, or else in scratch memory."""

    var: Var
    axes: tuple[Var, ...]
    home: Load | None


def carried(axis: Var, statements: Sequence[Statement], bound: Collection[Var]) -> list[Carried]:
    spans = [axis in statement.axes for statement in statements]
    last = len(spans) - spans[::-1].index(True)
    before, after = statements[: spans.index(True)], statements[last:]
    free = [a for s in statements for a in s.axes if a not in bound]
    found: dict[Var, Carried] = {}
    for access in (a for statement in statements[:last] for a in statement.accesses if a.writes):
        var, private = access.reference, private_axes(access)
        axes = tuple(dict.fromkeys(a for a in free if a in private))
        outlasts = any(a.reference == var for s in statements[len(before) :] for a in s.accesses)
        if isinstance(var, Var) and var not in found and axes and axis not in private and outlasts:
            taken = [other.home for other in found.values()]
            homes = (h for h in _outputs(statements, before, after, axes) if h not in taken)
            found[var] = Carried(var, axes, next((h for h in homes if h.type == var.type), None))
    return list(found.values())


def _outputs(
    statements: Sequence[Statement],
    before: Sequence[Statement],
    after: Sequence[Statement],
    axes: tuple[Var, ...],
) -> list[Load]:
    """Elements that the closing statement is sure to overwrite, and nobody else is using."""
    if len(after) != 1 or not before or any(set(s.domain) != set(after[0].domain) for s in before):
        return []
    stores = [stmt.target for stmt in after[0].body if isinstance(stmt, Store)]
    return [
        target
        for target in stores
        if is_injective(target, axes)
        and all(
            access.reference == target
            and None not in access.subscripts
            and (s in before or (s is after[0] and access.writes))
            for s in statements
            for access in s.accesses
            if access.variable == target.array
        )
    ]
