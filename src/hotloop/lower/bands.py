"""A `Band`'s blocks: what falls in each, and loops over them in order or in wavefronts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from hotloop.analysis import polyhedra
from hotloop.analysis.affine import Affine
from hotloop.analysis.statements import Statement
from hotloop.ir import build
from hotloop.ir.nodes import Array, Assign, Body, Expr, For, ParallelFor, Stmt, Var
from hotloop.ir.types import I64
from hotloop.lower.bounds import Cut, named
from hotloop.lower.buffers import Buffer, window_buffer
from hotloop.plan.bands import reach
from hotloop.plan.tree import Slab

Statements = Mapping[int, Statement]


def substituted(slab: Slab, values: Mapping[Var, Affine]) -> Slab:
    windows = (w._replace(position=w.position.substituted(values)) for w in slab.windows)
    return slab._replace(windows=tuple(windows))


def pinned(slab: Slab, axis: Var, statements: Statements) -> list[Statement]:
    """Each with `axis` as a further one, which equals its position."""
    placed = []
    for window in slab.windows:
        statement = statements[window.statement]
        domain = statement.domain + polyhedra.equal(Affine.of(axis), window.position)
        placed.append(replace(statement, axes=(*statement.axes, axis), domain=domain))
    return placed


def in_block(slab: Slab, cut: Cut, statements: Statements) -> Statements:
    narrowed = dict(statements)
    for number, position, before, after in slab.windows:
        from_first, to_stop = (c.substituted({cut.axis: position}) for c in cut.constraints)
        domain = (from_first + before, to_stop + after, *narrowed[number].domain)
        narrowed[number] = replace(narrowed[number], domain=polyhedra.system(domain))
    return narrowed


def local_buffer(
    array: Array, slabs: Sequence[Slab], cuts: Sequence[Cut], statements: Statements
) -> Buffer:
    """For the part of a temporary that one block uses."""
    windows: dict[int, tuple[Expr, int]] = {}
    for slab, cut in zip(slabs, cuts, strict=True):
        if found := reach(array, slab, statements):
            axis, before, after = found
            first = build.op("max", build.sub(cut.first, before), 0)
            windows[axis] = (first, slab.largest + before + after)
    return window_buffer(array, windows)


def in_order(cuts: Sequence[Cut], sizes: Sequence[int], body: Body) -> Body:
    for cut, largest in zip(reversed(cuts), reversed(sizes), strict=True):
        code: list[Assign] = []
        count = named(f"{cut.name}$blocks", cut.fewest(largest), code)
        index = Var(f"{cut.name}$block", I64)
        body = (*code, For(index, build.ZERO, count, (*cut.block(index, count), *body)))
    return body


def in_wavefronts(cuts: Sequence[Cut], sizes: Sequence[int], body: Body) -> Body:
    """Blocks whose two indices have the same sum do not depend on each other."""
    code: list[Assign] = []
    down, across = (
        named(f"{c.name}$blocks", c.fewest(n), code) for c, n in zip(cuts, sizes, strict=True)
    )
    wave, task, top = (Var(f"{cuts[0].name}${name}", I64) for name in ("wave", "task", "top"))
    row = build.add(top, task)
    blocks = (*cuts[0].block(row, down), *cuts[1].block(build.sub(wave, row), across))
    tasks = build.sub(build.op("min", build.add(wave, 1), down), top)
    one_wave: tuple[Stmt, ...] = (
        Assign(top, build.op("max", build.add(build.sub(wave, across), 1), 0)),
        ParallelFor(task, tasks, (*blocks, *body)),
    )
    return (*code, For(wave, build.ZERO, build.sub(build.add(down, across), 1), one_wave))
