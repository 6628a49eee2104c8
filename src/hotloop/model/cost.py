"""Joins core time and data traffic into one prediction."""

from typing import NamedTuple

from hotloop.ir.nodes import Var
from hotloop.model import core, memory
from hotloop.model.problem import Problem
from hotloop.plan.tree import Plan

# The core and the caches work at the same time, but not perfectly: this much of each lesser
# time adds to the greatest.
UNHIDDEN_SHARE = 0.2


class Cost(NamedTuple):
    """On one core. `loaded_bytes` and `stored_bytes` go by cache, nearest first."""

    cycles: float
    bottleneck: str
    loaded_bytes: tuple[float, ...]
    stored_bytes: tuple[float, ...]
    memory_cycles: float


def price(problem: Problem, plan: Plan, bound: tuple[Var, ...] = ()) -> Cost:
    """A part of a plan is priced for one iteration of the loops `bound`."""
    caches = problem.machine.caches
    busy = core.core_cycles(problem, plan, bound)
    traffic = memory.traffic(problem, plan, bound)
    packing = {"packing": busy.pop(core.PACKING, 0)}
    computing = {max(busy, key=busy.__getitem__): sum(busy.values())}
    sources = [*(f"{cache.name} bandwidth" for cache in caches[1:]), "memory bandwidth"]
    for level, (cache, moved, source) in enumerate(
        zip(caches, traffic.moved, sources, strict=True)
    ):
        for stream, size in moved.items():
            lines = traffic.row_bytes.get(stream, 0) / cache.line_bytes
            slowdown = 1 + memory.RESTART_LINES / max(lines, 1) if lines and level else 1
            phase = packing if stream.is_packing else computing
            cycles = size * (slowdown + stream.writes) / cache.fill_bytes_per_cycle
            phase[source] = phase.get(source, 0) + cycles
    slowest = max(packing, computing, key=_overlapped)
    return Cost(
        _overlapped(packing) + _overlapped(computing),
        max(slowest, key=slowest.__getitem__),
        tuple(sum(moved.values()) for moved in traffic.moved),
        tuple(
            sum(size for stream, size in moved.items() if stream.writes) for moved in traffic.moved
        ),
        packing.get(sources[-1], 0) + computing.get(sources[-1], 0),
    )


def _overlapped(times: dict[str, float]) -> float:
    longest = max(times.values())
    return longest + UNHIDDEN_SHARE * (sum(times.values()) - longest)
