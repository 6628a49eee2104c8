"""A plan is a tree whose inner nodes bind axes and whose leaves run statements.

The textbook matrix product might get this one:

    Parallel(j, i) > Block(k) > Stage(b[k, j]) > Tile(i) > Tile(j) > Hold(c[i, j]) > Loop(k) > Run

A plan says nothing about loop bounds. Those come from the statements' domains, so one tree serves
rectangular, triangular and skewed nests, and any sizes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

from hotloop.analysis.affine import Affine
from hotloop.ir.nodes import Array, Expr, Load, Var
from hotloop.ir.printer import expression

MAX_REDUCTION_CHUNKS = 256
TASKS_PER_THREAD = 4  # so that a slow core or an uneven block does not hold up the rest
MAX_INTERLEAVED_STEP = 16  # elements this far apart are loaded whole and shuffled, not gathered
MOST_FIELDS = 32  # of a record, for a loop over them to be unrolled
COPY = -1  # the number of the statement that fills a stage's buffer


@dataclass(frozen=True)
class Run:
    """Runs a statement. `counters` gives each of its source loops' counters in terms of `axes`:
    statements that share an axis are fused, and a sum of axes is a skew."""

    statement: int
    axes: tuple[Var, ...]
    counters: tuple[Affine, ...]


@dataclass(frozen=True)
class Sequence:
    children: tuple[Plan, ...]


@dataclass(frozen=True)
class Loop:
    axis: Var
    child: Plan


class Step(NamedTuple):
    """So many copies of the body side by side, each so many lanes wide. If `masked`, the last copy
    may be only partly filled."""

    copies: int
    lanes: int = 1
    masked: bool = False

    @property
    def width(self) -> int:
        return self.copies * self.lanes

    @property
    def least(self) -> int:
        """The fewest iterations that must remain for this step to be taken."""
        return self.width - self.lanes + 1 if self.masked else self.width


@dataclass(frozen=True)
class Tile:
    """A loop that takes several iterations at once, in registers. Each step repeats while it
    fits; the last is one copy that fits any remainder.

    It may begin with a short step that makes the vectors of one element `aligned`. Stores to the
    elements that it `streams` then bypass the caches, wherever they are aligned too. If it `joins`,
    it runs on through all the rows of the loop around it whenever those lie end to end in memory.
    Where that is so, the `folded` steps replace both its own and those of the tile around it: their
    vectors hold several rows of a known width.
    """

    axis: Var
    steps: tuple[Step, ...]
    child: Plan
    aligned: Load | None = None
    streams: tuple[Load, ...] = ()
    joins: bool = False
    folded: tuple[Step, ...] = ()


@dataclass(frozen=True)
class Block:
    """Cuts an axis into even blocks of at most `largest`. A statement below that lacks the axis
    runs with the first block or the last. If it `spares_outputs`, unfinished sums wait in scratch
    memory: threads that stored them often would take each other's cache lines."""

    axis: Var
    largest: int
    multiple: int
    child: Plan
    spares_outputs: bool = False


class Split(NamedTuple):
    """Blocks of an axis for threads: no smaller than `smallest` unless the axis is."""

    axis: Var
    multiple: int = 1
    smallest: int = 1
    largest: int | None = None


@dataclass(frozen=True)
class Parallel:
    """One task for each combination of blocks. Earlier splits are cut further first, until the
    threads are busy or a task would span fewer than `task_points` points of the split axes.
    If it splits a reduction, the cut depends on the sizes alone."""

    splits: tuple[Split, ...]
    task_points: int
    child: Plan


class Window(NamedTuple):
    """A statement's instances run with the block that holds their `position`, and again with any
    block that starts at most `before` after it or ends at most `after` short of it."""

    statement: int
    position: Affine
    before: int = 0
    after: int = 0


class Slab(NamedTuple):
    """One direction of a band, cut into even blocks of at most `largest`."""

    name: str
    windows: tuple[Window, ...]
    largest: int


@dataclass(frozen=True)
class Band:
    """Runs all its statements on one block of their data before it moves to the next.

    They keep loops of their own, which the block only narrows. A position that grows with time
    skews the blocks; windows that overlap recompute a temporary's halo. The `local_arrays` exist
    one block at a time. In "wavefront" order, threads share the diagonals of the first two slabs;
    in "parallel" order they share all blocks, `task_points` at least at a time.
    """

    slabs: tuple[Slab, ...]
    order: Literal["serial", "wavefront", "parallel"]
    child: Plan
    local_arrays: tuple[Array, ...] = ()
    summed_arrays: tuple[Array, ...] = ()  # vectors that each thread adds into a copy of
    task_points: int | None = None  # None keeps even independent blocks on one thread


@dataclass(frozen=True)
class Stage:
    """Computes an operand of one statement into a buffer, following the plan `fill`.

    The buffer's axes are `layout`, slowest first. With a `panel` width, the last of them is cut
    into panels that become the slowest axis, so that a register tile reads memory in order.
    """

    statement: int
    operand: Expr
    layout: tuple[Var, ...]
    panel: int | None
    fill: Plan
    child: Plan


@dataclass(frozen=True)
class Hold:
    """Keeps an array element in a register. If `transient`, it never goes to memory at all."""

    element: Load
    child: Plan
    transient: bool = False


@dataclass(frozen=True)
class Fetch:
    """Asks for an element's cache line ahead of its use: for each copy in the tiles around it, or
    just `once`. It `wraps` from the end of the first axis's block to the second's next block."""

    element: Load
    level: int
    child: Plan
    once: bool = False
    wraps: tuple[Var, int, Var] | None = None  # and how far ahead it is along the first


Plan: TypeAlias = Run | Sequence | Loop | Tile | Block | Parallel | Band | Stage | Hold | Fetch


def sequence(children: list[Plan]) -> Plan:
    return children[0] if len(children) == 1 else Sequence(tuple(children))


def loops(axes: tuple[Var, ...] | list[Var], child: Plan) -> Plan:
    for axis in reversed(axes):
        child = Loop(axis, child)
    return child


def children(node: Plan) -> tuple[Plan, ...]:
    if isinstance(node, Sequence):
        return node.children
    return () if isinstance(node, Run) else (node.child,)


def nodes(root: Plan) -> Iterator[Plan]:
    """Parents first, leaving out the plans that fill buffers."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(children(node)))


def rebuilt(root: Plan, change: Callable[[Plan], Plan]) -> Plan:
    """Applies `change` to every node, children first."""
    if isinstance(root, Sequence):
        root = Sequence(tuple(rebuilt(child, change) for child in root.children))
    elif not isinstance(root, Run):
        root = replace(root, child=rebuilt(root.child, change))
    return change(root)


def runs(root: Plan) -> list[Run]:
    return [node for node in nodes(root) if isinstance(node, Run)]


def starts_threads(node: Plan) -> bool:
    if isinstance(node, Band):
        return node.order == "wavefront" or bool(node.task_points)
    return isinstance(node, Parallel)


def is_tiled(node: Plan, in_loop: bool = False) -> bool:
    """Whether a register tile is the last word on every statement that is in a loop."""
    if isinstance(node, (Tile, Run)):
        return isinstance(node, Tile) or not in_loop
    return all(is_tiled(child, in_loop or isinstance(node, Loop)) for child in children(node))


def outline(node: Plan) -> str:
    """The whole plan as indented text; unequal plans read differently."""
    inner = (node.fill, node.child) if isinstance(node, Stage) else children(node)
    lines = [line for child in inner for line in outline(child).split("\n")]
    if isinstance(node, Sequence):
        return "\n".join(lines)
    return "\n".join([_heading(node), *("  " + line for line in lines)])


def _slab_text(slab: Slab) -> str:
    halos = (f" -{w.before}+{w.after}" if w.before or w.after else "" for w in slab.windows)
    places = (f"{window.position}{halo}" for window, halo in zip(slab.windows, halos, strict=True))
    return f"{slab.largest} along ({'; '.join(places)})"


def _steps_text(steps: tuple[Step, ...]) -> str:
    return ", ".join(f"{s.copies}x{s.lanes}{' masked' * s.masked}" for s in steps)


def _heading(node: Plan) -> str:
    match node:
        case Run():
            name = "copy" if node.statement == COPY else f"statement {node.statement + 1}"
            return f"{name} at ({', '.join(map(str, node.counters))})"
        case Loop():
            return f"loop {node.axis.name}"
        case Tile():
            aligned = f", aligned on {expression(node.aligned)}" if node.aligned else ""
            streamed = "".join(f", streaming to {expression(each)}" for each in node.streams)
            manner = aligned + streamed + ", joining rows" * node.joins
            manner += f", or through the rows: {_steps_text(node.folded)}" * bool(node.folded)
            return f"tile {node.axis.name}: {_steps_text(node.steps)}{manner}"
        case Block():
            return f"block {node.axis.name} up to {node.largest} in steps of {node.multiple}"
        case Parallel():
            splits = (
                f"{s.axis.name} {s.smallest}..{s.largest or ''}/{s.multiple}" for s in node.splits
            )
            return f"threads over {', '.join(splits)}, {node.task_points} points or more each"
        case Band():
            kept = "".join(f", keeping {array.name} local" for array in node.local_arrays)
            threads = f", {node.task_points} points or more to a thread" if node.task_points else ""
            return (
                f"{node.order} blocks of {' by '.join(map(_slab_text, node.slabs))}{kept}{threads}"
            )
        case Stage():
            layout = ", ".join(axis.name for axis in node.layout)
            panels = f" in panels of {node.panel}" if node.panel else ""
            return f"pack {expression(node.operand)} as [{layout}]{panels}"
        case Hold():
            return f"hold {expression(node.element)}{', never stored' * node.transient}"
        case Fetch():
            return f"prefetch {expression(node.element)} to L{node.level}{', once' * node.once}"
    return ""
