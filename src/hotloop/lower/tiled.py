"""A register tile as scalar code has it, before `widen` spreads it over copies and lanes."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, Const, For, If, Load, Note, Prefetch, Var
from hotloop.ir.types import I64
from hotloop.lower.buffers import Panels
from hotloop.plan.joining import joinable_elements, pitch
from hotloop.plan.tree import Step


@dataclass(frozen=True)
class TiledFor(For):
    steps: tuple[Step, ...] = ()


class Layout(NamedTuple):
    """How a tiled loop's steps must meet memory. It travels as notes in the loop's body."""

    panels: Panels | None = None
    aligned: Load | None = None
    streams: tuple[Load, ...] = ()

    def notes(self) -> Body:
        notes = [Note("aligned", (self.aligned, *self.streams))] if self.aligned else []
        if panels := self.panels:
            width = build.const(panels.width)
            notes.append(Note("panels", (panels.origin, width, panels.number, panels.start)))
        return tuple(notes)


def without_notes(loop: TiledFor) -> tuple[TiledFor, Layout]:
    layout = Layout()
    for stmt in loop.body:
        match stmt:
            case Note("panels", (origin, Const(int(width)), Var() as number, Var() as start)):
                layout = layout._replace(panels=Panels(origin, width, number, start))
            case Note("aligned", (Load() as aligned, *streams)):
                elements = tuple(each for each in streams if isinstance(each, Load))
                layout = layout._replace(aligned=aligned, streams=elements)
    return replace(loop, body=tuple(s for s in loop.body if not isinstance(s, Note))), layout


class SinglePrefetch(Prefetch):
    """Only a tile's first copy makes it."""


class Seldom(If):
    """A branch that each lane takes at most once in a loop, so a tile skips it while none does."""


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
