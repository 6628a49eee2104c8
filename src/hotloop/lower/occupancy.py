"""Gives up on a tile for a while when most of its lanes only wait for a few long loops."""

from collections.abc import Collection
from dataclasses import replace

from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Expr, For, If, Stmt, Var
from hotloop.ir.types import I32, I64
from hotloop.lower.tiled import TiledFor

LEAST_LIVE_LANES = 4  # with fewer, one iteration at a time is quicker
MISPREDICTION_TURNS = 8  # of a lone iteration's loop, which is what leaving it costs
STEPS_PER_BLOCK = 4
PAUSED_BLOCKS = 32
MOST_CREDIT = 1 << 20

# In turns of a lone iteration's loop, times the tile's width.
GAIN = Var("$gain", I32)


def tally(flag: Var, width: int) -> Stmt:
    """For each turn of a loop: what a live lane saves, less every lane's share of the cost."""
    cost = min(LEAST_LIVE_LANES, width // 2)
    change = build.select(flag, build.const(width - cost, I32), build.const(-cost, I32))
    return Assign(GAIN, build.add(GAIN, change))


def while_it_pays(tiled: TiledFor, singly: Body, lasting: Collection[Expr]) -> Body:
    """`singly` is the same body without flags. The two share only the `lasting` variables, since
    the tile makes vectors of the others."""
    assigned = (stmt.target for stmt in walk.statements(singly) if isinstance(stmt, Assign))
    own = {var: Var(f"{var.name}$singly", var.type) for var in assigned if var not in lasting}
    singly = walk.renamed(singly, own, {})
    name, width = tiled.var.name, tiled.steps[0].width
    first, stop, credit, pause = (
        Var(f"{name}${n}", I64) for n in ("from", "to", "credit", "pause")
    )
    block = STEPS_PER_BLOCK * width
    earned: Expr = build.add(build.cast(GAIN, I64), MISPREDICTION_TURNS * width * block)
    in_vectors = (
        Assign(GAIN, build.const(0, I32)),
        replace(tiled, start=first, stop=stop),
        Assign(credit, build.op("min", build.add(credit, earned), MOST_CREDIT)),
        If(
            build.op("lt", credit, 0),
            (Assign(credit, build.ZERO), Assign(pause, build.const(PAUSED_BLOCKS))),
        ),
    )
    paused = Assign(pause, build.sub(pause, 1)), For(tiled.var, first, stop, singly, at=tiled.at)
    body = (
        Assign(stop, build.op("min", build.add(first, block), tiled.stop)),
        If(build.op("gt", pause, 0), paused, in_vectors),
    )
    blocks = For(first, tiled.start, tiled.stop, body, block, at=tiled.at)
    return Assign(credit, build.ZERO), Assign(pause, build.ZERO), blocks
