"""What can be computed for a serial loop's later iterations before the earlier ones have run."""

from collections.abc import Collection
from dataclasses import dataclass

from hotloop.analysis.affine import parse
from hotloop.ir import build, walk
from hotloop.ir.nodes import Body, Expr, For, If, Load, Raise, Stmt, Var
from hotloop.lower.spread import Spreader
from hotloop.machine.description import Machine
from hotloop.plan.tree import MAX_INTERLEAVED_STEP


@dataclass(frozen=True)
class SerialLoop:
    """Of the `changing` variables, the `carried` ones matter beyond the iteration that sets them.
    New names start with `name`."""

    source: For
    name: str
    changing: Collection[Var]
    carried: Collection[Var]
    analysed: Collection[Var]
    machine: Machine

    def is_shorter_than(self, iterations: int) -> bool:
        trips = parse(build.sub(self.source.stop, self.source.start))
        return trips is not None and not trips.terms and trips.constant < iterations

    def has_fixed_course(self, load: Load) -> bool:
        """Whether its address in each iteration is known at the start, and needs no check."""
        forms = map(parse, load.indices)
        return load.array.data not in self.changing and all(
            form is not None and not form.uses(self.changing) for form in forms
        )

    def with_own_names(self, body: Body) -> Body:
        """For vector code that is made apart from the rest, and shares no variable that it sets."""
        names = {v: Var(f"{self.name} {v.name}", v.type) for v in walk.variables_set(body)}
        return walk.renamed(body, names, {})

    def loads_vectors(self, values: Collection[Expr], spreader: Spreader) -> bool:
        """Whether these need no gather."""
        loads = (part for part in walk.subexpressions(*values) if isinstance(part, Load))
        moving = (load for load in loads if self.source.var in walk.variables(load))
        steps = (spreader.step_elements(load, self.source.var) for load in moving)
        return all(step and -1 <= step <= MAX_INTERLEAVED_STEP for step in steps)

    def lanes(self, values: Collection[Expr]) -> int:
        parts = walk.subexpressions(*values)
        sizes = [part.type.bytes for part in parts if isinstance(part, Load) or part.type.is_float]
        return self.machine.vector_bytes // max(sizes, default=8)


def may_guard_loads(stmt: Stmt) -> bool:
    """Whether it has a check on integers, which later unchecked loads may rely on."""
    if isinstance(stmt, If) and any(v.type.is_float for v in walk.variables(stmt.condition)):
        return False
    return isinstance(stmt, Raise) or any(
        may_guard_loads(inner) for body in walk.bodies(stmt) for inner in body
    )
