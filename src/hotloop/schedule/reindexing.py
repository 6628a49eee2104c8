"""Counts loops in other ways, so that each output's inner loop is like its neighbour's.

The terms of a sum come in the same order as before.
"""

from collections import defaultdict
from collections.abc import Mapping

from hotloop.analysis import dependences
from hotloop.analysis.affine import Affine
from hotloop.ir.nodes import Load, Var
from hotloop.plan import placing
from hotloop.schedule.groups import Group
from hotloop.schedule.steps import Length


def with_windows_from_zero(group: Group) -> Group:
    """Counts `for k in range(i - w, i)` from the start of the window, wherever that has got to."""
    shifts: dict[Var, set[Affine]] = defaultdict(set)
    for statement in group.statements:
        for depth, axis in enumerate(statement.axes):
            bounds = (c for c in statement.domain if not c.uses(statement.axes[depth + 1 :]))
            for bound in (c for c in bounds if c.coefficient(axis)):
                outer = Affine(tuple(t for t in bound.terms if t[0] in statement.axes[:depth]))
                slope = bound.coefficient(axis)
                shifts[axis].add(outer * -slope if abs(slope) == 1 else Affine())
    moving = {a: Affine.of(a) + s for a, (s, *others) in shifts.items() if s.terms and not others}
    change = {a: form for a, form in moving.items() if not form.without(a).uses(moving)}
    if not change:
        return group
    changes = {s.number: {a: change[a] for a in s.axes if a in change} for s in group.statements}
    statements = tuple(placing.moved(s, changes[s.number], {}) for s in group.statements)
    moved = (dependences.moved(d, changes, statements[0].symbols) for d in group.dependences)
    return Group(statements, tuple(moved), group.bound)


def by_target(group: Group, lengths: Mapping[Var, Length]) -> Group | None:
    """Turns a sum that scatters, as `c[i + j] += a[i] * b[j]` does, into one that gathers."""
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
