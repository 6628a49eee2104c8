"""A register tile as scalar code has it, before `widen` spreads it over copies and lanes."""

from dataclasses import dataclass, replace

from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, For, Load, Prefetch, Var
from hotloop.ir.types import I64
from hotloop.lower.buffers import Panels
from hotloop.plan.joining import joinable_elements, pitch
from hotloop.plan.tree import Step


@dataclass(frozen=True)
class TiledFor(For):
    steps: tuple[Step, ...] = ()
    panels: Panels | None = None
    aligned: Load | None = None
    streams: tuple[Load, ...] = ()

    def layout_variables(self) -> list[Var]:
        """Those that the fields above read, where `walk` neither sees nor renames them."""
        found = (self.panels and self.panels.origin, self.aligned, *self.streams)
        return list(walk.variables(*(expr for expr in found if expr is not None)))


class SinglePrefetch(Prefetch):
    """Only a tile's first copy makes it."""


def joined(rows: For) -> Body:
    """Where the rows lie end to end, there is one of them, as long as all together."""
    match rows.body:
        case (TiledFor() as inner,) if rows.var not in walk.variables(inner.start, inner.stop):
            elements = joinable_elements(inner.body, rows.var, inner.var)
        case _:
            elements = None
    if not elements:
        return (rows,)
    height, width = build.sub(rows.stop, rows.start), build.sub(inner.stop, inner.start)
    gaps = (build.op("eq", pitch(e, rows.var), build.mul(width, e.type.bytes)) for e in elements)
    is_dense = build.all_of((build.op("gt", height, 0), *gaps))
    row_stop, column_stop = (Var(f"{loop.var.name}$joined", I64) for loop in (rows, inner))
    whole = build.add(inner.start, build.mul(height, width))
    return (
        Assign(row_stop, build.select(is_dense, build.add(rows.start, 1), rows.stop)),
        Assign(column_stop, build.select(is_dense, whole, inner.stop)),
        replace(rows, stop=row_stop, body=(replace(inner, stop=column_stop),)),
    )
