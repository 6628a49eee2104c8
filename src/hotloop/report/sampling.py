"""Picks the iterations that stand for a loop whose iterations do different amounts of work."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable
from math import gcd
from typing import NamedTuple

from hotloop.ir import walk
from hotloop.ir.nodes import Assign, Body, Expr, For, Forever, If, RunVariant, Stmt, Var
from hotloop.model.formula import floor, maximum

MOST_SAMPLES = 64  # for all the loops around a nest together
MOST_ENUMERATED = 24
MOST_TESTED = 1200
_GAUSS_DISTANCE = 0.6**0.5 / 2  # from the middle, as a share of the range


class Sample(NamedTuple):
    number: float  # of the iteration, from zero
    weight: float  # how many iterations it stands for


def influenced(body: Body, causes: Iterable[Var]) -> set[Var]:
    """The causes, and every variable that is computed from them."""
    found = set(causes)
    for stmt in walk.statements(body):
        if isinstance(stmt, Assign) and not found.isdisjoint(walk.variables(stmt.value)):
            found.add(stmt.target)
    return found


def gates(body: Body, moving: set[Var]) -> list[If]:
    """The tests of those variables that decide whether some loops run."""
    return [
        stmt
        for stmt in walk.statements(body)
        if isinstance(stmt, If) and _uses(stmt, moving) and any(map(has_loops, walk.bodies(stmt)))
    ]


def has_moving_bounds(body: Body, moving: set[Var]) -> bool:
    loops = (stmt for stmt in walk.statements(body) if isinstance(stmt, (For, RunVariant)))
    return any(_uses(loop, moving) for loop in loops)


def has_loops(body: Body) -> bool:
    return any(isinstance(stmt, (For, Forever, RunVariant)) for stmt in walk.statements(body))


def _uses(stmt: Stmt, variables: set[Var]) -> bool:
    read = stmt.key if isinstance(stmt, RunVariant) else walk.expressions(stmt)
    return not variables.isdisjoint(walk.variables(*read))


def feeding(body: Body, conditions: Collection[Expr]) -> list[Assign]:
    """The assignments that the conditions are computed from, in order."""
    needed, found = set(walk.variables(*conditions)), []
    for stmt in reversed(list(walk.statements(body))):
        if isinstance(stmt, Assign) and stmt.target in needed:
            needed.update(walk.variables(stmt.value))
            found.append(stmt)
    return found[::-1]


def middle(trips: float) -> Sample:
    return Sample(floor(trips / 2), trips)


def samples(trips: float, most: int, outcome: Callable[[int], Hashable] | None) -> list[Sample]:
    """At most so many, a usual one first. Iterations with another `outcome` run other loops."""
    count = int(trips)
    if count <= min(most, MOST_ENUMERATED):
        numbers = sorted(range(count), key=lambda number: abs(number - count // 2))
        found = [Sample(number, 1) for number in numbers]
    elif outcome and 1 < len(groups := _by_outcome(count, outcome)) <= most:
        tested = sum(map(len, groups))
        found = [
            Sample(group[int(place)], weight * count / tested)
            for group in groups
            for place, weight in samples(len(group), min(most // len(groups), 3), None)
        ]
    else:
        return _quadrature(trips, most)
    # They keep their places in the loop when a spreadsheet changes its length.
    stretch = trips / count
    return [Sample(floor(number * stretch), weight * stretch) for number, weight in found]


def _by_outcome(count: int, outcome: Callable[[int], Hashable]) -> list[list[int]]:
    """The numbers of iterations, in groups, the largest first."""
    tested: Collection[int] = range(count)
    if count > MOST_TESTED:
        stride = count // MOST_TESTED + 1
        while gcd(stride, 2 * 3 * 5 * 7) > 1:  # or it would keep time with a test such as `t % 10`
            stride += 1
        tested = sorted(n * stride % count for n in range(MOST_TESTED))
    groups: dict[Hashable, list[int]] = {}
    for number in tested:
        groups.setdefault(outcome(number), []).append(number)
    return sorted(groups.values(), key=len, reverse=True)


def _quadrature(trips: float, most: int) -> list[Sample]:
    """Three iterations near Gauss's points, weighted to be exact for a quadratic."""
    centre = middle(trips)
    if most < 3:
        return [centre]
    distance = maximum(floor(_GAUSS_DISTANCE * trips), 1)
    mean = (trips - 1) / 2 - centre.number
    skew = mean / distance
    spread = ((trips * trips - 1) / 12 + mean * mean) / (distance * distance)
    before, after = trips * (spread - skew) / 2, trips * (spread + skew) / 2
    return [
        Sample(centre.number, trips - before - after),
        Sample(centre.number - distance, before),
        Sample(centre.number + distance, after),
    ]
