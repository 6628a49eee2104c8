"""The part that each axis of a group plays, read from the accesses that use it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from math import log2, prod

from hotloop.analysis.affine import Affine, parse, substitution
from hotloop.analysis.statements import Statement
from hotloop.ir import walk
from hotloop.ir.nodes import Array, Expr, Load, Op, Var
from hotloop.model.operations import SPECIAL_FUNCTION_OPERATIONS
from hotloop.model.problem import Problem
from hotloop.model.work import Work, work_of
from hotloop.plan import legality
from hotloop.schedule.groups import Group
from hotloop.schedule.steps import Length

WORTHWHILE_SHARE = 0.3  # of its loads that a row must share with the next, in a stencil
# In shorter rows, the partly filled vectors at each end cost more than the others save.
ALIGNED_ROW_BYTES, STREAMED_ROW_BYTES = 1024, 4096


class Roles:
    """`outer` axes are the group's parallel ones; `inner` are the others of its `main` statement,
    the one that runs most often. Stores to the `streamed` arrays should bypass the caches."""

    def __init__(
        self,
        group: Group,
        problem: Problem,
        lengths: Mapping[Var, Length],
        streamed: Collection[Array],
    ) -> None:
        self.streamed = streamed
        self.group = group
        self.problem = problem
        self.lengths = lengths
        self.steady = [problem.statement(run) for run in group.runs]
        self.main = max(
            reversed(self.steady),
            key=lambda s: (len(s.axes), prod(lengths[a].typical for a in s.axes)),
        )
        self.inner = [axis for axis in group.free(self.main) if axis not in group.parallel_axes]
        self.outer = sorted(group.parallel_axes, key=self.stride_weight, reverse=True)
        self.long_outer = [axis for axis in self.outer if lengths[axis].most > 1]
        self.within = group.inside(*group.parallel_axes)
        self.machine = problem.machine
        self.in_flight = int(self.machine.fma_units * self.machine.fma_latency_cycles)
        self.element_bytes = self.work.element_bytes
        self.accumulators = max(len(self.work.updates), 1)
        operations = self.work.operations
        self.weight = 1 + sum(
            SPECIAL_FUNCTION_OPERATIONS ** (op.kind == "special") for op in operations
        )

    @cached_property
    def work(self) -> Work:
        return work_of(
            tuple(stmt for s in self.steady if s.axes == self.main.axes for stmt in s.body)
        )

    @cached_property
    def elements(self) -> list[Load]:
        found = (a.reference for statement in self.steady for a in statement.accesses)
        return list(dict.fromkeys(element for element in found if isinstance(element, Load)))

    @cached_property
    def inputs(self) -> list[Load]:
        """What the main statement loads, other than what it can keep in a register."""
        loads = (op.element for op in self.work.operations if op.kind == "load")
        return [element for element in loads if element and element not in self.held]

    @cached_property
    def is_one_nest(self) -> bool:
        """Whether the inner loops are one perfect nest, with only plain statements around it."""
        nests = [nest for nest in self.within.nests() if self.within.free(nest.statements[0])]
        return len(nests) == 1 and all(
            self.within.free(s) == self.inner for s in nests[0].statements
        )

    @cached_property
    def held(self) -> list[Load]:
        """The outputs that can stay in a register while the inner loops run."""
        return self.holdable(self.within)

    def holdable(self, nest: Group) -> list[Load]:
        movers = [statement for statement in nest.statements if nest.free(statement)]
        written = [a.reference for s in movers or nest.statements for a in s.accesses if a.writes]
        if not movers:  # then it pays only for what one statement hands to another
            users = Counter(r for s in nest.statements for r in {a.reference for a in s.accesses})
            written = [reference for reference in written if users[reference] > 1]
        stores = {a.reference for s in self.group.statements for a in s.accesses if a.writes}
        axes = self.group.parallel_axes
        return [
            element
            for element in dict.fromkeys(written)
            if isinstance(element, Load)
            and not any(
                isinstance(e, Load)
                and e.array == element.array
                and (movers or not legality.is_other_field(e, element))
                for e in stores - {element}
            )
            and not legality.holding(element, nest.statements, nest.dependences, nest.bound, axes)
        ]

    def reduces_along(self, axis: Var) -> bool:
        nest = self.within.part(s for s in self.within.statements if axis in s.axes)
        return not legality.independence(axis, nest.statements, nest.dependences, self.held)

    def stride_weight(self, axis: Var) -> float:
        return sum(
            log2(1 + (self.problem.step_bytes(element, axis) or 0)) for element in self.elements
        )

    def output_step_bytes(self, axis: Var) -> float:
        stores = (a.reference for s in self.steady for a in s.accesses if a.writes)
        steps = (self.problem.step_bytes(e, axis) or 0 for e in stores if isinstance(e, Load))
        return max(steps, default=0)

    def is_contiguous(self, axis: Var) -> bool:
        return any(self.problem.is_contiguous(element, axis) for element in self.elements)

    @property
    def has_special_functions(self) -> bool:
        return any(operation.kind == "special" for operation in self.work.operations)

    def is_scattered(self, axis: Var) -> bool:
        """Whether vectors along `axis` would have to gather or scatter something."""
        return any(uses(e, axis) and not self.problem.is_contiguous(e, axis) for e in self.elements)

    def slides(self, row: Var, column: Var) -> bool:
        """Whether the inner loops move a window over an input that no two outputs in a tile read
        at once, as in pooling or a depthwise convolution."""
        windows = (e for e in self.inputs if all(uses(e, axis) for axis in self.inner))
        return len(self.inner) > 1 and any(uses(e, row) and uses(e, column) for e in windows)

    def reuse(self, axis: Var, column: Var) -> int:
        """How many loads unrolling `axis` would share or turn into vectors."""
        moving = {element for element in self.inputs if uses(element, column)}
        step = substitution({axis: Affine.of(axis) + 1})
        shared = len(moving & set(map(step, moving)))
        if not self.inner and shared < WORTHWHILE_SHARE * len(moving):
            shared = 0
        return shared + len(self.inputs_transposed(axis, column))

    def is_transposed(self, element: Load, row: Var, column: Var) -> bool:
        problem = self.problem
        return (
            uses(element, column)
            and problem.is_contiguous(element, row)
            and not problem.is_contiguous(element, column)
        )

    def inputs_transposed(self, row: Var, column: Var) -> list[Load]:
        return [element for element in self.inputs if self.is_transposed(element, row, column)]

    def layers(self, axis: Var, array: Array) -> int:
        """How many of the array's layers across `axis` one iteration touches."""
        indices = (i for e in self.elements if e.array == array for i in e.indices)
        return max(len({index for index in indices if uses(index, axis)}), 1)

    def leading_inputs(self, column: Var) -> list[Load]:
        """For each array that a stencil reads in several rows, the point that gets there first.
        The rows behind it are in cache already, which leads the hardware to fetch too little."""
        points = [element for element in self.inputs if self.problem.is_contiguous(element, column)]
        points.sort(key=lambda e: [(parse(index) or Affine()).constant for index in e.indices])
        others = [axis for axis in self.long_outer if axis != column]
        leading = {element.array: element for element in points}
        return [e for array, e in leading.items() if any(self.layers(a, array) > 1 for a in others)]

    def output_along(self, column: Var) -> Load | None:
        """The store whose alignment matters most, in a loop that is worth aligning."""
        if self.inner or self.lengths[column].most * self.element_bytes <= ALIGNED_ROW_BYTES:
            return None
        within, nest = self.within, self.problem.nest
        stores = [
            element
            for element in self.elements
            if any(
                a.writes and a.reference == element for s in within.statements for a in s.accesses
            )
            and element.type.bytes == self.element_bytes
            and self.problem.is_contiguous(element, column)
            and not legality.is_transient(element, nest, within.statements, within.bound)
        ]
        return min(stores, key=lambda element: element.array not in self.streamed, default=None)

    def streams_output(self, column: Var) -> bool:
        output = self.output_along(column)
        is_long = self.lengths[column].typical * self.element_bytes >= STREAMED_ROW_BYTES
        return is_long and output is not None and output.array in self.streamed

    def operands(self, along: Var, reused_by: Var | None) -> list[Expr]:
        """The largest parts of the main statement that move with `along` and the inner loops, and
        could be computed once for all iterations of `reused_by`."""
        source = next(s for s in self.group.statements if s.number == self.main.number)
        found = (
            part
            for root in legality.unconditional(source)
            for part in self._parts(root, source, reused_by)
        )
        return [
            part
            for part in dict.fromkeys(found)
            if uses(part, along)
            and any(uses(part, axis) for axis in self.inner)
            and part.type.kind != "bool"
        ]

    def _parts(self, expr: Expr, source: Statement, reused_by: Var | None) -> Iterator[Expr]:
        is_reused = (
            not uses(expr, reused_by) if reused_by else not all(uses(expr, a) for a in self.inner)
        )
        if is_reused and legality.is_stageable(expr, source, self.group.statements):
            yield expr
        elif isinstance(expr, Op):
            for operand in expr.args:
                yield from self._parts(operand, source, reused_by)


def uses(expr: Expr, axis: Var) -> bool:
    return axis in walk.subexpressions(expr)
