"""The loop generator: walks a plan and writes scalar loops that follow it.

Bounds and guards come from projecting each statement's domain onto the axes bound so far. Register
tiles come out as `TiledFor` loops of one iteration at a time, for `widen` to spread.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from hotloop.analysis import polyhedra
from hotloop.analysis.affine import Affine, parse, substitution
from hotloop.analysis.checks import Hazards
from hotloop.analysis.polyhedra import System
from hotloop.analysis.statements import Statement
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, For, Forever, If, Load, Stmt, Store, Var
from hotloop.ir.printer import expression
from hotloop.ir.types import I64
from hotloop.lower import bands, buffers
from hotloop.lower.bounds import Cut, Range, axis_range, named
from hotloop.lower.buffers import Buffer, Panels
from hotloop.lower.flags import with_flags
from hotloop.lower.occupancy import while_it_pays
from hotloop.lower.prefetches import prefetch_of
from hotloop.lower.rows import folded, joined
from hotloop.lower.threads import parallel_loop
from hotloop.lower.tiled import Layout, TiledFor
from hotloop.plan import legality, placing, tree
from hotloop.plan.carrying import carried
from hotloop.plan.tree import (
    COPY,
    Band,
    Block,
    Fetch,
    Hold,
    Loop,
    Parallel,
    Plan,
    Run,
    Sequence,
    Split,
    Stage,
    Tile,
)

Watch = Callable[[Plan, Body], Body]  # may add to the code of each node, as profiling does


@dataclass(frozen=True)
class _Ends:
    """For statements that lack a blocked axis: when they run, and what happens otherwise."""

    axis: Var
    is_first: Expr
    is_last: Expr
    homes: Mapping[Var, tuple[Load, tuple[Var, ...]]]


@dataclass(frozen=True)
class _Place:
    statements: Mapping[int, Statement]
    bound: tuple[Var, ...] = ()
    known: System = ()
    largest: Mapping[Var, int] = field(default_factory=dict)
    panels: Mapping[Var, Panels] = field(default_factory=dict)
    ranges: Mapping[Var, tuple[Expr, Expr]] = field(default_factory=dict)  # of the loops around
    held: Mapping[Load, Var] = field(default_factory=dict)
    ends: _Ends | None = None
    scratch: list[Buffer] | None = None  # collects the buffers below the one that allocates
    depth: int = 0
    in_tile: bool = False
    tallied_width: int | None = None


def _may_idle(tile: Tile, statements: list[Statement], place: _Place) -> bool:
    """Whether it is a lone tile of vectors around loops that data ends."""
    is_plain = not place.panels and not any(isinstance(n, Tile) for n in tree.nodes(tile.child))
    loops = (s for each in statements for s in walk.statements(each.body))
    return (
        is_plain and tile.steps[0].lanes > 1 and any(isinstance(s, (For, Forever)) for s in loops)
    )


def generate(
    plan: Plan,
    statements: Mapping[int, Statement],
    fixed: Mapping[Var, Affine],
    hazards: Hazards,
    watch: Watch | None = None,
) -> Body:
    """`fixed` gives some symbols' values. Accesses made ahead of their statement add `hazards`."""
    place = _Place({number: s.substituted(fixed) for number, s in statements.items()})
    return _Generator(place.statements, statements, fixed, hazards, watch).node(plan, place)


class _Generator:
    def __init__(
        self,
        whole: Mapping[int, Statement],
        general: Mapping[int, Statement],
        fixed: Mapping[Var, Affine],
        hazards: Hazards,
        watch: Watch | None,
    ) -> None:
        self.watch = watch or (lambda node, body: body)
        self.whole = whole
        self.general = general
        self.fixed = fixed
        self.fix = substitution(fixed) if fixed else lambda expr: expr
        self.hazards = hazards
        self.uses: Counter[Var] = Counter()

    def own(self, var: Var) -> Var:
        """Renames it if taken, since one element may be packed or held in several places."""
        self.uses[var] += 1
        return var._replace(name=var.name + "'" * (self.uses[var] - 1))

    def node(self, node: Plan, place: _Place) -> Body:
        """Tests whatever all the statements below require and can be decided by now."""
        statements = placing.under(node, place.statements)
        if all(statement.domain == polyhedra.EMPTY for statement in statements):
            return ()
        first, free = statements[0], set(statements[0].axes) - set(place.bound)
        guards: list[Affine] = []
        for constraint in first.domain:
            if not constraint.uses(free) and all(constraint in s.domain for s in statements[1:]):
                if not polyhedra.implies(place.known, constraint):
                    guards.append(constraint)
                place = replace(place, known=polyhedra.system((*place.known, constraint)))
        body = self.watch(node, self.unguarded(node, place, statements))
        return build.when(build.all_of(guard.condition() for guard in guards), body)

    def unguarded(self, node: Plan, place: _Place, statements: list[Statement]) -> Body:
        match node:
            case Run():
                if place.in_tile:
                    return with_flags(statements[0], place.tallied_width)
                return statements[0].body
            case Sequence():
                return self.sequence(node, place)
            case Loop() | Tile():
                return self.loop(node, place, statements)
            case Block():
                return self.block(node, place, statements)
            case Parallel():
                return self.parallel(node, place, statements)
            case Band():
                return self.band(node, place, statements)
            case Stage():
                return self.stage(node, place)
            case Hold():
                return self.hold(node, place, statements)
            case Fetch():
                prefetch = walk.map_expressions(prefetch_of(node, place.ranges), self.fix)
                return (prefetch, *self.node(node.child, place))

    def element(self, load: Load) -> Load:
        return load._replace(indices=tuple(map(self.fix, load.indices)))

    def loop(self, node: Loop | Tile, place: _Place, statements: list[Statement]) -> Body:
        axis = node.axis
        start, stop, facts = axis_range(axis, statements, place.bound, place.known)
        inside = replace(place, bound=(*place.bound, axis), known=place.known + facts)
        inside = replace(inside, ranges={**place.ranges, axis: (start, stop)})
        if isinstance(node, Tile) and not place.in_tile and _may_idle(node, statements, place):
            singly = self.node(node.child, inside)
            inside = replace(inside, in_tile=True, tallied_width=node.steps[0].width)
            body = self.node(node.child, inside)
            tiled = TiledFor(axis, start, stop, body, steps=node.steps, at=statements[0].at)
            lasting = {*legality.reduced(axis, statements), *place.held.values()}
            return while_it_pays(tiled, singly, lasting)
        inside = replace(inside, in_tile=place.in_tile or isinstance(node, Tile))
        body, at = self.node(node.child, inside), statements[0].at
        test = body[0] if len(body) == 1 else None
        invariant = None
        if isinstance(test, If) and isinstance(test.condition, Var) and not test.otherwise:
            if test.condition not in walk.variables_set(body):
                invariant, body = test.condition, test.then
        loop = For(axis, start, stop, body, at=at)
        if isinstance(node, Tile):
            aligned = node.aligned and self.element(node.aligned)
            layout = Layout(place.panels.get(axis), aligned, tuple(map(self.element, node.streams)))
            loop = TiledFor(axis, start, stop, body + layout.notes(), steps=node.steps, at=at)
            if isinstance(node.child, Tile) and node.child.folded and invariant is None:
                return folded(loop, node.child.folded)
        elif isinstance(node.child, Tile) and node.child.joins and invariant is None:
            return joined(loop)
        return build.when(invariant or build.TRUE, (loop,))

    def sequence(self, node: Sequence, place: _Place) -> Body:
        ends = place.ends
        spans = [
            ends is None or any(ends.axis in s.axes for s in placing.under(c, place.statements))
            for c in node.children
        ]
        if ends is None or all(spans) or not any(spans):
            return tuple(stmt for child in node.children for stmt in self.node(child, place))
        parts = [self.node(child, place) for child in node.children]
        first, last = spans.index(True), len(spans) - spans[::-1].index(True)
        opening, middle, closing = (
            sum(p, ()) for p in (parts[:first], parts[first:last], parts[last:])
        )
        # A scalar waits at the level of its innermost private axis.
        here = {v: home for v, (home, axes) in ends.homes.items() if set(axes) <= set(place.bound)}
        here = {v: home for v, home in here.items() if v in walk.variables_set(opening)}
        restore = tuple(Assign(var, home) for var, home in here.items())
        save = tuple(Store(home, var) for var, home in here.items())
        return (
            *(build.when(ends.is_first, opening, restore) if opening else ()),
            *middle,
            *(build.when(ends.is_last, closing, save) if closing or save else ()),
        )

    def cut(
        self,
        axis: Var,
        multiple: int,
        place: _Place,
        statements: list[Statement],
        code: list[Assign],
    ) -> Cut:
        whole = axis_range(axis, statements, place.bound, place.known)
        return Cut.of(axis, axis.name + "$" * place.depth, whole, multiple, code)

    def within(self, cut: Cut, largest: int | None, place: _Place) -> _Place:
        statements = {
            number: replace(s, domain=polyhedra.system(cut.constraints + s.domain))
            if cut.axis in s.axes
            else s
            for number, s in place.statements.items()
        }
        limit = {cut.axis: max(largest, cut.multiple)} if largest else {}
        known = place.known + cut.facts
        return replace(
            place, statements=statements, known=known, largest={**place.largest, **limit}
        )

    def block(self, node: Block, place: _Place, statements: list[Statement]) -> Body:
        code: list[Assign] = []
        cut = self.cut(node.axis, node.multiple, place, statements, code)
        count = named(f"{cut.name}$blocks", cut.fewest(node.largest), code)
        if count == build.ONE:
            return self.node(node.child, place)
        index = Var(f"{cut.name}$block", I64)
        inside = replace(self.within(cut, node.largest, place), depth=place.depth + 1)
        waiting: list[Buffer] = []
        if any(node.axis not in statement.axes for statement in statements):
            homes = {}
            general = [self.general[statement.number] for statement in statements]
            held = {*place.held, *(n.element for n in tree.nodes(node) if isinstance(n, Hold))}
            for var, axes, output in carried(node.axis, general, place.bound):
                # A held output's register would overwrite it.
                home = None if output in held or node.spares_outputs else output
                if home is None:
                    tiles = [
                        n.axis
                        for n in tree.nodes(node)
                        if isinstance(n, Tile) and n.steps[0].lanes > 1
                    ]
                    layout = sorted(axes, key=tiles.__contains__)
                    logical = placing.buffer_element(var, layout)
                    waiting.append(self.buffer(logical, layout, None, place, statements))
                homes[var] = (self.element(home) if home else waiting[-1].element, axes)
            is_last = build.op("eq", index, build.sub(count, 1))
            inside = replace(
                inside, ends=_Ends(node.axis, build.op("eq", index, 0), is_last, homes)
            )
        opening, inside = self.reserve(waiting, inside)
        body = (*cut.block(index, count), *self.node(node.child, inside))
        return (*code, *self.setup(waiting, opening, inside), For(index, build.ZERO, count, body))

    def parallel(self, node: Parallel, place: _Place, statements: list[Statement]) -> Body:
        code: list[Assign] = []
        cuts = [
            self.cut(split.axis, split.multiple, place, statements, code) for split in node.splits
        ]
        general = [self.general[statement.number] for statement in statements]
        merges = {
            place.held[reference] if isinstance(reference, Load) else reference: merge
            for reference, merge in legality.reduced(
                node.splits[0].axis, general, place.held
            ).items()
        }
        inside = replace(place, depth=place.depth + 1)
        for cut, split in zip(cuts, node.splits, strict=True):
            inside = self.within(cut, None if merges else split.largest, inside)
        return (*code, *parallel_loop(node, cuts, merges, self.node(node.child, inside)))

    def band(self, node: Band, place: _Place, statements: list[Statement]) -> Body:
        code: list[Assign] = []
        axes = [Var(f"{slab.name}$band{place.depth or ''}", I64) for slab in node.slabs]
        slabs = [bands.substituted(slab, self.fixed) for slab in node.slabs]
        wholes = [
            axis_range(axis, bands.pinned(slab, axis, place.statements), place.bound, place.known)
            for slab, axis in zip(slabs, axes, strict=True)
        ]
        shares, inner_code = [], code
        if node.task_points:
            shares = [
                Cut.of(a, f"{a.name}$share", r, 1, code) for a, r in zip(axes, wholes, strict=True)
            ]
            wholes, inner_code = [Range(s.first, s.stop, s.whole.facts) for s in shares], []
        cuts = [Cut.of(a, a.name, r, 1, inner_code) for a, r in zip(axes, wholes, strict=True)]
        inside = replace(place, depth=place.depth + 1)
        for slab, cut in zip(slabs, cuts, strict=True):
            narrowed = bands.in_block(slab, cut, inside.statements)
            inside = replace(inside, statements=narrowed, known=inside.known + cut.facts)
        in_registers = {
            n.element.array for n in tree.nodes(node) if isinstance(n, Hold) and n.transient
        }
        arrays = (array for array in node.local_arrays if array not in in_registers)
        local = [bands.local_buffer(array, node.slabs, cuts, self.general) for array in arrays]
        is_outermost, inside = self.reserve(local, inside)
        body = self.node(node.child, inside)
        body = (*self.setup(local, is_outermost, inside), *body)
        sizes = [slab.largest for slab in node.slabs]
        if node.order == "wavefront":
            body = bands.in_order(cuts[2:], sizes[2:], body)
            return (*code, *bands.in_wavefronts(cuts[:2], sizes[:2], body))
        body = (*inner_code, *bands.in_order(cuts, sizes, body))
        if not node.task_points:
            return body
        accesses = (a for s in statements for a in self.general[s.number].accesses)
        free = {axis for statement in statements for axis in statement.axes} - set(place.bound)
        merges = {
            a.reference: a.merge
            for a in accesses
            if isinstance(a.reference, Var) and a.merge and not legality.private_axes(a) & free
        }
        splits = tuple(Split(axis, 1, size) for axis, size in zip(axes, sizes, strict=True))
        threads = Parallel(splits, node.task_points, node.child)
        return (*code, *parallel_loop(threads, shares, merges, body, node.summed_arrays))

    def buffer(
        self,
        logical: Load,
        axes: list[Var],
        panel: int | None,
        place: _Place,
        statements: list[Statement],
    ) -> Buffer:
        ranges = [axis_range(axis, statements, place.bound, place.known) for axis in axes]
        whole = [self.whole[statement.number] for statement in statements]
        most = []
        for axis in axes:
            anywhere: Range = axis_range(axis, whole, (), ())
            length = build.sub(anywhere.stop, anywhere.start)
            most.append(
                build.op("min", length, place.largest[axis]) if axis in place.largest else length
            )
        logical = logical._replace(array=logical.array._replace(data=self.own(logical.array.data)))
        return buffers.buffer(logical, axes, ranges, most, panel)

    def reserve(self, wanted: list[Buffer], place: _Place) -> tuple[bool, _Place]:
        """Also says whether these are the outermost buffers, which allocate for all."""
        if place.scratch is not None:
            place.scratch.extend(wanted)
            return False, place
        return bool(wanted), replace(place, scratch=list(wanted) or None)

    def setup(self, wanted: list[Buffer], is_outermost: bool, place: _Place) -> Body:
        allocation = buffers.allocation(place.scratch or []) if is_outermost else ()
        return (*allocation, *(stmt for each in wanted for stmt in each.setup))

    def stage(self, node: Stage, place: _Place) -> Body:
        consumer = place.statements[node.statement]
        logical = placing.buffer_element(node.operand, node.layout)
        buffer = self.buffer(logical, list(node.layout), node.panel, place, [consumer])
        specialised = replace(node, operand=self.fix(node.operand))
        copy, consumer = placing.staged(specialised, consumer, place.bound, buffer.element)
        for load in walk.subexpressions(specialised.operand):
            if isinstance(load, Load):
                self.require_inside(load, place.known + copy.domain)
        is_outermost, inside = self.reserve([buffer], place)
        if buffer.panels:
            inside = replace(inside, panels={**place.panels, node.layout[-1]: buffer.panels})
        fill = self.node(node.fill, replace(inside, statements={COPY: copy}, ends=None))
        body = self.node(
            node.child, replace(inside, statements={**place.statements, node.statement: consumer})
        )
        return (*self.setup([buffer], is_outermost, inside), *fill, *body)

    def hold(self, node: Hold, place: _Place, users: list[Statement]) -> Body:
        element = self.element(node.element)
        register = self.own(Var(f"held {expression(node.element)}", element.type))
        # A remainder's total may not exist if there is no remainder.
        names = set(walk.variables(*node.element.indices))
        is_lone = not users[1:] and not place.bound and bool(names)
        runs = self.hazards.projected(users[0].domain) if is_lone else ()
        if not node.transient:
            self.require_inside(element, (*place.known, *runs))
        statements = {
            n: placing.with_replaced(s, {element: register}) for n, s in place.statements.items()
        }
        inside = replace(place, statements=statements, held={**place.held, node.element: register})
        body: tuple[Stmt, ...] = self.node(node.child, inside)
        if node.transient:
            return (Assign(register, build.const(0, register.type)), *body)
        held = Assign(register, element), *body, Store(element, register)
        return build.when(build.all_of(each.condition() for each in runs), held)

    def require_inside(self, element: Load, where: System) -> None:
        for index, size in zip(element.indices, element.array.shape, strict=True):
            position, extent = parse(index), parse(size)
            assert position is not None and extent is not None
            self.hazards.require_within(where, position, Affine(), extent.substituted(self.fixed))
