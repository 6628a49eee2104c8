"""Random plans: a random change of coordinates, then random edits that legality accepts."""

from dataclasses import replace
from itertools import groupby

from hotloop.analysis.affine import Affine
from hotloop.ir import walk
from hotloop.ir.nodes import Load, Var
from hotloop.ir.types import I64
from hotloop.plan import legality, placing, tree, verify
from hotloop.plan.tree import (
    Band,
    Block,
    Hold,
    Loop,
    Parallel,
    Run,
    Sequence,
    Slab,
    Split,
    Stage,
    Step,
    Tile,
    Window,
)
from hotloop.schedule.search import source_order

BLOCK_SIZES = (1, 2, 3, 5, 8, 20)


def random_plan(rng, nest):
    plan = source_order(nest)
    if not nest.statements:
        return plan
    for _ in range(rng.choice((0, 3, 6))):
        moved = nested(_random_runs(rng, nest))
        if not verify.objection(nest, moved):
            plan = moved
            break
    editor = _Editor(rng, nest, plan)
    for _ in range(rng.choice((6, 15, 40))):
        edited = editor.somewhere(plan)
        if edited is not plan and not verify.objection(nest, edited):
            plan = edited
    return plan


def with_small_blocks(rng, node):
    """A plan stays right however finely it is cut."""
    if isinstance(node, Run):
        return node
    if isinstance(node, Sequence):
        return Sequence(tuple(with_small_blocks(rng, child) for child in node.children))
    node = replace(node, child=with_small_blocks(rng, node.child))
    if isinstance(node, Block):
        return replace(node, largest=rng.choice(BLOCK_SIZES))
    if isinstance(node, Parallel):
        return replace(node, task_points=1)
    if isinstance(node, Band):
        slabs = tuple(slab._replace(largest=rng.choice(BLOCK_SIZES)) for slab in node.slabs)
        return replace(node, slabs=slabs, task_points=node.task_points and 1)
    return node


def nested(runs, depth=0):
    """Neighbours share a loop wherever they have the same axis."""
    children = []
    for axis, group in groupby(runs, lambda run: run.axes[depth : depth + 1]):
        sharing = list(group)
        children += [Loop(axis[0], nested(sharing, depth + 1))] if axis else sharing
    return tree.sequence(children)


def _random_runs(rng, nest):
    axes, counters = {}, {}
    for statement in nest.statements:
        for depth, loop in enumerate(statement.loops):
            if loop in axes:
                continue
            axes[loop] = Var(f"axis{depth}", I64) if rng.random() < 0.8 else loop
            counter = Affine.of(axes[loop]) * rng.choice((1, 1, 1, 1, -1))
            if depth and rng.random() < 0.25:
                counter += Affine.of(axes[statement.loops[depth - 1]]) * rng.choice((1, -1, -2))
            counters[loop] = counter + rng.choice((0, 0, 0, -1, -2, 1))
    return [
        Run(s.number, tuple(map(axes.get, s.loops)), tuple(map(counters.get, s.loops)))
        for s in nest.statements
    ]


def _with_node(root, old, new):
    if root is old:
        return new
    if isinstance(root, Sequence):
        return Sequence(tuple(_with_node(child, old, new) for child in root.children))
    return root if isinstance(root, Run) else replace(root, child=_with_node(root.child, old, new))


class _Editor:
    def __init__(self, rng, nest, plan):
        self.rng = rng
        self.statements = placing.statements_of(nest, plan)

    def somewhere(self, plan):
        node = self.rng.choice([n for n in tree.nodes(plan) if not isinstance(n, Run)] or [plan])
        axes = [n.axis for n in tree.nodes(node) if isinstance(n, (Loop, Tile))]
        edits = (self.tile, self.sink) * 3 + (self.block, self.parallel, self.hold, self.stage)
        edits += (self.band,)
        edited = axes and self.rng.choice(edits)(node, list(dict.fromkeys(axes)))
        return _with_node(plan, node, edited) if edited else plan

    def steps(self):
        lanes, copies = self.rng.choice((1, 1, 2, 4, 8)), self.rng.choice((1, 2, 2, 3, 4))
        is_masked = lanes > 1 and self.rng.random() < 0.5
        counts = [count for count in (copies, copies // 2) if count > 1 and count >= lanes // 4]
        wide = [Step(count, lanes, is_masked and self.rng.random() < 0.5) for count in counts]
        ending = [Step(1, lanes, True)] if is_masked else [Step(1, lanes), Step(1)]
        return tuple(dict.fromkeys(wide + ending))

    def tile(self, node, axes):
        if not isinstance(node, Loop):
            return None
        steps, element = self.steps(), self.output(node)
        if element is None or steps[0].lanes == 1 or self.rng.random() < 0.7:
            return Tile(node.axis, steps, node.child)
        streams = self.rng.choice(
            ((), (element,), tuple(dict.fromkeys(self.output(node) for _ in range(3))))
        )
        return Tile(node.axis, steps, node.child, element, streams=streams)

    def sink(self, node, axes):
        """Interchanges a node with the one below it, or distributes it over a sequence."""
        if not isinstance(node, (Loop, Tile, Block)) or isinstance(node.child, (Run, Stage)):
            return None
        if not isinstance(node.child, Sequence):
            return replace(node.child, child=replace(node, child=node.child.child))
        children = list(node.child.children)
        cut = self.rng.randrange(1, len(children))
        halves = (children[:cut], children[cut:])
        return Sequence(tuple(replace(node, child=tree.sequence(half)) for half in halves))

    def block(self, node, axes):
        largest, multiple = self.rng.choice(BLOCK_SIZES), self.rng.choice((1, 1, 2, 4))
        return Block(self.rng.choice(axes), largest, multiple, node)

    def parallel(self, node, axes):
        choice = self.rng.choice
        chosen = self.rng.sample(axes, min(choice((1, 1, 2)), len(axes)))
        splits = (Split(axis, choice((1, 4)), choice((1, 4)), choice((None, 6))) for axis in chosen)
        return Parallel(tuple(splits), choice((1, 4)), node)

    def band(self, node, axes):
        choice, slabs = self.rng.choice, []
        for number in range(choice((1, 2))):
            depth, skew, windows = choice((0, 1, -1)), choice((0, 0, 1, 2)), []
            for run in tree.runs(node):
                place = Affine.of(run.axes[min(depth, len(run.axes) - 1)]) if run.axes else Affine()
                place += Affine.of(run.axes[0]) * skew if run.axes else 0
                windows.append(Window(run.statement, place + choice((0, len(windows)))))
            slabs.append(Slab(f"slab{number}", tuple(windows), choice(BLOCK_SIZES)))
        order = choice(("serial", "parallel", "wavefront")[: 1 + len(slabs)])
        task_points = choice((None, 1)) if order == "parallel" else None
        return Band(tuple(slabs), order, node, task_points=task_points)

    def consumer(self, node):
        return self.statements[self.rng.choice(tree.runs(node)).statement]

    def output(self, node):
        written = [a.reference for a in self.consumer(node).accesses if a.writes]
        elements = [reference for reference in written if isinstance(reference, Load)]
        return self.rng.choice(elements) if elements else None

    def hold(self, node, axes):
        element = self.output(node)
        return element and Hold(element, node)

    def stage(self, node, axes):
        consumer = self.consumer(node)
        parts = walk.subexpressions(*legality.unconditional(consumer))
        operands = [part for part in parts if legality.is_stageable(part, consumer, [consumer])]
        operand = operands and self.rng.choice(operands)
        layout = [axis for axis in axes if operand and axis in walk.variables(operand)]
        if not layout:
            return None
        self.rng.shuffle(layout)
        readers = [n for n in tree.nodes(node) if isinstance(n, Tile) and n.axis == layout[-1]]
        panel = readers[0].steps[0].width if readers and self.rng.random() < 0.7 else None
        steps = readers[0].steps if panel else self.steps()
        copy = Run(tree.COPY, tuple(layout), tuple(map(Affine.of, layout)))
        fill = tree.loops(layout[:-1], Tile(layout[-1], steps, copy))
        return Stage(consumer.number, operand, tuple(layout), panel, fill, node)
