"""The one check that a plan keeps a nest's meaning, and that lowering can follow it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from hotloop.analysis import dependences
from hotloop.analysis.dependences import Dependence
from hotloop.analysis.region import Nest
from hotloop.analysis.statements import Reference, Statement
from hotloop.ir import walk
from hotloop.ir.nodes import Load, Var
from hotloop.ir.printer import expression
from hotloop.plan import bands, divergence, lockstep, placing, tree
from hotloop.plan.legality import (
    Objection,
    between_threads,
    holding,
    independence,
    is_rival,
    is_stageable,
    is_transient,
    private_axes,
    reduced,
    unconditional,
)
from hotloop.plan.tree import (
    Band,
    Block,
    Fetch,
    Hold,
    Loop,
    Parallel,
    Plan,
    Run,
    Sequence,
    Slab,
    Stage,
    Tile,
)


def objection(nest: Nest, plan: Plan, bound: tuple[Var, ...] = ()) -> Objection | None:
    """Why the plan is illegal, if it is. A part of a plan is checked within the loops `bound`."""
    leaves = tree.runs(plan)
    statements = placing.statements_of(nest, plan)
    open_ = dependences.within(placing.dependences_of(nest, leaves), *bound)
    return _Checker(nest, statements).check(plan, open_, _Place(bound))


@dataclass(frozen=True)
class _Place:
    bound: tuple[Var, ...]
    concurrent: tuple[Var, ...] = ()
    blocked: frozenset[Var] = frozenset()
    held: frozenset[Load] = frozenset()
    in_tile: bool = False
    in_vector: bool = False
    may_thread: bool = True
    slabs: tuple[Slab, ...] = ()
    alongside: tuple[Statement, ...] = ()  # whatever may be running at the same time


class _Checker:
    def __init__(self, nest: Nest, statements: Mapping[int, Statement]) -> None:
        self.nest = nest
        self.statements = statements

    def check(self, node: Plan, open_: list[Dependence], place: _Place) -> Objection | None:
        """`open_` holds the dependences that the loops around `node` have not put in order."""
        if place.in_tile and isinstance(node, (Block, Parallel, Band, Stage)):
            return Objection("a register tile holds only loops and statements")
        match node:
            case Run():
                return self.run(node, open_, place)
            case Sequence():
                return self.sequence(node, open_, place)
            case Loop() | Tile():
                return self.loop(node, open_, place)
            case Block():
                return self.block(node, open_, place)
            case Parallel():
                return self.parallel(node, open_, place)
            case Stage():
                return self.stage(node, open_, place)
            case Band():
                return self.band(node, open_, place)
            case Hold():
                return self.hold(node, open_, place)
            case Fetch():
                return self.check(node.child, open_, place)

    def hold(self, node: Hold, open_: list[Dependence], place: _Place) -> Objection | None:
        element, statements = node.element, placing.under(node, self.statements)
        numbers = {statement.number for statement in statements}
        if element in place.held:
            return Objection(f"{expression(element)} is held already")
        if any(
            len({w[1:] for w in slab.windows if w.statement in numbers}) > 1 for slab in place.slabs
        ):
            return Objection(f"the statements around {expression(element)} are in different blocks")
        has_loops = any(set(s.axes) - set(place.bound) for s in statements)
        written = (a for s in place.alongside for a in s.accesses if a.writes and has_loops)
        if any(is_rival(access.reference, element) for access in written):
            return Objection(f"{element.array.name} is written under another name")
        if node.transient and (
            has_loops or not is_transient(element, self.nest, statements, place.bound)
        ):
            return Objection(f"{expression(element)} is needed elsewhere")
        found = holding(element, statements, open_, place.bound, place.concurrent)
        return found or self.check(node.child, open_, replace(place, held=place.held | {element}))

    def band(self, node: Band, open_: list[Dependence], place: _Place) -> Objection | None:
        statements = placing.under(node, self.statements)
        numbers = [statement.number for statement in statements]
        is_threaded = node.order == "wavefront" or node.task_points is not None
        if place.held or place.blocked or (is_threaded and not place.may_thread):
            return Objection("a band cannot start here")
        if not all(
            bands.is_confined(a, self.nest, numbers, place.bound) for a in node.local_arrays
        ):
            return Objection("a local array is needed outside its band")
        if not all(bands.is_only_summed(array, statements) for array in node.summed_arrays):
            return Objection("an array that threads sum apart is used in another way")
        windows = (window for slab in node.slabs for window in slab.windows)
        repeated = {window.statement for window in windows if window.before or window.after}
        for statement in statements:
            free = set(statement.axes) - set(place.bound)
            for access in (a for a in statement.accesses if a.writes):
                is_scalar = isinstance(access.reference, Var)
                if access.variable in node.local_arrays or (
                    is_scalar and private_axes(access) & free
                ):
                    continue
                rivals = (
                    a for s in statements for a in s.accesses if a.reference == access.reference
                )
                merges = {rival.merge for rival in rivals}
                can_merge = node.order == "parallel" and len(merges) == 1 and None not in merges
                if statement.number in repeated or (is_scalar and not can_merge):
                    return Objection(f"{expression(access.reference)} is written by several blocks")
        if broken := bands.broken_dependence(node, self.statements, open_):
            return Objection("the blocks would run against a dependence", broken)
        inside = replace(
            place, may_thread=False, alongside=place.alongside or tuple(statements) * is_threaded
        )
        return self.check(node.child, open_, replace(inside, slabs=place.slabs + node.slabs))

    def run(self, node: Run, open_: list[Dependence], place: _Place) -> Objection | None:
        if set(node.axes) != set(place.bound):
            return Objection("a statement must be inside one loop for each of its axes")
        if place.in_tile and not divergence.can_run_side_by_side(self.statements[node.statement]):
            return Objection("the statement has checks that depend on its data")
        return None

    def sequence(self, node: Sequence, open_: list[Dependence], place: _Place) -> Objection | None:
        groups = [placing.under(child, self.statements) for child in node.children]
        position = {s.number: index for index, group in enumerate(groups) for s in group}
        for d in open_:
            if position[d.source] > position[d.target]:
                return Objection("a statement would run before one that it depends on", d)
        homes: dict[Reference, int] = {}
        for statement in (s for group in groups for s in group):
            for access in statement.accesses:
                free = private_axes(access) & set(statement.axes) - set(place.bound)
                if isinstance(access.reference, Var) and free:
                    if (
                        homes.setdefault(access.reference, position[statement.number])
                        != position[statement.number]
                    ):
                        return Objection(
                            f"{access.reference.name} would need a value for each iteration"
                        )
        for child, group in zip(node.children, groups, strict=True):
            if found := self.check(
                child, dependences.among(open_, (s.number for s in group)), place
            ):
                return found
        return None

    def loop(self, node: Loop | Tile, open_: list[Dependence], place: _Place) -> Objection | None:
        axis, statements = node.axis, placing.under(node, self.statements)
        if axis in place.bound or any(axis not in s.axes for s in statements):
            return Objection(f"{axis.name} is not a free axis of every statement")
        for statement in statements:
            for access in statement.accesses:
                private = private_axes(access) & set(statement.axes)
                if (
                    isinstance(access.reference, Var)
                    and axis not in private
                    and private - set(place.bound)
                ):
                    return Objection(
                        f"{access.reference.name} would need a value for each iteration"
                    )
        inside = replace(place, bound=(*place.bound, axis))
        if isinstance(node, Loop):
            found = _forward(axis, open_)
            if isinstance(node.child, Tile) and node.child.joins:
                found = independence(axis, statements, open_, place.held)
        else:
            is_vector = any(step.lanes > 1 for step in node.steps)
            if is_vector and place.in_vector:
                return Objection("only one axis can lie along a vector")
            if node.aligned and reduced(axis, statements, place.held):
                return Objection("a sum must not depend on where its arrays lie")
            is_innermost = all(set(s.axes) <= set(inside.bound) for s in statements)
            crossing = lockstep.broken(axis, statements, open_) if is_innermost else open_
            found = independence(axis, statements, crossing, place.held)
            inside = replace(
                inside,
                concurrent=tuple(dict.fromkeys((*place.concurrent, axis))),
                alongside=place.alongside or tuple(statements),
                in_tile=True,
                in_vector=is_vector or place.in_vector,
            )
        return found or self.check(node.child, dependences.within(open_, axis), inside)

    def block(self, node: Block, open_: list[Dependence], place: _Place) -> Objection | None:
        statements = placing.under(node, self.statements)
        spanning = [s.number for s in statements if node.axis in s.axes]
        order = [s.number for s in statements]
        if node.axis in place.bound or not spanning:
            return Objection(f"{node.axis.name} is not a free axis")
        if len(spanning) < len(statements):
            first = order.index(spanning[0])
            if order[first : first + len(spanning)] != spanning or place.blocked:
                return Objection(f"statements without {node.axis.name} cannot run once")
            phase = {n: 0 if n in spanning else -1 if i < first else 1 for i, n in enumerate(order)}
            for d in open_:
                if phase[d.source] > phase[d.target]:
                    return Objection("a statement would run before one that it depends on", d)
            place = replace(place, blocked=frozenset({node.axis}), may_thread=False)
        scalars = [a for s in statements for a in s.accesses if isinstance(a.reference, Var)]
        free = {axis for s in statements for axis in s.axes} - set(place.bound)
        for access in scalars:
            private = private_axes(access) & free
            if private and node.axis not in private and not place.blocked:
                return Objection(
                    f"{expression(access.reference)} has nowhere to wait between blocks"
                )
        return _forward(node.axis, dependences.among(open_, spanning)) or self.check(
            node.child, open_, place
        )

    def parallel(self, node: Parallel, open_: list[Dependence], place: _Place) -> Objection | None:
        statements, axes = (
            placing.under(node, self.statements),
            [split.axis for split in node.splits],
        )
        if not place.may_thread:
            return Objection("threads cannot start here")
        for axis in axes:
            if axis in place.bound or any(axis not in s.axes for s in statements):
                return Objection(f"{axis.name} is not a free axis of every statement")
            shared = between_threads(axis, open_, self.nest)
            if found := independence(axis, statements, shared, place.held):
                return found
            for reference in reduced(axis, statements, place.held):
                accesses = (a for s in statements for a in s.accesses if a.reference == reference)
                free = {other for s in statements for other in s.axes} - set(place.bound)
                if len(axes) > 1 or any(private_axes(a) & free for a in accesses):
                    return Objection("a reduction is split among threads along one axis only")
        concurrent = (*place.concurrent, *axes)
        return self.check(
            node.child,
            open_,
            replace(
                place,
                concurrent=concurrent,
                may_thread=False,
                alongside=place.alongside or tuple(statements),
            ),
        )

    def stage(self, node: Stage, open_: list[Dependence], place: _Place) -> Objection | None:
        consumer = self.statements[node.statement]
        used = set(walk.variables(node.operand)) & set(consumer.axes) - set(place.bound)
        if not (
            used == set(node.layout)
            and is_stageable(node.operand, consumer, placing.under(node, self.statements))
            and node.operand in walk.subexpressions(*unconditional(consumer))
        ):
            return Objection(f"{expression(node.operand)} cannot be computed ahead")
        tiles = [
            n for n in tree.nodes(node.child) if isinstance(n, Tile) and n.axis == node.layout[-1]
        ]
        if node.panel and [tile.steps[0].width for tile in tiles] != [node.panel]:
            return Objection("panels must be as wide as the register tile that reads them")
        if node.panel and not _has_own_panels(node, tiles[0]):
            return Objection(f"the tile on {node.layout[-1].name} cannot follow these panels")
        return self.check(node.child, open_, replace(place, may_thread=False))


def _has_own_panels(stage: Stage, tile: Tile) -> bool:
    """A tile keeps its place in one set of panels, so all that it reads must start together."""
    rest = stage.child
    while isinstance(rest, Stage) and rest.statement == stage.statement:
        rest = rest.child
    rivals = (n for n in tree.nodes(rest) if isinstance(n, Stage) and n.panel)
    is_read = any(run.statement == stage.statement for run in tree.runs(tile))
    return is_read and all(rival.layout[-1] != tile.axis for rival in rivals)


def _forward(axis: Var, open_: Iterable[Dependence]) -> Objection | None:
    for d in open_:
        if not d.loose and d.distance(axis)[0] < 0:
            return Objection(f"{axis.name} would run against a dependence", d)
    return None
