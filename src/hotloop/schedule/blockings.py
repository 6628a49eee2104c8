"""The cache blocks and packed operands that could go around a register tile."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil, isqrt, prod

from hotloop.ir.nodes import Expr, Load, Var
from hotloop.schedule import steps
from hotloop.schedule.roles import Roles, layers, uses
from hotloop.schedule.shapes import LONG_AXIS, Shape
from hotloop.signature import size_class

# Of an operand that is read in place: few enough for the prefetcher to follow, and to fit one set
# of L1. A tile of many rows takes twice as many, since it has more sums to save between blocks.
STREAMED_ROWS = 8
MOST_TAPS = 256
SHORTEST_CUT = 32  # of a filter's channels; shorter ones are gathered, and restart too often
TRANSPOSED_BLOCK_BYTES = 512, 4096  # along the columns and along the rows


@dataclass(frozen=True)
class Blocking:
    depth: int | None = None  # inner iterations per block
    columns: int | None = None
    rows: int | None = None
    column_operands: tuple[Expr, ...] = ()
    row_operands: tuple[Expr, ...] = ()
    layer: tuple[Var, int] | None = None  # another axis to cut, and how short
    is_streaming: bool = False  # the column operand is read once, in place, a few rows at a time


def blockings(roles: Roles, shape: Shape) -> Iterator[Blocking]:
    """None at all comes first."""
    yield Blocking()
    if shape.folded or (column := shape.column) is None:
        return
    if not roles.inner:
        yield from _flat_blockings(roles, shape, column)
    elif roles.is_one_nest:
        yield from _deep_blockings(roles, shape, column)
    elif operands := _reread_by_inner_loops(roles, shape, column):
        yield Blocking(None, shape.width(column), None, operands)


def _reread_by_inner_loops(roles: Roles, shape: Shape, column: Var) -> tuple[Expr, ...]:
    """Operands that vectors along the columns would gather again and again, and that are small."""
    if shape.vector != column or shape.row:
        return ()
    return tuple(
        operand
        for operand in roles.operands(column, None)
        if not is_plain(roles, operand, [column])
        and not all(uses(operand, axis) for axis in roles.inner)
        and prod(roles.lengths[a].most for a in roles.inner if uses(operand, a)) <= 8 * LONG_AXIS
    )


def _outgrows_first_cache(roles: Roles) -> bool:
    touched_bytes = sum(map(roles.problem.size_bytes, {element.array for element in roles.inputs}))
    return touched_bytes > roles.machine.caches[0].size_bytes


def _flat_blockings(roles: Roles, shape: Shape, column: Var) -> Iterator[Blocking]:
    if not _outgrows_first_cache(roles):
        return
    if shape.row and roles.inputs_transposed(shape.row, column):
        columns, rows = (size // roles.element_bytes for size in TRANSPOSED_BLOCK_BYTES)
        yield Blocking(columns=columns, rows=rows)
    # A stencil comes back to each layer. Cutting the next axis in keeps its layers in L2.
    for axis, across in pairwise(roles.long_outer):
        depths = [(layers(points, axis), points[0]) for points in roles.fields]
        kept_bytes = sum(n * (roles.problem.step_bytes(point, axis) or 0) for n, point in depths)
        share = roles.machine.caches[1].size_bytes / 3 / max(kept_bytes, 1)
        if share < 1 and any(n > 1 for n, _ in depths):
            length = steps.power_of_two_above(share * roles.lengths[across].typical + 1) // 2
            yield Blocking(layer=(across, max(length, 8)))
            return


def _deep_blockings(roles: Roles, shape: Shape, column: Var) -> Iterator[Blocking]:
    """One block of the column operand fills half of L2. Outputs are read and written for each
    block of depth, and the row operand is only read, so that block is twice as deep as wide."""
    row, lengths, element_bytes = shape.row, roles.lengths, roles.element_bytes
    first, second = (cache.size_bytes for cache in roles.machine.caches[:2])
    depth = min(isqrt(second // element_bytes) // 8 * 8, prod(lengths[a].most for a in roles.inner))
    if shape.vector in roles.inner and row is None:
        depth = first // 2 // element_bytes
    if row and shape.vector == column and roles.slides(row, column):
        # The rows under the window are read again for the next row of outputs.
        height = min(lengths[axis].typical for axis in roles.inner) + 1
        columns = int(first / (height * lengths[row].typical * element_bytes))
        if shape.width(column) <= columns < lengths[column].most:
            yield Blocking(depth, steps.power_of_two_above(columns + 1) // 2)
        if columns < lengths[column].most:  # strips do that too, and read whole pixels in order
            yield Blocking(rows=shape.width(row))
        return
    column_operands = roles.operands(column, row) if row else []
    item_bytes = sum(operand.type.bytes for operand in column_operands) or element_bytes
    columns = max(second // 2 // (max(depth, 32) * item_bytes), 1)
    is_large = _outgrows_first_cache(roles)
    if is_large:
        yield Blocking(depth, columns)
    if is_large and shape.vector == column and lengths[column].most > LONG_AXIS:
        rows = shape.width(row) * ceil(lengths[row].most / shape.width(row)) if row else 1
        widest = second // 4 // (rows * element_bytes)
        if widest >= 4 * shape.width(column):
            # A long chain for each output keeps the core from asking for the next rows in time.
            is_chained = not all(update.is_reduction for update in roles.work.updates)
            streamed = STREAMED_ROWS // 2 if is_chained else STREAMED_ROWS * (1 + (rows > 4))
            yield Blocking(streamed, steps.power_of_two_above(widest), is_streaming=True)
    if row is None or shape.vector is None:
        return
    if not is_large or shape.vector != column:
        column_operands = [o for o in column_operands if not is_plain(roles, o, [shape.vector])]
    packed = Blocking(depth, columns, None, tuple(column_operands))
    if column_operands:
        yield packed
        if 4 * lengths[column].most <= columns:  # few columns leave room for longer rows
            yield replace(packed, depth=depth * (columns // (2 * lengths[column].most)))
    row_operands = [o for o in roles.operands(row, column) if not is_plain(roles, o, roles.inner)]
    if row_operands:
        rows = 4 * second // (max(depth, 256) * element_bytes)
        yield replace(packed, rows=rows, row_operands=tuple(row_operands))


def along_deepest(
    roles: Roles, shape: Shape, blocking: Blocking, deepest: Var
) -> tuple[int | None, Blocking]:
    """Where to cut the one inner loop that blocks cut, and the blocking that goes with that."""
    lengths, depth, most = roles.lengths, blocking.depth or 1, roles.lengths[deepest].most
    window = [lengths[axis] for axis in roles.inner if axis != deepest and lengths[axis].most > 1]
    taps = prod(length.typical for length in window)
    cut = int(depth / taps)
    most_taps = prod(size_class(length.most)[1] for length in window)
    if 1 < most_taps <= MOST_TAPS and blocking.column_operands and shape.vector == shape.column:
        # A filter's window would leave its channels a short loop, so columns make way for them.
        # Going by size classes, a hot shape cuts where its class does, as its plan must.
        width = shape.width(shape.vector) if shape.vector else 1
        half = roles.machine.caches[1].size_bytes // 2 // roles.element_bytes
        cut, most = max(half // (width * most_taps), SHORTEST_CUT), size_class(most)[1]
        columns = half // max(int(min(cut, lengths[deepest].most) * taps), SHORTEST_CUT)
        blocking = replace(blocking, columns=max(columns, width))
    cut = max(cut, shape.width(deepest))
    return cut if cut < most else None, blocking


def is_plain(roles: Roles, operand: Expr, axes: list[Var]) -> bool:
    """Whether reading the operand in place is already a walk through adjacent elements."""
    return isinstance(operand, Load) and any(roles.problem.is_contiguous(operand, a) for a in axes)
