"""Counts loops in other ways, so that each output's inner loop is like its neighbour's.

The terms of a sum come in the same order as before.
"""

from collections import defaultdict
from collections.abc import Mapping
from itertools import product

from hotloop.analysis import dependences
from hotloop.analysis.affine import Affine
from hotloop.analysis.region import Nest
from hotloop.analysis.statements import Access, Statement
from hotloop.ir import walk
from hotloop.ir.nodes import Load, Var
from hotloop.plan import placing
from hotloop.schedule.groups import Group
from hotloop.schedule.steps import Length

MOST_TAPS = 16


def with_windows_from_zero(group: Group, values: Mapping[Var, float]) -> Group:
    """Counts `for k in range(i - w, i)` from the start of the window, wherever that has got to.
    Where an edge cuts the window short, that becomes a border test like any other."""
    starts: dict[Var, set[Affine]] = defaultdict(set)
    for statement in group.statements:
        for depth, axis in enumerate(statement.axes):
            starts[axis].add(_start_of_window(statement, depth, values))
    stores = (a for a in group.accesses if a.writes and isinstance(a.reference, Load))
    written = {var for store in stores for var in walk.variables(store.reference)}
    moving = {
        axis: Affine.of(axis) + start
        for axis, (start, *others) in starts.items()
        if start.terms and not others and axis not in written
    }
    change = {a: form for a, form in moving.items() if not form.without(a).uses(moving)}
    return _moved(group, change, {}) if change else group


def _start_of_window(statement: Statement, depth: int, values: Mapping[Var, float]) -> Affine:
    """What moves the two bounds of that axis which stay closest together."""
    axis, outer = statement.axes[depth], statement.axes[:depth]
    bounds = [c for c in statement.domain if not c.uses(statement.axes[depth + 1 :])]
    lows, highs = ([c for c in bounds if c.coefficient(axis) == side] for side in (1, -1))
    pairs = [(low, low + high) for low, high in product(lows, highs)]
    steady = [
        pair for pair in pairs if all(v in values and v not in outer for v in pair[1].variables)
    ]
    low, _ = min(steady, key=lambda pair: pair[1].value(values), default=(Affine(), None))
    return -Affine(tuple(term for term in low.terms if term[0] in outer))


def newest_term_last(group: Group, nest: Nest, lengths: Mapping[Var, Length]) -> Group | None:
    """For a short sum over what the loop around has just stored, as in a recursive filter. Added
    singly and oldest first, only its last term has to wait."""
    statement, axes = group.statements[0], list(group.free_axes)
    if len(group.statements) > 1 or len(axes) != 1 or lengths[axes[0]].most > MOST_TAPS:
        return None
    if not group.bound or not group.dependences or not all(d.loose for d in group.dependences):
        return None
    (axis,), outer = axes, group.bound[-1]
    stores = (a for s in nest.statements if outer in s.axes for a in s.accesses if a.writes)
    for store, load in product(stores, statement.accesses):
        if isinstance(load.reference, Load) and store.variable == load.variable:
            if direction := _direction(store, load, outer, axis):
                return group if direction > 0 else _moved(group, {axis: -Affine.of(axis)}, {})
    return None


def _direction(store: Access, load: Access, outer: Var, axis: Var) -> int:
    """Positive if `axis` takes the load towards what was stored last; zero if it is unrelated."""
    for written, read in zip(store.subscripts, load.subscripts, strict=True):
        if written and read and written.coefficient(outer) == read.coefficient(outer) != 0:
            return read.coefficient(outer) * read.coefficient(axis)
    return 0


def _moved(group: Group, change: Mapping[Var, Affine], renamed: Mapping[Var, Var]) -> Group:
    changes = {s.number: {a: change[a] for a in s.axes if a in change} for s in group.statements}
    statements = tuple(placing.moved(s, changes[s.number], renamed) for s in group.statements)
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
    return _moved(group, change, renamed) if change else None
