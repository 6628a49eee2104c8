"""Time to exchange halos when a kernel's grid is split over the nodes of a cluster."""

from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

from hotloop.model.formula import exceeds
from hotloop.model.stencils import Stencil


class Exchange(NamedTuple):
    """What a node with neighbours on every side sends in one call of the kernel."""

    nodes: tuple[float, ...]
    local_grid: tuple[float, ...]
    messages: float
    bytes: float
    seconds: float
    bytes_by_array: dict[str, float]


def exchange(
    stencils: Sequence[Stencil],
    nodes: Sequence[float],
    bytes_per_second: float,
    latency_seconds: float,
    rename: Callable[[str], str],
) -> Exchange:
    """An array's halo is sent, one message to a face, before the first statement that reads it and
    again after each that writes it. Corners travel with the faces of later axes."""
    grid = [min(lengths) for lengths in zip(*(s.lengths for s in stencils), strict=True)]
    local = [length / count for length, count in zip(grid, nodes, strict=True)]
    messages = 0.0
    sent: dict[str, float] = {}
    fresh: dict[object, dict[int, tuple[float, float]]] = {}
    for stencil in stencils:
        for touch in (touch for touch in stencil.touches if touch.stream.reads):
            halo, sides = stencil.halo(touch), list(local)
            have = fresh.setdefault((touch.array.data, touch.stream.anchors), {})
            point_bytes = touch.array.element.bytes * stencil.components(touch)
            for axis, widths in halo.items():
                had = have.get(axis, (0, 0))
                missing = [max(width - old, 0) for width, old in zip(widths, had, strict=True)]
                have[axis] = had[0] + missing[0], had[1] + missing[1]
                if any(missing):
                    times = exceeds(nodes[axis], 1) * stencil.sweeps
                    face_bytes = point_bytes * prod(sides[n] for n in halo if n != axis)
                    messages += times * sum(width > 0 for width in missing)
                    name = rename(touch.array.name)
                    sent[name] = sent.get(name, 0) + times * sum(missing) * face_bytes
                if touch.has_corners:
                    sides[axis] += sum(widths)
        for touch in (touch for touch in stencil.touches if touch.stream.writes):
            fresh.pop((touch.array.data, touch.stream.anchors), None)
    total_bytes = sum(sent.values())
    seconds = messages * latency_seconds + total_bytes / bytes_per_second
    return Exchange(tuple(nodes), tuple(local), messages, total_bytes, seconds, sent)


def split(count: int, grid: Sequence[float]) -> tuple[int, ...]:
    """Nodes along each axis, so that each node's part is as near a cube as it can be."""
    factors, divisor = [], 2
    while divisor * divisor <= count:
        if count % divisor:
            divisor += 1
        else:
            factors.append(divisor)
            count //= divisor
    nodes = [1] * len(grid)
    for factor in reversed([*factors, count]):
        nodes[max(range(len(grid)), key=lambda axis: grid[axis] / nodes[axis])] *= factor
    return tuple(nodes)
