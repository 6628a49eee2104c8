"""Cuts a proposal into blocks: for one core, or as tasks for threads where that pays."""

from itertools import takewhile
from math import log2, prod

from hotloop.plan import tree
from hotloop.plan.tree import Block, Hold, Parallel, Plan, Split
from hotloop.schedule.roles import Roles, uses
from hotloop.schedule.shapes import MAX_ROWS
from hotloop.schedule.steps import Length
from hotloop.schedule.tilings import Proposal

TASK_CYCLES = 16_000  # the least work that repays handing it to another thread
THREADING_CYCLES = 2.5 * TASK_CYCLES
# For a nest of known size among many, such as a network's layer: it needs no margin for the
# smaller calls of a class, and finds the workers awake.
FIXED_SIZE_TASK_CYCLES = 1000
ENOUGH_BLOCKS = 512  # for any number of threads; further axes need not be split


def threaded(proposal: Proposal, cycles: float, roles: Roles) -> Plan | None:
    nest = roles.problem.nest
    if not proposal.splits:
        return None
    if nest.is_one_of_many and not nest.extents:
        pays = cycles >= 2 * FIXED_SIZE_TASK_CYCLES
        return _threaded_exactly(proposal, cycles, roles) if pays else None
    return _threaded(proposal, cycles, roles) if cycles >= THREADING_CYCLES else None


def serial(proposal: Proposal) -> Plan:
    plan = proposal.plan
    for split in proposal.splits:
        plan = Block(split.axis, split.largest, split.multiple, plan) if split.largest else plan
    return _holding(proposal, plan)


def _threaded(proposal: Proposal, cycles: float, roles: Roles) -> Plan:
    lengths = roles.lengths
    # Axes that cut the same inputs differ only in how finely they interleave the threads' outputs.
    untiled = tuple(takewhile(lambda split: split.smallest == 1, proposal.splits[:-2]))
    if not any(all(uses(element, s.axis) for s in untiled) for element in roles.inputs):
        untiled = ()
    splits: list[Split] = []
    for split in (*_in_order(untiled, roles), *proposal.splits[len(untiled) :]):
        blocks = prod(max(lengths[s.axis].least // s.smallest, 1) for s in splits)
        is_idle = bool(splits) and _is_one_block(split, lengths[split.axis])
        if not is_idle and (split.largest or blocks < ENOUGH_BLOCKS):
            splits.append(split)
    points = task_points(prod(lengths[split.axis].typical for split in splits), cycles)
    return _holding(proposal, Parallel(tuple(splits), points, proposal.plan))


def _is_one_block(split: Split, length: Length) -> bool:
    """Splitting so few would only keep a hot shape's bounds from being constants."""
    return length.least > 0 and length.most <= min(split.multiple, MAX_ROWS)


def _in_order(splits: tuple[Split, ...], roles: Roles) -> list[Split]:
    """The best to cut come first."""
    machine = roles.machine
    # An input too large for a core to keep would be fetched again by each task that shares it.
    sizes_bytes = {element: roles.problem.size_bytes(element.array) for element in roles.inputs}
    bulky = [e for e, size in sizes_bytes.items() if size > machine.caches[1].size_bytes / 4]
    bulkiest = max(bulky, key=sizes_bytes.__getitem__, default=None)

    def order(split: Split) -> tuple[bool, float]:
        shares = bulkiest is not None and not uses(bulkiest, split.axis)
        return shares, -roles.output_step_bytes(split.axis)

    return sorted(splits, key=order)


def _threaded_exactly(proposal: Proposal, cycles: float, roles: Roles) -> Plan:
    """Cuts no more axes than the tasks need, so that the others keep their constant bounds.
    Each thread writes one run of the output, and so finds it in its own caches in the next nest."""
    lengths, machine = roles.lengths, roles.machine
    tasks = min(cycles // FIXED_SIZE_TASK_CYCLES, max(machine.cores, cycles // TASK_CYCLES))
    wanted = min(tasks, tree.TASKS_PER_THREAD * machine.cores)
    splits: list[Split] = []
    blocks = 1
    for split in _in_order(proposal.splits, roles):
        count = lengths[split.axis].most // split.smallest
        if (split.largest and split.largest < lengths[split.axis].most) or (
            blocks < wanted and count > 1
        ):
            splits.append(split)
            blocks *= max(count, 1)
    if not splits:
        return serial(proposal)
    points = prod(lengths[split.axis].typical for split in splits)
    return _holding(proposal, Parallel(tuple(splits), max(int(points // tasks), 1), proposal.plan))


def task_points(points: float, cycles: float) -> int:
    """Rounded coarsely, so that neighbouring size classes share their code."""
    return 1 << 2 * round(log2(max(points * TASK_CYCLES / cycles, 1)) / 2)


def _holding(proposal: Proposal, plan: Plan) -> Plan:
    for element in proposal.held_outside:
        plan = Hold(element, plan)
    return plan
