"""In a long batch of small problems, asks for the next one's data while this one's is used.

A register tile jumps about within each, which leaves the hardware's prefetcher nothing to follow.
"""

from hotloop.analysis.affine import Affine, substitution
from hotloop.ir.nodes import Load, Var
from hotloop.plan import tree
from hotloop.plan.tree import Fetch, Hold, Plan, Stage, Tile
from hotloop.schedule.roles import Roles, uses

FOLLOWED_ENTRY_BYTES = 1024  # the hardware takes a batch of smaller ones for one stream
FAR_SHARE = 0.5  # of the last cache; a smaller batch arrives in time by itself


def fetching_next_entry(roles: Roles, plan: Plan) -> Plan:
    nodes = list(tree.nodes(plan))
    tiles = {node.axis: node.steps[0] for node in nodes if isinstance(node, Tile)}
    batch = next((axis for axis in reversed(roles.long_outer) if axis not in tiles), None)
    is_plain = not any(isinstance(node, (Stage, Fetch)) for node in nodes)
    is_product = len(roles.inner) == 1 and len(tiles) == 2 and set(tiles) <= set(roles.outer)
    if batch is None or not is_plain or not is_product or not _is_far(roles, batch):
        return plan
    (_, down), (column, _) = tiles.items()
    (depth,) = roles.inner

    def fetched(element: Load, child: Plan) -> Plan:
        ahead = {batch: Affine.of(batch) + 1}
        once = not uses(element, column)
        if once and roles.problem.is_contiguous(element, depth):  # the tile's rows, end to end
            ahead[depth] = Affine.of(depth) * down.width
        later = element._replace(indices=tuple(map(substitution(ahead), element.indices)))
        return Fetch(later, 1, child, once) if uses(element, batch) else child

    def changed(node: Plan) -> Plan:
        if isinstance(node, Hold):
            return Hold(node.element, fetched(node.element, node.child), node.transient)
        if isinstance(node, tree.Run) and node.statement == roles.main.number:
            for element in roles.inputs:
                node = fetched(element, node)
        return node

    return tree.rebuilt(plan, changed)


def _is_far(roles: Roles, batch: Var) -> bool:
    own_bytes, last_bytes = (roles.machine.caches[level].size_bytes for level in (1, -1))
    steps_bytes = [roles.problem.step_bytes(element, batch) or 0 for element in roles.elements]
    is_long = sum(steps_bytes) * roles.lengths[batch].typical > FAR_SHARE * last_bytes
    return is_long and FOLLOWED_ENTRY_BYTES < max(steps_bytes) <= own_bytes / 16
