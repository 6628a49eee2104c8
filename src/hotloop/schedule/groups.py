"""Which statements must share loops, and which could."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, product

from hotloop.analysis import dependences
from hotloop.analysis.affine import Affine
from hotloop.analysis.dependences import Dependence
from hotloop.analysis.statements import Access, Statement
from hotloop.ir.nodes import Array, Load, Var
from hotloop.plan import legality, lockstep, placing, tree
from hotloop.plan.tree import Loop, Plan, Run


@dataclass(frozen=True)
class Group:
    """Statements, in an order they may run in, inside the loops `bound`; `dependences` are those
    that these loops leave open."""

    statements: tuple[Statement, ...]
    dependences: tuple[Dependence, ...]
    bound: tuple[Var, ...]

    @cached_property
    def runs(self) -> tuple[Run, ...]:
        return tuple(map(placing.run_of, self.statements))

    def free(self, statement: Statement) -> list[Var]:
        return [axis for axis in statement.axes if axis not in self.bound]

    @cached_property
    def free_axes(self) -> set[Var]:
        return {axis for statement in self.statements for axis in self.free(statement)}

    @cached_property
    def accesses(self) -> list[Access]:
        return [access for statement in self.statements for access in statement.accesses]

    @cached_property
    def arrays(self) -> frozenset[Array]:
        used = (access.variable for access in self.accesses)
        return frozenset(array for array in used if isinstance(array, Array))

    @property
    def is_flat(self) -> bool:
        """Whether all its loops are parallel and shared."""
        return len(self.free_axes) == len(self.parallel_axes)

    @cached_property
    def shared_axes(self) -> list[Var]:
        first, *others = self.statements
        return [axis for axis in self.free(first) if all(axis in s.axes for s in others)]

    @cached_property
    def parallel_axes(self) -> list[Var]:
        """Those whose iterations have nothing to do with each other."""
        return [
            axis
            for axis in self.shared_axes
            if not legality.reduced(axis, self.statements)
            and not legality.independence(axis, self.statements, self.dependences)
        ]

    @property
    def reduces_along_first_axis(self) -> bool:
        """Whether the outermost loop's iterations meet only in scalars that they reduce into."""
        first = self.shared_axes[:1]
        return bool(first) and not legality.independence(
            first[0], self.statements, self.dependences
        )

    @cached_property
    def in_lockstep(self) -> Group | None:
        """If it is one loop that only a register tile can run in parallel: the group without the
        dependences that such a tile keeps."""
        if len(self.free_axes) != 1 or not self.shared_axes or self.reduces_along_first_axis:
            return None
        (axis,) = self.shared_axes
        crossing = lockstep.broken(axis, self.statements, self.dependences)
        freed = replace(self, dependences=tuple(crossing))
        is_regular = not any(statement.is_irregular for statement in self.statements)
        return freed if is_regular and freed.parallel_axes else None

    @property
    def has_lockstep_loop(self) -> bool:
        return any(
            nest.in_lockstep or nest.inside(nest.shared_axes[0]).has_lockstep_loop
            for nest in self.nests()
            if nest.shared_axes
        )

    @cached_property
    def is_recurrence(self) -> bool:
        """Whether it has loops, and every innermost one must take its iterations one at a time."""
        deep = [nest for nest in self.nests() if nest.shared_axes]
        return bool(deep) and all(nest._is_serial() for nest in deep)

    def _is_serial(self) -> bool:
        axis = self.shared_axes[0]
        inside = self.inside(axis)
        if inside.free_axes:
            return inside.is_recurrence
        if self.in_lockstep:
            return False
        return all(not d.loose for d in self.dependences) and not all(
            d.is_level(axis) for d in self.dependences
        )

    def part(self, statements: Iterable[Statement]) -> Group:
        chosen = tuple(statements)
        return Group(
            chosen,
            tuple(dependences.among(self.dependences, (s.number for s in chosen))),
            self.bound,
        )

    def inside(self, *axes: Var) -> Group:
        return Group(
            self.statements,
            tuple(dependences.within(self.dependences, *axes)),
            (*self.bound, *axes),
        )

    def nests(self) -> list[Group]:
        """The neighbours that share their outermost free loop; any other statement stands alone."""
        ordered = sorted(self.statements, key=lambda statement: statement.number)
        return [
            self.part(run) for _, run in groupby(ordered, lambda s: self.free(s)[:1] or s.number)
        ]

    def as_written(self) -> Plan:
        return tree.sequence(
            [
                Loop(free[0], nest.inside(free[0]).as_written()) if free else nest.runs[0]
                for nest in self.nests()
                for free in [self.free(nest.statements[0])]
            ]
        )


def distributed(group: Group) -> list[Group]:
    """The smallest groups that can run one after another, as near to source order as may be."""
    numbers = [statement.number for statement in group.statements]
    reaches = {number: {number} for number in numbers}
    for d in group.dependences:
        reaches[d.source].add(d.target)
    users: dict[Var, set[int]] = {}
    for statement in group.statements:
        for access in statement.accesses:
            if isinstance(access.reference, Var) and legality.private_axes(access) & set(
                group.free(statement)
            ):
                users.setdefault(access.reference, set()).add(statement.number)
    for sharing in users.values():
        for number in sharing:
            reaches[number] |= sharing
    for via, number in product(numbers, repeat=2):
        if via in reaches[number]:
            reaches[number] |= reaches[via]
    parts, left = [], sorted(numbers)
    while left:
        first = next(n for n in left if all(m in reaches[n] for m in left if n in reaches[m]))
        cycle = [n for n in left if n in reaches[first] and first in reaches[n]]
        parts.append(group.part(s for s in group.statements if s.number in cycle))
        left = [n for n in left if n not in cycle]
    return parts


def fused(whole: Group, first: Group, second: Group) -> Group | None:
    """Puts two groups in the same parallel loops, if those run over the same range.

    `whole` has the dependences between the two, with each statement where it was before fusion.
    """
    partners = _partners(first, second)
    if not partners or not len(partners) == len(first.parallel_axes) == len(second.parallel_axes):
        return None
    kept = {axis for statement in second.statements for axis in statement.axes} - set(partners)
    if kept & set(partners.values()):
        return None
    change = {
        axis: Affine.of(partner) + (_first_value(axis, second) - _first_value(partner, first))
        for axis, partner in partners.items()
    }
    moved = [placing.moved(statement, change, partners) for statement in second.statements]
    statements = tuple(sorted((*first.statements, *moved), key=lambda statement: statement.number))
    shared = {*whole.bound, *partners.values()}
    ranges = {
        frozenset(c for c in s.domain if not c.uses(set(s.axes) - shared)) for s in statements
    }
    if len(ranges) > 1:
        return None
    result = _gathered(whole, statements)
    return result if set(partners.values()) == set(result.parallel_axes) else None


def united(whole: Group, groups: Iterable[Group]) -> Group:
    """The groups' statements as they now stand, with all the dependences between them."""
    return _gathered(whole, tuple(statement for group in groups for statement in group.statements))


def _gathered(whole: Group, statements: tuple[Statement, ...]) -> Group:
    before = {statement.number: statement for statement in whole.statements}
    changes = {s.number: _change(before[s.number], s) for s in statements}
    between = dependences.among(whole.dependences, changes)
    symbols = statements[0].symbols
    return Group(
        statements, tuple(dependences.moved(d, changes, symbols) for d in between), whole.bound
    )


def _first_value(axis: Var, group: Group) -> int:
    """The constant part of the axis's lower bound."""
    lower = (c for c in group.statements[0].domain if c.coefficient(axis) == 1)
    return -next(lower, Affine()).constant


def _change(before: Statement, after: Statement) -> dict[Var, Affine]:
    """Each axis of `before` in terms of those of `after`. Fusion only renames and shifts."""
    change: dict[Var, Affine] = {}
    for axis, old, new in zip(before.axes, before.counters, after.counters, strict=True):
        if (form := new - old.without(axis).substituted(change)) != Affine.of(axis):
            change[axis] = form
    return change


def _partners(first: Group, second: Group) -> dict[Var, Var]:
    """For parallel axes of the second group, the first's that walk the same axis of an array."""
    pairs = [
        (a, b)
        for one, other in product(first.statements, second.statements)
        for a, b in product(one.accesses, other.accesses)
        if isinstance(a.reference, Load) and a.variable == b.variable
    ]
    pairs.sort(key=lambda pair: not (pair[0].writes or pair[1].writes))
    partners = {
        axis: axis for axis in second.parallel_axes if pairs and axis in first.parallel_axes
    }
    for a, b in pairs:
        for mine, theirs in zip(a.subscripts, b.subscripts, strict=True):
            partner, axis = _lone_axis(mine, first), _lone_axis(theirs, second)
            if partner and axis and partner not in partners.values():
                partners.setdefault(axis, partner)
    return partners


def _lone_axis(subscript: Affine | None, group: Group) -> Var | None:
    moving = [var for var in subscript.variables if var in group.free_axes] if subscript else []
    return moving[0] if len(moving) == 1 and moving[0] in group.parallel_axes else None
