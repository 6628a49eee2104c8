"""The loops over a `Band`'s blocks: one after another, in wavefronts, or all at once."""

from collections.abc import Sequence

from hotloop.ir import build
from hotloop.ir.nodes import Assign, Body, For, ParallelFor, Stmt, Var
from hotloop.ir.types import I64
from hotloop.lower.bounds import Cut, named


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
