"""The shapes that a register tile could take: which axes it spans, and how far."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil, prod

from hotloop.ir import walk
from hotloop.ir.nodes import Load, Store, Var
from hotloop.plan.joining import joinable_elements
from hotloop.plan.tree import Step
from hotloop.schedule import steps
from hotloop.schedule.folding import folded_steps
from hotloop.schedule.roles import Roles, uses
from hotloop.schedule.steps import Length

SCALAR_ROWS = 4
MAX_ROWS = 8  # each needs an address register
MAX_TRANSPOSED_ROWS = SHORTEST_SQUARE = 8
RECURRENCE_ROWS = 4, 8  # dependence chains that run side by side
LONG_AXIS = 128
# In operations. Heavier bodies keep the core busy with fewer copies.
LIGHT_BODY, MEDIUM_BODY, HEAVY_BODY = 8, 24, 80


@dataclass(frozen=True)
class Shape:
    """Vectors lie along `vector`, which is the column axis or an inner one."""

    row: Var | None
    column: Var | None
    vector: Var | None
    steps: dict[Var, tuple[Step, ...]]
    joins: bool = False  # short rows are walked as one long one
    folded: tuple[Step, ...] = ()

    def width(self, axis: Var) -> int:
        return self.steps[axis][0].width if axis in self.steps else 1


def shapes(roles: Roles) -> Iterator[Shape]:
    for shape in _shapes(roles):
        axis = shape.vector
        # Around inner loops, each narrower step would run those again.
        longest = 4 if roles.inner and roles.outer else LONG_AXIS
        if (
            axis
            and roles.lengths[axis].most <= longest
            and not shape.folded
            and roles.reloads(axis)
        ):
            shape = replace(shape, steps={**shape.steps, axis: steps.unmasked(shape.steps[axis])})
        if axis and not roles.inner and not shape.row and axis == _joinable_column(roles):
            shape = replace(shape, joins=True)
        yield shape


def _shapes(roles: Roles) -> Iterator[Shape]:
    machine, lengths, axes = roles.machine, roles.lengths, roles.long_outer
    if joined := _joined(roles):
        yield joined
        return
    if folded := _folded(roles):
        yield folded
        return
    columns = [axis for axis in reversed(axes) if roles.is_contiguous(axis)][:2]
    longest = sorted(axes, key=lambda axis: lengths[axis].typical)[-1:]
    full = machine.vector_bytes // roles.element_bytes
    if not columns or (lengths[columns[0]].most < full and lengths[longest[0]].most > LONG_AXIS):
        columns = list(dict.fromkeys(columns + axes[-1:] + longest))
    if roles.within.is_recurrence and roles.stores_conditionally and columns:
        if roles.is_scattered(columns[0]):  # one at a time, a branch can skip those stores
            return
    for column in columns:
        lanes = steps.lanes_for(machine, roles.lane_bytes, lengths[column])
        for row in _rows(roles, column):
            yield from _across(roles, row, column, lanes)
    has_no_better = not any(map(roles.is_contiguous, roles.inner))
    for axis in roles.inner if roles.is_one_nest else ():
        suits = roles.is_contiguous(axis) or (has_no_better and axis == roles.inner[-1])
        if suits and (lengths[axis].most > 4 or not axes) and roles.reduces_along(axis):
            yield _along(roles, axis)
    if roles.inner[1:] and not roles.is_one_nest:
        middle = roles.inner[0]
        if roles.is_contiguous(middle) and roles.reduces_along(middle):
            yield _in_the_middle(roles, middle)
    if axes and roles.is_scattered(columns[0]) and not _is_transpose(roles, columns):
        yield from _across(roles, _rows(roles, axes[-1])[0], axes[-1], 1)


def _is_transpose(roles: Roles, columns: list[Var]) -> bool:
    """Whether whole squares can be turned in registers, which beats scalars whatever the pitch."""
    if (
        roles.inner
        or len(columns) < 2
        or min(roles.lengths[a].least for a in columns) < SHORTEST_SQUARE
    ):
        return False
    return any(roles.inputs_transposed(*pair) for pair in (columns, columns[::-1]))


def _joined(roles: Roles) -> Shape | None:
    """For elementwise work, or a total, on short rows."""
    column, machine = _joinable_column(roles), roles.machine
    if column is None or roles.lengths[column].most > LONG_AXIS:
        return None
    lanes, any_length = machine.vector_bytes // roles.element_bytes, Length(0, 0, 2 * LONG_AXIS)
    copies = 1 if roles.weight >= MEDIUM_BODY else 4 if roles.inner else 2
    tile = {column: steps.vectorised(machine, copies, lanes, any_length, False)}
    return Shape(None, None if roles.inner else column, column, tile, joins=True)


def _joinable_column(roles: Roles) -> Var | None:
    """The axis along the rows, if those are likely to lie end to end."""
    axes, lengths = roles.inner or roles.outer, roles.lengths
    is_perfect = all(statement.axes == roles.main.axes for statement in roles.steady)
    if (roles.inner and roles.outer) or len(axes) < 2 or not is_perfect:
        return None
    row, column = sorted(axes[-2:], key=roles.is_contiguous)
    body = tuple(stmt for statement in roles.group.statements for stmt in statement.body)
    elements = joinable_elements(body, row, column)
    if not elements or lengths[column].least * lengths[row].least == 0:
        return None
    # A stencil's rows stop short of the array's, so they never lie end to end. An image's
    # channels do, and wider rows gain more from sharing loads.
    places = {(e.array, index) for e in elements for index in e.indices if uses(index, column)}
    is_narrow = lengths[column].most * roles.element_bytes <= 2 * roles.machine.vector_bytes
    targets = {stmt.target for stmt in walk.statements(body) if isinstance(stmt, Store)}
    loads = [] if is_narrow else [e for e in elements if e not in targets]
    has_neighbours = len({e.array for e in elements}) < len(places)
    has_neighbours |= len({e.array for e in loads}) < len(loads)
    if has_neighbours or any(_has_axes_between(element, row, column) for element in elements):
        return None
    return column if all(map(roles.reduces_along, roles.inner)) else None


def _has_axes_between(element: Load, row: Var, column: Var) -> bool:
    used = [n for n, index in enumerate(element.indices) if uses(index, row) or uses(index, column)]
    return used[-1] - used[0] > 1


def _folded(roles: Roles) -> Shape | None:
    """The ordinary tile is there for rows that turn out to have gaps between them."""
    if len(roles.long_outer) < 2:
        return None
    row, column = roles.long_outer[-2:]
    if not (folded := folded_steps(roles, row, column)):
        return None
    lanes = steps.lanes_for(roles.machine, roles.element_bytes, roles.lengths[column])
    shape = next(_across(roles, row if roles.inner else None, column, lanes))
    return Shape(row, column, column, {row: (Step(1),), **shape.steps}, folded=folded)


def _rows(roles: Roles, column: Var) -> list[Var | None]:
    """The axis whose unrolling shares the most loads; or none, where it may not pay."""
    best = max(
        (axis for axis in reversed(roles.long_outer) if axis != column),
        key=lambda axis: (roles.reuse(axis, column), min(roles.lengths[axis].most, 5)),
        default=None,
    )
    shares = best is not None and roles.reuse(best, column) > 0
    if best is None or not (roles.inner or shares):
        return [None]
    if roles.inner and not shares and _are_far_streams(roles, column):
        return [None]
    if roles.streamed_outputs(column) and not roles.inputs_transposed(best, column):
        return [None]
    is_tall_stencil = shares and len(roles.long_outer) == 2 and roles.weight >= MEDIUM_BODY
    return [best] if (roles.inner and shares) or is_tall_stencil else [best, None]


def _are_far_streams(roles: Roles, column: Var) -> bool:
    """Whether more rows at once would only be more streams from beyond L2. One is quickest."""
    machine = roles.machine
    is_wide = roles.lengths[column].least * roles.element_bytes >= 4 * machine.vector_bytes
    read_once = [e for e in roles.inputs if all(uses(e, axis) for axis in roles.long_outer)]
    sizes_bytes = [roles.problem.size_bytes(element.array) for element in read_once]
    is_far = max(sizes_bytes, default=0) > machine.caches[1].size_bytes
    is_sum = roles.is_one_nest and all(update.is_reduction for update in roles.work.updates)
    return is_wide and is_far and is_sum and not roles.is_scattered(column)


def _across(roles: Roles, row: Var | None, column: Var, lanes: int) -> Iterator[Shape]:
    """Vectors along the columns."""
    length, is_deep = roles.lengths[column], bool(roles.inner)
    vectors = ceil(length.most / lanes)
    halves = lanes * roles.element_bytes >= roles.machine.caches[0].line_bytes and _straddles(
        roles, column
    )
    for rows, wanted in _sizes(roles, row, column, lanes, vectors):
        if halves:
            lanes, vectors, wanted = lanes // 2, 2 * vectors, 2 * wanted
        copies = min(wanted, steps.power_of_two_above(vectors))
        tiles = {column: steps.vectorised(roles.machine, copies, lanes, length, is_deep)}
        # Only whole vectors can be transposed, shifted or streamed.
        is_wide = length.most > LONG_AXIS and not roles.has_special_functions
        is_wide = is_wide or bool(roles.streamed_outputs(column))
        has_dear_masks = is_wide and not row and roles.is_scattered(column)  # they are shuffled
        if (has_dear_masks or ((row or is_wide) and not is_deep)) and lanes > 1:
            tiles[column] = tuple(dict.fromkeys((Step(copies, lanes), *tiles[column])))
        is_light_sum = is_deep and not row and roles.weight < LIGHT_BODY
        if is_light_sum and tiles[column][0].masked and length.least < length.most <= LONG_AXIS:
            # A narrow step waits for its chain of sums, and so takes as long as a wide one.
            counts = dict.fromkeys((copies, *range(min(copies, 4), 0, -1)))
            tiles[column] = tuple(Step(count, lanes, True) for count in counts)
        if row and is_deep:
            tiles[row] = steps.unrolled(rows, _whole_length(roles, row))
        elif row:
            tiles[row] = (Step(rows), Step(1))
        shape = Shape(row, column, column if lanes > 1 else None, tiles)
        yield shape
        # With too few outputs to hide the latency, each gets several partial sums.
        busy = roles.accumulators * prod(tile[0].copies for tile in tiles.values())
        if roles.is_one_nest and busy < roles.in_flight:
            last = roles.inner[-1]
            if roles.lengths[last].most > LONG_AXIS and roles.reduces_along(last):
                parts = (Step(2 * roles.in_flight // busy), Step(1))
                yield replace(shape, steps={**tiles, last: parts})


def _whole_length(roles: Roles, row: Var) -> Length:
    """Borders make a length look variable, though they only narrow the loops inside the tile."""
    length, inner = roles.lengths[row], set(roles.inner)
    has_borders = any(c.uses({row}) and c.uses(inner) for c in roles.main.domain)
    is_known = has_borders and len(inner) > 1 and length.typical == length.most <= LONG_AXIS
    return length._replace(least=length.most) if is_known else length


def _straddles(roles: Roles, column: Var) -> bool:
    """Whether a light stencil waits for memory on rows too short to align. Every vector as wide as
    a line would then lie across two."""
    is_light = roles.weight < HEAVY_BODY and not roles.has_special_functions
    if roles.inner or not is_light or roles.output_along(column) or roles.is_scattered(column):
        return False
    return roles.touched_bytes > roles.machine.caches[-1].size_bytes / 2


def _sizes(
    roles: Roles, row: Var | None, column: Var, lanes: int, vectors: int
) -> list[tuple[int, int]]:
    """Rows, and vectors in each row."""
    weight, exact = roles.weight, roles.lengths[column].exact
    if not roles.inner:
        if row is None:
            # A special function that is used more often than this is called, not inlined.
            names = [op.name for op in roles.work.operations if op.kind == "special"]
            is_huge = weight > HEAVY_BODY or len(set(names)) < len(names)
            return [(1, 4 if weight < LIGHT_BODY else 1 if is_huge else 2)]
        if roles.inputs_transposed(row, column):
            return [(min(lanes, MAX_TRANSPOSED_ROWS), 1)]
        has_room = roles.machine.vector_registers >= 32 and weight <= HEAVY_BODY
        return [(2, 2) if weight < MEDIUM_BODY else (4 if has_room else 2, 1)]
    if roles.within.is_recurrence and roles.is_scattered(column):
        # Each row is a stream of its own, and too many of those evict one another.
        return [(1, max(rows // lanes, 1)) for rows in RECURRENCE_ROWS[lanes > 1 :]]
    if row and lanes == 1 and not roles.work.updates:  # few registers hold addresses
        return [(SCALAR_ROWS, 1)]
    if row is None or weight > MEDIUM_BODY:
        return [(1, max(min(roles.in_flight // roles.accumulators, 64 // weight), 1))]
    widest = 4 if roles.machine.vector_registers >= 32 else 2
    widths = range(widest, 0, -1) if exact else (widest, widest // 2, widest // 4)
    distinct = dict.fromkeys(min(width, vectors) for width in widths if width)
    sizes = [(_rows_that_fit(roles, row, column, width), width) for width in distinct]
    # A tile that spans whole rows reads memory in order, which no narrower one makes up for.
    choices = 3 if exact and vectors > widest else 1
    return [size for size in sizes if size[0] > 2][:choices] or [(2, 1)]


def _rows_that_fit(roles: Roles, row: Var, column: Var, vectors: int) -> int:
    """Accumulators take the registers that operands and temporaries leave."""
    shared = sum(uses(element, column) and not uses(element, row) for element in roles.inputs)
    arithmetic = sum(
        op.element is None and {row, column} <= op.uses for op in roles.work.operations
    )
    temporaries = min(max(arithmetic - 1, 0), 4)
    free = roles.machine.vector_registers - shared * vectors - temporaries
    free -= max(len(roles.inputs) - shared, 1)
    if roles.slides(row, column):  # it is bound by loads, which a taller tile hardly saves
        free = min(free, 2 * roles.in_flight)
    fitting, height = free // (vectors * roles.accumulators), roles.lengths[row].exact
    if height and vectors * roles.accumulators == 1 and height <= min(fitting, 2 * MAX_ROWS - 2):
        return max(height, MAX_ROWS)  # half of them would be too few sums to hide the latency
    return min(fitting, MAX_ROWS)


def _in_the_middle(roles: Roles, axis: Var) -> Shape:
    """Vectors along an inner axis that has loops of its own inside."""
    length = roles.lengths[axis]._replace(least=0)
    lanes = steps.lanes_for(roles.machine, roles.element_bytes, length)
    copies = min(2, ceil(length.most / lanes))
    tiles = {axis: steps.vectorised(roles.machine, copies, lanes, length, False)}
    column = roles.long_outer[-1] if roles.long_outer else None
    if column:
        tiles[column] = (Step(4), Step(1))
    return Shape(None, column, axis, tiles)


def _along(roles: Roles, axis: Var) -> Shape:
    """Vectors along a reduction, and a tile of partial sums."""
    machine, lengths, length = roles.machine, roles.lengths, roles.lengths[axis]
    column = min(roles.long_outer[-2:], key=lambda a: lengths[a].typical, default=None)
    row = _rows(roles, column)[0] if column else None
    if row and column and not (roles.reuse(row, axis) and roles.reuse(column, axis)):
        # Unless both share loads, more rows at once are only more streams.
        column, row = max((column, row), key=lambda each: roles.reuse(each, axis)), None
    tiles: dict[Var, tuple[Step, ...]] = {}
    copies = max(min(8 // roles.accumulators, 32 // roles.weight), 1)
    pays = column and (row or roles.reuse(column, axis) or length.most <= 4 * LONG_AXIS)
    if column and pays and roles.weight <= MEDIUM_BODY:
        budget = max(machine.vector_registers * 3 // 4 // roles.accumulators, 1)
        columns = min(4 if row or length.most <= 16 else MAX_ROWS, budget, lengths[column].most)
        tiles[column] = steps.unrolled(columns, lengths[column])
        if row:
            tiles[row] = steps.unrolled(max(min(budget // columns, 6), 1), lengths[row])
        copies = 1
    lanes = steps.lanes_for(machine, roles.element_bytes, length)
    copies = min(1 << (copies.bit_length() - 1), max(length.most // (4 * lanes), 1))
    tiles[axis] = steps.vectorised(machine, copies, lanes, length._replace(least=0), False)
    if machine.has_masks and copies == 1:
        tiles[axis] = (Step(1, lanes), *tiles[axis])
    return Shape(row if row in tiles else None, column if column in tiles else None, axis, tiles)
