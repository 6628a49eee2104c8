"""Prefetches: where they aim, and which copies of a register tile make them."""

from collections.abc import Mapping

from hotloop.ir import build, walk
from hotloop.ir.nodes import Expr, Load, Op, Prefetch, Var
from hotloop.lower.copies import Copy
from hotloop.lower.spread import Spreader
from hotloop.plan.tree import Fetch


class SinglePrefetch(Prefetch):
    """Only a tile's first copy makes it."""


def prefetch_of(node: Fetch, ranges: Mapping[Var, tuple[Expr, Expr]]) -> Prefetch:
    """`ranges` are those of the loops around it."""
    element = node.element
    if node.wraps:
        across, ahead, down = node.wraps
        (left, right), (top, bottom) = ranges[across], ranges[down]
        is_beyond = build.op("ge", build.add(across, ahead), right)
        moves = {across: build.sub(left, right), down: build.sub(bottom, top)}
        moved = {a: build.add(a, build.select(is_beyond, n, build.ZERO)) for a, n in moves.items()}
        element = element._replace(indices=tuple(map(walk.substitution(moved), element.indices)))
    return (SinglePrefetch if node.once else Prefetch)(element, node.level)


def spread_prefetch(stmt: Prefetch, spreader: Spreader) -> None:
    tiles, target = spreader.tiles, _wrapped_once(stmt.target, spreader)
    axes = tiles.axes_of(target)
    axis = tiles.vector_axis(axes)
    # A vector of every second element lies on two lines.
    is_spaced = axis and spreader.step_elements(target, axis) == 2
    lanes = (0, tiles.lanes(axes) // 2) if is_spaced else (0,)
    places = [(copy, lane) for copy in tiles.copies(axes) for lane in lanes]
    for copy, lane in places[:1] if isinstance(stmt, SinglePrefetch) else places:
        indices = tuple(_in_lane(index, copy, lane, spreader) for index in target.indices)
        if all(index.type.lanes == 1 for index in indices):  # or it is a gather
            spreader.code.append(Prefetch(Load(target.array, indices), stmt.level))


def _in_lane(index: Expr, copy: Copy, lane: int, spreader: Spreader) -> Expr:
    across = spreader.across(index, copy)
    return (across[0] + across[1][lane]).expr() if across else spreader.value(index, copy)


def _wrapped_once(target: Load, spreader: Spreader) -> Load:
    """The tile's first lane decides for all whether to wrap."""
    tiles = spreader.tiles
    at_first = walk.substitution({axis: e.first.expr() for axis, e in tiles.extents.items()})
    choices: dict[Expr, Expr] = {
        part: spreader.name("wrap", at_first(part))
        for part in walk.subexpressions(target)
        if isinstance(part, Op) and part.name == "select" and not tiles.axes_of(at_first(part))
    }
    return target._replace(indices=tuple(map(walk.substitution(choices), target.indices)))
