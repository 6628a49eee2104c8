"""Floating-point operations, as the source has them."""

from collections.abc import Iterable
from typing import NamedTuple

from hotloop.model.operations import SPECIAL_FUNCTION_OPERATIONS
from hotloop.model.problem import Problem
from hotloop.plan.tree import Run


class Counts(NamedTuple):
    """`weighted` counts a divide or a special function as the multiplies that take as long."""

    adds: float = 0
    multiplies: float = 0
    divides: float = 0
    specials: float = 0
    weighted: float = 0

    @property
    def total(self) -> float:
        return self.adds + self.multiplies + self.divides + self.specials


def of_one_iteration(problem: Problem, run: Run) -> Counts:
    operations = [op for op in problem.priceable(run).one_pass.work.operations if op.type.is_float]
    kinds = ["divide" if op.name == "div" else op.kind for op in operations]
    roots = sum(op.name == "sqrt" for op in operations)
    adds, multiplies = (kinds.count(kind) + kinds.count("fma") for kind in ("add", "multiply"))
    divides, specials = kinds.count("divide"), kinds.count("special")
    divide_cycles = problem.machine.vector_bytes / problem.machine.divide_bytes_per_cycle
    slow = divides * divide_cycles * problem.machine.fma_units
    weighted = adds + multiplies + slow + specials * SPECIAL_FUNCTION_OPERATIONS
    return Counts(adds, multiplies, divides - roots, specials + roots, weighted)


def of_runs(problem: Problem, runs: Iterable[Run]) -> Counts:
    each = [
        [n * problem.iterations(run) if n else 0 for n in of_one_iteration(problem, run)]
        for run in runs
    ]
    return Counts(*map(sum, zip(*each, strict=True)))
