"""The sizes that a nest is priced at: trip counts, array extents and strides."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from hotloop.analysis import sizes
from hotloop.analysis.affine import parse
from hotloop.analysis.interior import interior
from hotloop.analysis.region import Nest
from hotloop.analysis.statements import Statement
from hotloop.ir.build import integer_value
from hotloop.ir.nodes import Array, Expr, Load, Var
from hotloop.machine.description import Machine
from hotloop.plan import placing
from hotloop.plan.tree import Run


class Problem:
    """`values` gives every symbol, and whatever is known of arrays' extents and strides."""

    def __init__(self, nest: Nest, values: Mapping[Var, float], machine: Machine) -> None:
        self.nest = nest
        self.values = values
        self.machine = machine
        self._roomy = {var for var, value in values.items() if value == sizes.ROOMY_EXTENT}
        self._placed: dict[Run, tuple[Statement, dict[Var, float]]] = {}
        self._layouts: dict[Array, tuple[list[float], list[float]]] = {}

    def statement(self, run: Run) -> Statement:
        """As it runs away from the borders."""
        return self._place(run)[0]

    def trips(self, runs: Iterable[Run]) -> dict[Var, float]:
        """Each axis's usual trip count."""
        longest: dict[Var, float] = {}
        for run in runs:
            for axis, count in self._place(run)[1].items():
                longest[axis] = max(longest.get(axis, 1), count)
        return longest

    def _place(self, run: Run) -> tuple[Statement, dict[Var, float]]:
        if run not in self._placed:
            statement = placing.placed(self.nest, run)
            middle, trips = sizes.midpoints(statement.axes, statement.domain, self.values)
            body = interior(statement.body, lambda gap: gap.uses(statement.axes), middle).body
            self._placed[run] = (
                statement if body is statement.body else replace(statement, body=body),
                trips,
            )
        return self._placed[run]

    def strides_bytes(self, array: Array) -> list[float]:
        return self._layout(array)[1]

    def size_bytes(self, array: Array) -> float:
        return max(
            (n * s for n, s in zip(*self._layout(array), strict=True)), default=array.element.bytes
        )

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
        total = 0
        for index, stride in zip(element.indices, element.array.strides, strict=True):
            form, known = parse(index), integer_value(stride)
            if form is not None and form.coefficient(axis):
                if known is None:
                    return False
                total += form.coefficient(axis) * known
        return abs(total) == element.array.element.bytes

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
