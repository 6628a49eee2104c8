"""Proposes plans that put a register tile on a group's parallel axes.

One template serves matrix products, stencils, sums and plain elementwise loops, since any of its
parts may be missing:

    threads > batch loops > inner block > packing > other loops > rows > columns > inner loops

Vectors lie along the columns, or along an inner axis that is a reduction.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil, isqrt, prod

from hotloop.analysis.affine import Affine
from hotloop.ir import walk
from hotloop.ir.nodes import Expr, Load, Var
from hotloop.plan import tree
from hotloop.plan.carrying import carried
from hotloop.plan.tree import COPY, Block, Hold, Loop, Plan, Run, Split, Stage, Step, Tile
from hotloop.schedule import steps
from hotloop.schedule.roles import Roles, uses
from hotloop.schedule.steps import Length

MAX_ROWS = 8  # each needs an address register
MAX_TRANSPOSED_ROWS = 8
STREAMED_ROWS = 16  # of an operand that is read in place, few enough for the prefetcher to follow
ROWS_PER_PACKING = 12  # register tiles that a task needs to repay packing the columns


@dataclass(frozen=True)
class Proposal:
    """A plan for one core, and the ways to cut it up for several. Blocks in `splits` are still to
    be made, by threads or by loops; `held_outside` surround those."""

    plan: Plan
    splits: tuple[Split, ...]
    held_outside: tuple[Load, ...] = ()


@dataclass(frozen=True)
class _Shape:
    row: Var | None
    column: Var | None
    vector: Var | None
    steps: dict[Var, tuple[Step, ...]]

    def width(self, axis: Var) -> int:
        return self.steps[axis][0].width if axis in self.steps else 1


@dataclass(frozen=True)
class _Blocking:
    depth: int | None = None  # inner iterations per block
    columns: int | None = None
    rows: int | None = None
    column_operands: tuple[Expr, ...] = ()
    row_operands: tuple[Expr, ...] = ()
    columns_outside: bool = False


def proposals(roles: Roles) -> Iterator[Proposal]:
    tiler = _Tiler(roles)
    for shape in tiler.shapes():
        for blocking in tiler.blockings(shape):
            yield tiler.assemble(shape, blocking)


class _Tiler:
    def __init__(self, roles: Roles) -> None:
        self.roles = roles
        self.lengths = roles.lengths
        self.problem = roles.problem
        self.machine = roles.problem.machine
        self.element_bytes = roles.work.element_bytes
        self.axes = [axis for axis in roles.outer if self.lengths[axis].most > 1]
        self.accumulators = max(len(roles.work.updates), 1)

    def shapes(self) -> Iterator[_Shape]:
        roles = self.roles
        columns = [axis for axis in reversed(self.axes) if roles.is_contiguous(axis)][:2]
        longest = sorted(self.axes, key=lambda axis: self.lengths[axis].typical)[-1:]
        lanes = self.machine.vector_bytes // self.element_bytes
        if not columns or (self.lengths[columns[0]].most < lanes and self.lengths[longest[0]].most > 128):
            columns = list(dict.fromkeys(columns + self.axes[-1:] + longest))
        for column in columns:
            for row in self.rows(column):
                yield from self.across(row, column, steps.lanes_for(self.machine, self.element_bytes, self.lengths[column]))
        for axis in roles.inner if roles.is_one_nest else ():
            is_last_resort = axis == roles.inner[-1] and not any(map(roles.is_contiguous, roles.inner))
            is_long = self.lengths[axis].most > 4 or not self.axes
            if is_long and (roles.is_contiguous(axis) or is_last_resort) and roles.reduces_along(axis):
                yield from self.along(axis)
        if self.axes and not all(self.problem.is_contiguous(e, columns[0]) or not uses(e, columns[0]) for e in roles.elements):
            yield from self.across(self.rows(self.axes[-1])[0], self.axes[-1], 1)

    def rows(self, column: Var) -> list[Var | None]:
        """The axis whose unrolling shares the most loads; or none, where it may not pay."""
        others = [axis for axis in reversed(self.axes) if axis != column]
        best = max(others, key=lambda a: (self.roles.reuse(a, column), min(self.lengths[a].most, 5)), default=None)
        if best is None or not (self.roles.inner or self.roles.reuse(best, column)):
            return [None]
        return [best] if self.roles.inner and self.roles.reuse(best, column) else [best, None]

    def across(self, row: Var | None, column: Var, lanes: int) -> Iterator[_Shape]:
        """Vectors along the columns."""
        roles, length = self.roles, self.lengths[column]
        vectors = ceil(length.most / lanes)
        in_flight = int(self.machine.fma_units * self.machine.fma_latency_cycles)
        weight = sum(25 if op.kind == "special" else 1 for op in roles.work.operations)
        if not roles.inner:
            transposes = row and any(roles.is_transposed(e, row, column) for e in roles.inputs)
            choices = [(min(lanes, MAX_TRANSPOSED_ROWS), 1)] if transposes else [(2, 2 if weight < 20 else 1)]
            choices = choices if row else [(1, 4 if weight < 8 else 2 if weight < 20 else 1)]
        elif row is None or weight > 24:
            choices = [(1, max(min(in_flight // self.accumulators, 64 // weight), 1))]
        else:
            widest = 4 if self.machine.vector_registers >= 32 else 2
            widths = range(widest, 0, -1) if length.exact else (widest, widest // 2, widest // 4)
            fitting = [(self.rows_that_fit(row, column, w), w) for w in dict.fromkeys(min(w, vectors) for w in widths if w)]
            choices = [choice for choice in fitting if choice[0] > 2][: 3 if length.exact else 1] or [(2, 1)]
        for rows, copies in choices:
            copies = min(copies, steps.power_of_two_above(vectors))
            tiles = {column: steps.vectorised(self.machine, copies, lanes, length, bool(roles.inner))}
            if row:
                tiles[row] = steps.unrolled(rows, self.lengths[row]) if roles.inner else (Step(rows), Step(1))
            yield _Shape(row, column, column if lanes > 1 else None, tiles)

    def rows_that_fit(self, row: Var, column: Var, copies: int) -> int:
        """Accumulators take the registers that operands and temporaries leave."""
        roles = self.roles
        shared = sum(uses(e, column) and not uses(e, row) for e in roles.inputs)
        arithmetic = sum(op.element is None and {row, column} <= op.uses for op in roles.work.operations)
        spare = shared * copies + max(len(roles.inputs) - shared, 1) + min(max(arithmetic - 1, 0), 4)
        return min((self.machine.vector_registers - spare) // (copies * self.accumulators), MAX_ROWS)

    def along(self, axis: Var) -> Iterator[_Shape]:
        """Vectors along a reduction, and a tile of partial sums."""
        roles, machine, length = self.roles, self.machine, self.lengths[axis]
        column = min(self.axes[-2:], key=lambda a: self.lengths[a].typical, default=None)
        row = self.rows(column)[0] if column else None
        weight = sum(25 if op.kind == "special" else 1 for op in roles.work.operations)
        tiles: dict[Var, tuple[Step, ...]] = {}
        copies = max(min(8 // self.accumulators, 32 // weight), 1)
        if column and weight <= 24 and (row or roles.reuse(column, axis) or length.most <= 512):
            budget = max(machine.vector_registers * 3 // 4 // self.accumulators, 1)
            columns = min(4, budget, self.lengths[column].most) if row else min(budget, 8 if length.most > 16 else 4)
            tiles[column] = steps.unrolled(columns, self.lengths[column])
            if row:
                tiles[row] = steps.unrolled(max(min(budget // columns, 6), 1), self.lengths[row])
            copies = 1
        lanes = steps.lanes_for(machine, self.element_bytes, length)
        copies = min(1 << (copies.bit_length() - 1), max(length.most // (4 * lanes), 1))
        tiles[axis] = steps.vectorised(machine, copies, lanes, length._replace(least=0), False)
        if machine.has_masks and copies == 1:
            tiles[axis] = (Step(1, lanes), *tiles[axis])
        yield _Shape(row if row in tiles else None, column if column in tiles else None, axis, tiles)

    def blockings(self, shape: _Shape) -> Iterator[_Blocking]:
        roles, row, column = self.roles, shape.row, shape.column
        first, second = (cache.size_bytes for cache in self.machine.caches[:2])
        touched_bytes = sum(map(self.problem.size_bytes, {element.array for element in roles.inputs}))
        yield _Blocking()
        if column is None:
            return
        if not roles.inner:
            if row and touched_bytes > first:
                lines = second // 4 // (self.element_bytes * len(roles.elements))
                yield _Blocking(columns=256 // self.element_bytes * 2, rows=4096 // self.element_bytes)
                yield _Blocking(columns=steps.power_of_two_above(lines) // 2)
            return
        if not roles.is_one_nest:
            return
        # One block of the column operand fills half of L2. Outputs are read and written once for
        # each block of depth, and the row operand only read, so that block is twice as deep as wide.
        depth = min(isqrt(second // self.element_bytes) // 8 * 8, prod(self.lengths[a].most for a in roles.inner))
        if shape.vector in roles.inner and row is None:
            depth = first // 2 // self.element_bytes
        column_operands = tuple(roles.operands(column, row)) if row else ()
        item_bytes = sum(operand.type.bytes for operand in column_operands) or self.element_bytes
        columns = max(second // 2 // (max(depth, 32) * item_bytes), 1)
        if touched_bytes > first:
            yield _Blocking(depth, columns)
            if shape.vector == column and self.lengths[column].most > 128:
                outputs = shape.width(row) * ceil(self.lengths[row].most / shape.width(row)) if row else 1
                wide = second // 4 // (outputs * self.element_bytes)
                if wide >= 4 * shape.width(column):
                    yield _Blocking(STREAMED_ROWS, steps.power_of_two_above(wide), columns_outside=True)
        if row is None or shape.vector is None:
            return
        row_operands = tuple(o for o in roles.operands(row, column) if not self.is_plain(o, roles.inner))
        if touched_bytes <= first:
            column_operands = tuple(o for o in column_operands if not self.is_plain(o, [shape.vector]))
        rows = 4 * second // (max(depth, 256) * self.element_bytes)
        packed = _Blocking(depth, columns, None, column_operands)
        if column_operands:
            yield packed
        if row_operands:
            yield replace(packed, rows=rows, row_operands=row_operands)

    def is_plain(self, operand: Expr, axes: list[Var]) -> bool:
        """Whether reading the operand in place is already a walk through adjacent elements."""
        return isinstance(operand, Load) and any(self.problem.is_contiguous(operand, axis) for axis in axes)

    def assemble(self, shape: _Shape, blocking: _Blocking) -> Proposal:
        roles, row, column = self.roles, shape.row, shape.column
        inner = self.inner_order(shape)
        plan = self.inner_loops(shape, inner)
        for element in roles.held if roles.outer else ():
            plan = Hold(element, plan)
        for axis in (row, column) if blocking.columns_outside else (column, row):
            plan = Tile(axis, shape.steps[axis], plan) if axis else plan
        others = [axis for axis in roles.outer if axis not in (row, column)]
        # Loops that leave the column operand where it is go inside its block, to reuse it.
        moving = [e for e in roles.inputs if column and uses(e, column) and not (row and uses(e, row))]
        reusing = [a for a in others if moving and not any(uses(e, a) for e in moving)] if blocking.depth else []
        deepest = max(inner, key=lambda axis: self.lengths[axis].typical, default=None)
        waiting = carried(deepest, roles.group.statements, roles.group.bound) if deepest and blocking.depth else []
        needs_scratch = any(each.home is None for each in waiting)
        if blocking.row_operands or needs_scratch:
            reusing = []
        if not roles.inner and blocking.columns and not blocking.rows:
            reusing = others
        plan = tree.loops(reusing, plan)
        for operand in blocking.column_operands:
            assert column is not None
            plan = self.stage(operand, column, inner, shape, plan)
        largest = {column: blocking.columns, row: blocking.rows}
        if column and blocking.row_operands:
            plan = Block(column, largest.pop(column) or 1, shape.width(column), plan)
        for operand in blocking.row_operands:
            assert row is not None
            plan = self.stage(operand, row, inner, shape, plan)
        if deepest and blocking.depth:
            share = prod(self.lengths[axis].typical for axis in inner if axis != deepest)
            size = max(int(blocking.depth / share), shape.width(deepest))
            if size < self.lengths[deepest].most:
                plan = Block(deepest, size, shape.width(deepest), plan)
                if needs_scratch:
                    side = isqrt(2 * self.machine.caches[1].size_bytes // self.element_bytes)
                    largest = {axis: largest.get(axis) or side for axis in (row, column)}
        batch = [axis for axis in others if axis not in reusing]
        splits = [Split(axis) for axis in (*batch, *reusing) if axis in self.axes]
        for axis in filter(None, (row, column)):
            width = shape.width(axis)
            repays = blocking.column_operands if axis == row else blocking.row_operands
            smallest = width * ROWS_PER_PACKING if repays else width
            splits.append(Split(axis, width, smallest, largest.get(axis)))
        if not roles.outer:
            splits = [Split(inner[0], shape.width(inner[0]), shape.width(inner[0]))]
        return Proposal(tree.loops(batch, plan), tuple(splits), () if roles.outer else tuple(roles.held))

    def inner_order(self, shape: _Shape) -> list[Var]:
        """Source order, unless sums may be regrouped: then loops whose bounds differ across the
        tile go outermost, so that the innermost needs no mask."""
        roles, tiled = self.roles, set(shape.steps)
        if not roles.is_one_nest or len(roles.inner) < 2 or not all(map(roles.reduces_along, roles.inner)):
            return sorted(roles.inner, key=lambda axis: axis == shape.vector)
        ragged = {v for c in roles.main.domain if c.uses(tiled - set(roles.inner)) for v in c.variables}
        return sorted(roles.inner, key=lambda axis: (axis == shape.vector, axis not in ragged))

    def inner_loops(self, shape: _Shape, inner: list[Var]) -> Plan:
        within = self.roles.within
        if not self.roles.is_one_nest:
            return within.as_written()
        children: list[Plan] = []
        for nest in within.nests():
            plan = tree.sequence(list(nest.runs))
            for axis in reversed(inner) if within.free(nest.statements[0]) else ():
                plan = Tile(axis, shape.steps[axis], plan) if axis in shape.steps else Loop(axis, plan)
            children.append(plan)
        return tree.sequence(children)

    def stage(self, operand: Expr, tiled: Var, inner: list[Var], shape: _Shape, child: Plan) -> Plan:
        """Panels where the tile reads across `tiled`; rows where it reads along the inner loop."""
        depths = [axis for axis in inner if uses(operand, axis)]
        loads = [part for part in walk.subexpressions(operand) if isinstance(part, Load)]
        source = next((a for a in (tiled, *reversed(depths)) if self.problem.is_contiguous(loads[0], a)), None)
        in_panels = shape.vector == tiled or (shape.vector not in inner and source == tiled)
        layout = (*depths, tiled) if in_panels else (tiled, *depths)
        last, item_bytes = layout[-1], max(load.type.bytes for load in loads)
        any_length = Length(0, 0, self.lengths[last].most)
        fill: Plan = Run(COPY, layout, tuple(map(Affine.of, layout)))
        lanes = steps.lanes_for(self.machine, max(item_bytes, operand.type.bytes), any_length)
        if in_panels and shape.vector != tiled:
            along = (Step(1, shape.width(tiled)), Step(1))
        elif in_panels:
            lanes = shape.steps[tiled][0].lanes
            along = steps.vectorised(self.machine, shape.steps[tiled][0].copies if source == last else 1, lanes, any_length, False)
        else:
            along = steps.vectorised(self.machine, 1, lanes, any_length, False)
        if source not in (None, last):
            assert source is not None
            width = min(lanes, MAX_TRANSPOSED_ROWS, steps.power_of_two_above(self.lengths[source].least + 1) // 2)
            fill = Tile(source, (Step(width), Step(1)) if width > 1 else (Step(1),), fill)
            along = tuple(dict.fromkeys((Step(1, lanes), *along)))
        rest = [axis for axis in layout if axis not in (last, source)]
        fill = tree.loops(rest, Tile(last, along, fill))
        return Stage(self.roles.main.number, operand, layout, shape.width(tiled) if in_panels else None, fill, child)


