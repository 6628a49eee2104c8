"""The order in which a plan adds up each floating-point reduction.

Two plans with equal summations give the same bits.
"""

from collections.abc import Iterator
from functools import partial

from hotloop.analysis.affine import Affine
from hotloop.analysis.interior import interior
from hotloop.analysis.region import Nest
from hotloop.ir.nodes import Load, Var
from hotloop.plan import placing, tree
from hotloop.plan.legality import private_axes
from hotloop.plan.tree import Band, Block, Loop, Parallel, Plan, Run, Tile

# For each statement that reduces, the nodes around it that cut or walk its reducing axes.
Summation = dict[int, tuple[tuple[object, ...], ...]]


def summation(nest: Nest, plan: Plan) -> Summation:
    found: Summation = {}
    for run, path in _paths(plan, ()):
        axes = _reducing_axes(nest, run)
        order: list[tuple[object, ...]] = []
        for node in path:
            if isinstance(node, Loop) and node.axis in axes:
                if order and order[-1][:2] == ("block", node.axis):
                    order.pop()  # blocks of the very next loop leave its order as it is
                order.append(
                    ("loop", node.axis, any(c.coefficient(node.axis) < 0 for c in run.counters))
                )
            elif isinstance(node, Block) and node.axis in axes:
                order.append(("block", node.axis, node.largest, node.multiple))
            elif isinstance(node, Tile) and node.axis in axes:
                order.append(("tile", node.axis, node.steps))
            elif isinstance(node, Band):
                windows = (
                    w for slab in node.slabs for w in slab.windows if w.statement == run.statement
                )
                if any(window.position.uses(axes) for window in windows):
                    order.append(("band", node.slabs, node.task_points))
            elif isinstance(node, Parallel) and any(split.axis in axes for split in node.splits):
                order.append(("threads", node.splits, node.task_points))
        if order:
            found[run.statement] = tuple(order)
    return found


def is_regrouped(nest: Nest, plan: Plan) -> bool:
    """Whether some sum is kept in several parts."""
    return any(
        entry[0] in ("tile", "threads", "band")
        for order in summation(nest, plan).values()
        for entry in order
    )


def has_borders(nest: Nest) -> bool:
    """Whether lowering may cut a loop at border tests. Where it cuts depends on the sizes that it
    knows, and decides which terms share a partial sum."""
    return any(
        interior(statement.body, partial(Affine.uses, variables=statement.axes), {}).constraints
        for statement in nest.statements
    )


def _reducing_axes(nest: Nest, run: Run) -> set[Var]:
    statement = placing.placed(nest, run)
    sums = [
        a for a in statement.accesses if a.merge in ("add", "mul") and a.reference.type.is_float
    ]
    axes: set[Var] = set()
    for access in sums:
        subscripts = [s for s in access.subscripts if s is not None]
        if isinstance(access.reference, Load):  # only an axis with a subscript to itself is spared
            moving = ([var for var in s.variables if var in run.axes] for s in subscripts)
            axes |= set(run.axes) - {found[0] for found in moving if len(found) == 1}
        else:
            axes |= set(run.axes) - private_axes(access)
    return axes


def _paths(node: Plan, above: tuple[Plan, ...]) -> Iterator[tuple[Run, tuple[Plan, ...]]]:
    if isinstance(node, Run):
        yield node, above
    for child in tree.children(node):
        yield from _paths(child, (*above, node))
