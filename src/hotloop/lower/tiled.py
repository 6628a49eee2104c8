"""A register tile as scalar code has it, before `widen` spreads it over copies and lanes."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from hotloop.ir import build
from hotloop.ir.nodes import Body, Const, Expr, For, If, Load, Note, Var
from hotloop.lower.buffers import Panels
from hotloop.plan.tree import Step


@dataclass(frozen=True)
class TiledFor(For):
    steps: tuple[Step, ...] = ()


class Fold(NamedTuple):
    """The loop counts through rows of `width` from zero. Its body calls the place that it has
    reached `row` and `column`, and each of its steps takes whole rows."""

    row: Var
    column: Var
    first_row: Expr
    first_column: int
    width: int


class Layout(NamedTuple):
    """How a tiled loop's steps must meet memory. It travels as notes in the loop's body."""

    panels: Panels | None = None
    aligned: Load | None = None
    streams: tuple[Load, ...] = ()
    fold: Fold | None = None

    def notes(self) -> Body:
        notes = [Note("aligned", (self.aligned, *self.streams))] if self.aligned else []
        if panels := self.panels:
            width = build.const(panels.width)
            notes.append(Note("panels", (panels.origin, width, panels.number, panels.start)))
        if fold := self.fold:
            numbers = map(build.const, (fold.first_column, fold.width))
            notes.append(Note("fold", (fold.row, fold.column, fold.first_row, *numbers)))
        return tuple(notes)


def without_notes(loop: TiledFor) -> tuple[TiledFor, Layout]:
    layout = Layout()
    for stmt in loop.body:
        match stmt:
            case Note("panels", (origin, Const(int(width)), Var() as number, Var() as start)):
                layout = layout._replace(panels=Panels(origin, width, number, start))
            case Note("fold", (Var() as i, Var() as j, top, Const(int(left)), Const(int(width)))):
                layout = layout._replace(fold=Fold(i, j, top, left, width))
            case Note("aligned", (Load() as aligned, *streams)):
                elements = tuple(each for each in streams if isinstance(each, Load))
                layout = layout._replace(aligned=aligned, streams=elements)
    return replace(loop, body=tuple(s for s in loop.body if not isinstance(s, Note))), layout


class Seldom(If):
    """A branch that each lane takes at most once in a loop, so a tile skips it while none does."""
