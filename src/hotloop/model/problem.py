"""The sizes that a nest is priced at: trip counts, array extents and strides."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from math import prod
from typing import NamedTuple

from hotloop.analysis import sizes
from hotloop.analysis.affine import parse
from hotloop.analysis.interior import interior
from hotloop.analysis.region import Nest
from hotloop.analysis.statements import Statement, jumps
from hotloop.ir import walk
from hotloop.ir.nodes import Array, Expr, Load, Var
from hotloop.machine.description import Machine
from hotloop.model import iterations
from hotloop.model.formula import exceeds, floor, greatest, maximum
from hotloop.model.operations import Pass
from hotloop.model.streams import NUMPY_ALIGNMENT_BYTES, Stream, packing_phase, streams_of
from hotloop.plan import placing
from hotloop.plan.strides import known_step
from hotloop.plan.tree import Run, Stage

MADE_UP_ADDRESS_STEP = 2**52  # arrays that do not exist are given multiples of this

# For statements that run for only a part of an axis that they share with others, that part.
Coverage = Mapping[int, Mapping[Var, float]]


class Conditions(NamedTuple):
    """How a nest is run. Plans are chosen under the defaults."""

    threads: float = 1
    streaming_stores: float = 0  # 1 if arrays that are only written bypass the caches
    nontemporal_loads: float = 0  # 1 if data that will not be used again takes no room in them
    exact_lru: bool = False  # caches behave as a simulator's do, rather than fading like real ones
    has_exact_counts: bool = False  # the short trip counts are compiled in
    other_bytes: float = 0  # what the rest of the kernel touches before this nest runs again
    drifting: frozenset[Var] = frozenset()  # symbols and addresses that differ from run to run


class Priceable:
    """A statement, with what the model has worked out about it."""

    def __init__(self, problem: Problem, statement: Statement, streams: list[Stream]) -> None:
        self.statement = statement
        self.streams = streams
        self.one_pass = Pass(problem, statement.body, streams)
        self.unevenness: float = 1  # its iterations, over the product of its usual trip counts


def free_axes(statements: Mapping[int, Priceable], bound: tuple[Var, ...]) -> dict[int, list[Var]]:
    return {n: [a for a in s.statement.axes if a not in bound] for n, s in statements.items()}


class Problem:
    """`values` gives every symbol, and whatever is known of arrays' extents and strides."""

    def __init__(self, nest: Nest, values: Mapping[Var, float], machine: Machine) -> None:
        self.nest = nest
        self.values = values
        self.machine = machine
        self.conditions = Conditions()
        self.changing = {var for s in nest.statements for var in walk.variables_set(s.body)}
        self._changing_along: dict[Var, set[Var]] = {}
        for statement in nest.statements:
            changing = {*statement.axes, *walk.variables_set(statement.body)}
            for axis in statement.axes:
                self._changing_along.setdefault(axis, set()).update(changing)
        self._priceable: dict[Run, Priceable] = {}
        self._staged: dict[object, tuple[Priceable, Priceable]] = {}
        self._roomy = {var for var, value in values.items() if value == sizes.ROOMY_EXTENT}
        self._placed: dict[Run, tuple[Statement, dict[Var, float]]] = {}
        self._layouts: dict[Array, tuple[list[float], list[float]]] = {}

    def under(self, conditions: Conditions) -> Problem:
        """It shares what this one has worked out, none of which depends on the conditions."""
        other = copy(self)
        other.conditions = conditions
        return other

    def statement(self, run: Run) -> Statement:
        """As it runs away from the borders."""
        return self._place(run)[0]

    def trips(self, runs: Iterable[Run]) -> dict[Var, float]:
        """Each axis's usual trip count."""
        longest: dict[Var, float] = {}
        for run in runs:
            for axis, count in self._place(run)[1].items():
                longest[axis] = maximum(longest.get(axis, 1), count)
        return longest

    def coverage(
        self, runs: Iterable[Run], spans: Mapping[Var, float], bound: tuple[Var, ...]
    ) -> Coverage:
        found = {}
        for run in runs:
            own = self.trips([run]).items()
            shorter = {a: n / spans[a] for a, n in own if a not in bound and exceeds(spans[a], n)}
            if shorter:
                found[run.statement] = shorter
        return found

    def iterations(self, run: Run) -> float:
        statement = self.statement(run)
        return iterations.count(statement.axes, statement.domain, self.values)

    def priceable(self, run: Run) -> Priceable:
        if run not in self._priceable:
            statement, trips = self._place(run)
            reaches = iterations.reaches(statement.axes, statement.domain, self.values, trips)
            found = Priceable(self, statement, streams_of(self, statement, reaches))
            if reaches and min(trips.values()) > 0:
                found.unevenness = self.iterations(run) / prod(trips.values())
            self._priceable[run] = found
        return self._priceable[run]

    def staged(
        self, stage: Stage, consumer: Priceable, bound: tuple[Var, ...]
    ) -> tuple[Priceable, Priceable]:
        """The statement that fills a stage's buffer, and the consumer that reads it."""
        key = (consumer, stage.operand, stage.layout, bound)
        if key not in self._staged:
            element = placing.buffer_element(stage.operand, stage.layout)
            filler, user = (
                Priceable(self, statement, streams_of(self, statement, {}))
                for statement in placing.staged(stage, consumer.statement, bound, element)
            )
            user.unevenness = consumer.unevenness
            for stream in filler.streams:
                stream.statement, stream.phase = consumer.statement.number, packing_phase(stage)
            self._staged[key] = filler, user
        return self._staged[key]

    def _place(self, run: Run) -> tuple[Statement, dict[Var, float]]:
        if run not in self._placed:
            statement = placing.placed(self.nest, run)
            middle, trips = sizes.midpoints(statement.axes, statement.domain, self.values)
            for constraint in statement.domain:  # as in `2 * t < steps`
                moving = [term for term in constraint.terms if term[0] in trips]
                if len(moving) == 1 and abs(moving[0][1]) > 1:
                    trips[moving[0][0]] = floor(trips[moving[0][0]])
            body = interior(statement.body, lambda gap: gap.uses(statement.axes), middle).body
            self._placed[run] = (
                statement if body is statement.body else replace(statement, body=body),
                trips,
            )
        return self._placed[run]

    def strides_bytes(self, array: Array) -> list[float]:
        return self._layout(array)[1]

    def size_bytes(self, array: Array) -> float:
        spans = (n * stride for n, stride in zip(*self._layout(array), strict=True))
        return greatest(spans) or array.element.bytes

    def step_bytes(self, element: Load, axis: Var) -> float | None:
        """How far the address moves with each step along `axis`; None if that depends on data."""
        total = 0.0
        for index, stride in zip(element.indices, self.strides_bytes(element.array), strict=True):
            form = parse(index)
            if form is None:
                return None
            total += form.coefficient(axis) * stride
        return abs(total)

    def is_contiguous(self, element: Load, axis: Var) -> bool:
        """Whether the code generator can tell that neighbours along `axis` are adjacent."""
        return self.known_step(element, axis) in (1, -1)

    def known_step(self, element: Load, axis: Var) -> int | None:
        changing = self._changing_along.get(axis, self.changing)
        return known_step(element, axis, lambda index: jumps(index, changing))

    def straddling_share(self, element: Load, axis: Var, lanes: int, aligned: Load | None) -> float:
        """Of the vectors along a contiguous axis, those that lie across two cache lines."""
        vector_bytes, line_bytes = element.type.bytes * lanes, self.machine.caches[0].line_bytes
        if element == aligned:
            return 0
        if (span := element.array.span_bytes) and span[0] % vector_bytes == 0:
            return 0  # whoever lays a buffer out by hand aligns it
        start = self._first_byte(element, axis, vector_bytes)
        if aligned is not None and start is not None:
            skipped = self._first_byte(aligned, axis, aligned.type.bytes * lanes)
            start = (
                None
                if skipped is None
                else start - skipped * element.type.bytes // aligned.type.bytes
            )
        if start is None:
            return max(vector_bytes - NUMPY_ALIGNMENT_BYTES, 0) / line_bytes
        return bool(start % vector_bytes) * vector_bytes / line_bytes

    def _first_byte(self, element: Load, axis: Var, modulus: int) -> int | None:
        """Where every row starts, modulo so many bytes, if they all agree and that is known."""
        address = self.values.get(element.array.data)
        if address is None or address % MADE_UP_ADDRESS_STEP == 0:
            return None
        user = next((s for s in self.nest.statements if axis in s.axes), None)
        if user is None:
            return None
        first = iterations.whole_range(axis, user.axes, user.domain, self.values)[0]
        for index, stride in zip(element.indices, self.strides_bytes(element.array), strict=True):
            form = parse(index, {*self.values, axis})
            if stride % modulus and form is None:
                return None
            address += form.value({**self.values, axis: first}) * stride if form else 0
        return int(address) % modulus

    def _known(self, expr: Expr) -> float | None:
        form = parse(expr, self.values)
        return None if form is None or form.uses(self._roomy) else abs(form.value(self.values))

    def _layout(self, array: Array) -> tuple[list[float], list[float]]:
        """Where strides are unknown, the array is taken to be just large enough, and dense."""
        if array not in self._layouts:
            extents = [
                self._known(n) or self._reach(array, axis) for axis, n in enumerate(array.shape)
            ]
            known = [self._known(stride) for stride in array.strides]
            item_bytes = array.element.bytes
            order = list(range(len(extents)))
            if known[:1] != [item_bytes] or known[-1] == item_bytes:
                order.reverse()
            order.sort(key=lambda axis: known[axis] != item_bytes)
            dense: float = item_bytes if item_bytes in known else 2 * item_bytes
            strides = [0.0] * len(extents)
            for axis in order:
                stride = known[axis]
                strides[axis] = dense if stride is None else stride
                dense = max(dense, strides[axis] * extents[axis])
            self._layouts[array] = (extents, strides)
        return self._layouts[array]

    def _reach(self, array: Array, axis: int) -> float:
        reach = 1.0
        for source in self.nest.statements:
            statement, trips = self._place(placing.run_of(source))
            for access in (a for a in statement.accesses if a.variable == array):
                subscript = access.subscripts[axis]
                terms = subscript.terms if subscript else [(a, 1) for a in statement.axes[-1:]]
                reach = max(reach, 1 + sum(abs(c) * (trips[v] - 1) for v, c in terms if v in trips))
        return reach
