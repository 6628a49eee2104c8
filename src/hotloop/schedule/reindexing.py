"""Turns a sum that scatters, as `c[i + j] += a[i] * b[j]` does, into one that gathers.

Counted by its target, each output has a loop of its own, and can stay in a register. Its terms
come in the same order as before.
"""

from collections.abc import Mapping

from hotloop.analysis import dependences
from hotloop.analysis.affine import Affine
from hotloop.ir.nodes import Load, Var
from hotloop.plan import placing
from hotloop.schedule.groups import Group
from hotloop.schedule.steps import Length


def by_target(group: Group, lengths: Mapping[Var, Length]) -> Group | None:
    writes = [access for access in group.accesses if access.writes]
    if len(group.statements) > 1 or len(writes) != 1:
        return None
    (statement,), (target,) = group.statements, writes
    if not isinstance(target.reference, Load) or statement.is_irregular:
        return None
    moving = [
        [term for term in subscript.terms if term[0] in group.free_axes]
        for subscript in target.subscripts
        if subscript
    ]
    used = [axis for terms in moving for axis, _ in terms]
    if len(moving) < len(target.subscripts) or len(set(used)) < len(used):
        return None
    renamed: dict[Var, Var] = {}
    change: dict[Var, Affine] = {}
    for terms in moving:
        if len(terms) == 2 and all(abs(slope) == 1 for _, slope in terms):
            (short, slope), (long, sign) = sorted(terms, key=lambda term: lengths[term[0]].typical)
            name = f"{long.name} {'+' if slope == sign else '-'} {short.name}"
            renamed[long] = Var(name, long.type)
            step = Affine.of(short)
            is_inner = statement.axes.index(short) > statement.axes.index(long)
            if is_inner and slope == sign:  # an output's terms came with this axis descending
                renamed[short] = Var(f"-{short.name}", short.type)
                step = change[short] = -Affine.of(renamed[short])
            change[long] = Affine.of(renamed[long]) - step * (slope * sign)
    if not change:
        return None
    changes = {statement.number: change}
    moved = (dependences.moved(d, changes, statement.symbols) for d in group.dependences)
    return Group((placing.moved(statement, change, renamed),), tuple(moved), group.bound)
