"""How many points a domain holds, where loops' bounds may depend on the loops around them."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from hotloop.analysis import polyhedra
from hotloop.analysis.polyhedra import System
from hotloop.ir.nodes import Var
from hotloop.model.formula import ceiling, floor, maximum, minimum, root


class Reach(NamedTuple):
    """An axis whose bounds move with others. Once those have run all their `trips`, it has covered
    `factor` times its own usual trip count."""

    trips: tuple[tuple[Var, float], ...]
    factor: float


def count(axes: Sequence[Var], domain: System, values: Mapping[Var, float]) -> float:
    """Exact for boxes, triangles and pyramids: the mean of a cubic over a range of integers is its
    mean at two points, one standard deviation to either side of the middle."""
    if not axes:
        return 1
    axis, inner = axes[0], axes[1:]
    low, high = bounds(axis, polyhedra.eliminate(domain, inner), values)
    trips, middle = maximum(high - low + 1, 0), (low + high) / 2
    if not any(c.coefficient(axis) and c.uses(inner) for c in domain):
        return trips * count(inner, domain, {**values, axis: middle})
    deviation = root(maximum(trips * trips - 1, 0) / 12)
    points = (middle - deviation, middle + deviation)
    return trips * sum(count(inner, domain, {**values, axis: point}) for point in points) / 2


def bounds(axis: Var, constraints: System, values: Mapping[Var, float]) -> tuple[float, float]:
    """The first and last value of the axis, given every other variable."""
    lows, highs = [], []
    for constraint in constraints:
        if coefficient := constraint.coefficient(axis):
            limit = -constraint.without(axis).value(values) / coefficient
            if coefficient > 0:
                lows.append(limit if coefficient == 1 else ceiling(limit))
            else:
                highs.append(limit if coefficient == -1 else floor(limit))
    return (reduce(maximum, lows), reduce(minimum, highs)) if lows and highs else (0, -1)


def whole_range(
    axis: Var, axes: Sequence[Var], domain: System, values: Mapping[Var, float]
) -> tuple[float, float]:
    return bounds(axis, polyhedra.eliminate(domain, [a for a in axes if a != axis]), values)


def reaches(
    axes: Sequence[Var], domain: System, values: Mapping[Var, float], trips: Mapping[Var, float]
) -> dict[Var, Reach]:
    found = {}
    for depth, axis in enumerate(axes):
        bounding = [c for c in domain if c.coefficient(axis)]
        outer = [other for other in axes[:depth] if any(c.coefficient(other) for c in bounding)]
        if outer:
            low, high = whole_range(axis, axes, domain, values)
            factor = maximum((high - low + 1) / maximum(trips[axis], 1), 1)
            found[axis] = Reach(tuple((other, trips[other]) for other in outer), factor)
    return found
