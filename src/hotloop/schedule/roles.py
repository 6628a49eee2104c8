"""The part that each axis of a group plays, read from the accesses that use it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from math import log2, prod

from hotloop.analysis import dependences
from hotloop.analysis.affine import Affine, parse, substitution
from hotloop.analysis.statements import Statement
from hotloop.ir import walk
from hotloop.ir.nodes import Array, Expr, If, Load, Op, Store, Var
from hotloop.model.operations import SPECIAL_FUNCTION_OPERATIONS
from hotloop.model.problem import Problem
from hotloop.model.work import Work, work_of
from hotloop.plan import legality
from hotloop.schedule.groups import Group
from hotloop.schedule.steps import Length

WORTHWHILE_SHARE = 0.3  # of its loads that a row must share with the next, in a stencil
FOLLOWED_FIELDS = 6  # arrays, or components of one, that the hardware prefetches well
RECENT_ROWS = 4  # the stores of any more have left the core before they are loaded again
FAR_BEYOND_CACHES = 1.25  # times the last one, at the least sizes of a class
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
        # Sums that are wider than their terms would each take several registers.
        totals = (update.target.type.bytes for update in self.work.updates if self.inner)
        self.lane_bytes = max((self.element_bytes, *totals))
        # One tile serves all the inner loops, and must suit the most demanding.
        deepest = {s.axes for s in self.steady if len(s.axes) == len(self.main.axes)}
        works = [self.work, *map(self._work_within, deepest - {self.main.axes})]
        self.accumulators = max(1, *(len(work.updates) for work in works))
        self.weight = 1 + max(
            sum(SPECIAL_FUNCTION_OPERATIONS ** (op.kind == "special") for op in work.operations)
            for work in works
        )

    @cached_property
    def work(self) -> Work:
        return self._work_within(self.main.axes)

    def _work_within(self, axes: tuple[Var, ...]) -> Work:
        return work_of(tuple(stmt for s in self.steady if s.axes == axes for stmt in s.body))

    @cached_property
    def elements(self) -> list[Load]:
        found = (a.reference for statement in self.steady for a in statement.accesses)
        return list(dict.fromkeys(element for element in found if isinstance(element, Load)))

    @cached_property
    def fields(self) -> list[list[Load]]:
        """The elements, by array and by component, as in `u[0, i]` and `u[1, i]`."""
        found: dict[object, list[Load]] = defaultdict(list)
        for element in self.elements:
            components = (i for i in element.indices if not any(uses(i, a) for a in self.outer))
            found[element.array, *components].append(element)
        return list(found.values())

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

    @property
    def is_better_within(self) -> bool:
        """Whether vectors may suit the loops inside the first, which no tile of the whole tries:
        rows that data picks, or rows whose sums go into another sum."""
        picks_rows = any(None in access.subscripts for access in self.main.accesses)
        return picks_rows or (not self.is_one_nest and self.is_contiguous(self.inner[-1]))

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
            and not (axes and any(legality.is_rival(other, element) for other in stores))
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

    @property
    def stores_conditionally(self) -> bool:
        branches = (stmt for stmt in walk.statements(self.main.body) if isinstance(stmt, If))
        stores = (stmt for stmt in walk.statements(branches) if isinstance(stmt, Store))
        return any(store.target not in self.held for store in stores)

    def is_scattered(self, axis: Var) -> bool:
        """Whether vectors along `axis` would have to gather or scatter something."""
        return any(uses(e, axis) and not self.problem.is_contiguous(e, axis) for e in self.elements)

    def reloads(self, axis: Var) -> bool:
        """Whether the loop around hands elements along `axis` on, soon after they are stored."""
        nest, numbers = self.problem.nest, {s.number for s in self.group.statements}
        outer = [loop for loop in self.main.loops if loop in self.group.bound]
        points = prod(self.lengths[a].typical for a in self.outer if a != axis)
        if not outer or points > RECENT_ROWS:
            return False
        inside = (s.number for s in nest.statements if outer[-1] in s.loops)
        own = {element.array for element in self.elements if uses(element, axis)}
        found = dependences.among(nest.dependences, inside)
        mine = (d for d in found if d.variable in own and numbers & {d.source, d.target})
        return any(d.distance(outer[-1])[0] == 1 for d in dependences.within(mine, *outer[:-1]))

    def slides(self, row: Var, column: Var) -> bool:
        """Whether the inner loops move a window over an input that no two outputs in a tile read
        at once, as in pooling or a depthwise convolution."""
        windows = (e for e in self.inputs if all(uses(e, axis) for axis in self.inner))
        return len(self.inner) > 1 and any(uses(e, row) and uses(e, column) for e in windows)

    def reuse(self, axis: Var, column: Var) -> int:
        """How many loads unrolling `axis` would share or turn into vectors."""
        moving = {element for element in self.inputs if uses(element, column)}
        step = substitution({axis: Affine.of(axis) + 1})
        stay = substitution({axis: Affine.of(axis)})  # which spells subscripts as `step` does
        shared = len(set(map(stay, moving)) & set(map(step, moving)))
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

    def leading_inputs(self, column: Var) -> list[Load]:
        """For each field that a stencil reads in several rows, the point that gets there first.
        The rows behind it are in cache already, which leads the hardware to fetch too little.
        Every field counts where there are more than it can follow, or where a long body keeps the
        core from running ahead."""
        streamed = self.streamed_outputs(column)
        along = (each for each in self.fields if self.problem.is_contiguous(each[0], column))
        fields = [points for points in along if points[0] not in streamed]
        others = [axis for axis in self.long_outer if axis != column]
        needs_all = len(fields) > FOLLOWED_FIELDS or self.has_special_functions
        return [
            max(points, key=self._offset_bytes)
            for points in fields
            if needs_all or any(layers(points, axis) > 1 for axis in others)
        ]

    def _offset_bytes(self, element: Load) -> float:
        offsets = ((parse(index) or Affine()).constant for index in element.indices)
        strides = self.problem.strides_bytes(element.array)
        return sum(offset * stride for offset, stride in zip(offsets, strides, strict=True))

    def output_along(self, column: Var, joins_rows: bool = False) -> Load | None:
        """The store whose alignment matters most, in a loop that is worth aligning."""
        least_bytes = 2 * self.machine.vector_bytes if joins_rows else ALIGNED_ROW_BYTES
        is_long = self.lengths[column].most * self.element_bytes > least_bytes
        return next(iter(self.streamed_outputs(column) or self._outputs(column) * is_long), None)

    def streamed_outputs(self, column: Var) -> list[Load]:
        """Where the group outgrows every cache by itself, that is all that it only writes."""
        if self.lengths[column].typical * self.element_bytes < STREAMED_ROW_BYTES:
            return []
        outputs = self._outputs(column)
        if self.touched_bytes < FAR_BEYOND_CACHES * self.machine.caches[-1].size_bytes:
            return [element for element in outputs if element.array in self.streamed]
        read = {a.reference for s in self.steady for a in s.accesses if not a.writes}
        return [e for e in outputs if [e] in self.fields and e not in read]

    @cached_property
    def touched_bytes(self) -> float:
        return sum(
            first.type.bytes * prod(self.lengths[a].least for a in self.outer if uses(first, a))
            for first, *_ in self.fields
        )

    def _outputs(self, column: Var) -> list[Load]:
        within, nest = self.within, self.problem.nest
        stores = {a.reference for s in within.statements for a in s.accesses if a.writes}
        return [
            element
            for element in self.elements
            if element in stores
            and not self.inner
            and element.type.bytes == self.element_bytes
            and self.problem.is_contiguous(element, column)
            and not legality.is_transient(element, nest, within.statements, within.bound)
        ]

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


def layers(points: list[Load], axis: Var) -> int:
    """How many layers across `axis` these elements of one field lie in."""
    return max(len({index for point in points for index in point.indices if uses(index, axis)}), 1)


def uses(expr: Expr, axis: Var) -> bool:
    return axis in walk.subexpressions(expr)
