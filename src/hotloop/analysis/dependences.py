"""Pairs of statement instances that touch the same memory, and so must keep their order."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product

from hotloop.analysis import polyhedra
from hotloop.analysis.affine import Affine, substitution
from hotloop.analysis.polyhedra import System
from hotloop.analysis.statements import Reference, Statement, variable_of
from hotloop.ir import walk
from hotloop.ir.nodes import Array, Expr, Raise, Var
from hotloop.ir.types import BOOL

# What a statement that may raise shares with those after it, which may rely on its check.
CHECK = Var("an earlier check", BOOL)


def later(axis: Var) -> Var:
    """Stands for the axis in the instance that comes second."""
    return Var(axis.name + "\N{PRIME}", axis.type)


@dataclass(frozen=True)
class Dependence:
    """`pairs` constrains the source's axes and the `later` axes of the target.

    `loose` marks updates of one reduction, whose order is free.
    """

    source: int
    target: int
    source_reference: Reference
    target_reference: Reference
    pairs: System
    loose: bool

    @property
    def variable(self) -> Array | Var:
        return variable_of(self.source_reference)

    def distance(self, axis: Var) -> tuple[float, float]:
        """The least and the most by which the target's value of `axis` exceeds the source's."""
        if axis not in self._distances:
            self._distances[axis] = polyhedra.extremes(self.pairs, Affine.of(later(axis)) - axis)
        return self._distances[axis]

    @cached_property
    def _distances(self) -> dict[Var, tuple[float, float]]:
        return {}

    def is_level(self, axis: Var) -> bool:
        low, high = self.distance(axis)
        return low >= 0 >= high

    def within(self, axis: Var) -> Dependence | None:
        """The part that one iteration of `axis` holds."""
        low, high = self.distance(axis)
        if low == high == 0:
            return self
        if not low <= 0 <= high:
            return None
        pairs = polyhedra.system(
            self.pairs + polyhedra.equal(Affine.of(later(axis)), Affine.of(axis))
        )
        return None if polyhedra.is_empty(pairs) else replace(self, pairs=pairs)


def moved(
    dependence: Dependence, changes: Mapping[int, Mapping[Var, Affine]], symbols: Container[Var]
) -> Dependence:
    """After a change of coordinates, given for some statements as old axes in terms of new."""
    first, second = (changes.get(number, {}) for number in (dependence.source, dependence.target))
    if not first and not second:
        return dependence
    axes = polyhedra.variables(second.values())
    renaming = {axis: Affine.of(later(axis)) for axis in axes if axis not in symbols}
    values = {**first, **{later(axis): form.substituted(renaming) for axis, form in second.items()}}
    return replace(
        dependence,
        source_reference=_moved_reference(dependence.source_reference, first),
        target_reference=_moved_reference(dependence.target_reference, second),
        pairs=polyhedra.system(c.substituted(values) for c in dependence.pairs),
    )


def _moved_reference(reference: Reference, values: Mapping[Var, Affine]) -> Reference:
    if isinstance(reference, Var) or not values:
        return reference
    return reference._replace(indices=_moved_indices(reference.indices, tuple(values.items())))


@lru_cache(maxsize=256)
def _moved_indices(
    indices: tuple[Expr, ...], values: tuple[tuple[Var, Affine], ...]
) -> tuple[Expr, ...]:
    """A deep nest has many dependences between the same two references."""
    return tuple(map(substitution(dict(values)), indices))


def within(dependences: Iterable[Dependence], *axes: Var) -> list[Dependence]:
    remaining = list(dependences)
    for axis in axes:
        remaining = [part for d in remaining if (part := d.within(axis))]
    return remaining


def among(dependences: Iterable[Dependence], numbers: Iterable[int]) -> list[Dependence]:
    chosen = set(numbers)
    return [d for d in dependences if d.source in chosen and d.target in chosen]


def find(statements: Sequence[Statement]) -> tuple[Dependence, ...]:
    found = (
        d for source, target in product(statements, repeat=2) for d in _between(source, target)
    )
    return tuple(dict.fromkeys(found))


def _between(source: Statement, target: Statement) -> Iterator[Dependence]:
    renaming = {axis: Affine.of(later(axis)) for axis in target.axes}
    meetings: dict[tuple[Reference, Reference, System, bool], None] = {}
    rivals = target.accesses_by_variable
    for first, second in ((a, b) for a in source.accesses for b in rivals.get(a.variable, ())):
        if first.writes or second.writes:
            loose = source is target and first.merge is not None and first.merge == second.merge
            meeting = polyhedra.system(
                constraint
                for a, b in zip(first.subscripts, second.subscripts, strict=True)
                if a is not None and b is not None
                for constraint in polyhedra.equal(a, b.substituted(renaming))
            )
            meetings[first.reference, second.reference, meeting, loose] = None
    if source.number < target.number and any(
        isinstance(s, Raise) for s in walk.statements(source.body)
    ):
        meetings[CHECK, CHECK, _orders(source, target)[-1], False] = None
    if not meetings:
        return
    domains = source.domain + tuple(c.substituted(renaming) for c in target.domain)
    for (before, after, meeting, loose), order in product(meetings, _orders(source, target)):
        pairs = polyhedra.system(meeting + order + domains)
        if not polyhedra.is_empty(meeting + order) and not polyhedra.is_empty(pairs):
            yield Dependence(source.number, target.number, before, after, pairs, loose)


def _orders(source: Statement, target: Statement) -> list[System]:
    """The ways in which the source comes first: in an earlier iteration of a loop that they share,
    or earlier in the text."""
    orders: list[System] = []
    tied: System = ()
    for loop, other in zip(source.loops, target.loops, strict=False):
        if loop != other:
            break
        advance = Affine.of(later(loop)) - loop
        orders.append((*tied, advance - 1))
        tied += (advance, -advance)
    return [*orders, tied] if source.number < target.number else orders
