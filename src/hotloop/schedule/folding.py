"""Tiles whose vectors hold several short rows, in the order that they have in memory."""

from math import ceil, inf, lcm

from hotloop.ir.nodes import Var
from hotloop.plan.joining import dense_arrays
from hotloop.plan.strides import known_step
from hotloop.plan.tree import MAX_INTERLEAVED_STEP, MOST_FIELDS, Step
from hotloop.schedule.roles import Roles, uses
from hotloop.schedule.steps import even

MOST_COPIES = 7
MOST_OPERATIONS = 400  # in all the copies together
MOST_ROWS = 4  # in a vector that an inner loop fills; each takes a shuffle
LONGEST_ROW_VECTORS = 2


def folded_steps(roles: Roles, row: Var, column: Var) -> tuple[Step, ...]:
    """None at all where the rows are too long to gain, or their width is not known."""
    lengths, machine = roles.lengths, roles.machine
    width, lanes = lengths[column].exact or 0, machine.vector_bytes // roles.element_bytes
    if width < 2 or width % lanes == 0 or not _lie_end_to_end(roles, row, column):
        return ()
    if roles.inner:
        return _around_loops(roles, lengths[row].most, width, lanes)
    if lengths[row].most * width < 2 * lanes:
        return ()
    copies = lcm(width, lanes) // lanes
    if width > LONGEST_ROW_VECTORS * lanes or copies * roles.weight > MOST_OPERATIONS:
        return ()
    whole_rows = max(lanes // width, 1) * width
    if copies > MOST_COPIES and whole_rows > lanes:
        return ()
    first = Step(copies, lanes) if copies <= MOST_COPIES else Step(2, whole_rows)
    first = Step(2, lanes) if first.copies == 1 and roles.weight < MOST_OPERATIONS / 16 else first
    return first, Step(1, whole_rows, True)


def _around_loops(roles: Roles, height: int, width: int, lanes: int) -> tuple[Step, ...]:
    """Every copy has the same columns, so they share what they load along those. What they load
    for each row stays in registers while the inner loop, unrolled, picks from it."""
    rows, depths = min(lanes // width, MOST_ROWS), [roles.lengths[a].exact for a in roles.inner]
    depth = (depths[0] if len(depths) == 1 else None) or inf
    if rows < 2 or not roles.is_one_nest or not roles.machine.has_masks or depth > MOST_FIELDS:
        return ()
    if rows == 2 and rows * depth > lanes:  # the shuffles would cost what the loads did
        return ()
    most = max(min(roles.in_flight // roles.accumulators, MOST_OPERATIONS // 4 // int(depth)), 1)
    vectors = ceil(height / rows)
    if 5 * vectors > 3 * height:  # too few are saved to pay for the shuffles
        return ()
    copies = even(most, vectors)
    counts = dict.fromkeys((copies, vectors % copies or 1, 1))
    return tuple(Step(count, rows * width, True) for count in counts)


def _lie_end_to_end(roles: Roles, row: Var, column: Var) -> bool:
    """Or near enough, as far as can be told before the call."""
    stops = {axis: length.exact for axis, length in roles.lengths.items() if length.exact}
    body = tuple(stmt for statement in roles.group.statements for stmt in statement.body)
    if dense_arrays(body, row, column, stops) is None or roles.lengths[row].least < 2:
        return False
    most = MAX_INTERLEAVED_STEP * roles.lengths[column].most
    return all(
        (roles.problem.step_bytes(element, row) or 0) <= most * element.type.bytes
        and known_step(element, column) in (-1, 0, 1, 2)
        for element in roles.elements
        if uses(element, row) or uses(element, column)
    )
