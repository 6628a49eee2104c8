"""Partial sums: the registers that stand in for an accumulator while tiles reduce into it."""

from collections.abc import Callable
from dataclasses import dataclass

from hotloop.analysis import scalars
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Expr, For, Op, Stmt, Var
from hotloop.ir.types import U8, Type
from hotloop.lower.copies import Copy, Tiles, narrowed
from hotloop.lower.reductions import starting_value
from hotloop.lower.tiled import TiledFor


@dataclass(frozen=True)
class Partials:
    merge: str
    outer_axes: frozenset[Var]
    registers: dict[tuple[Copy, int], Var]

    def register(self, var: Var, copy: Copy, lanes: int, tiles: Tiles) -> Var:
        numbered = tuple(item for item in copy if item[1] or item[0] in self.outer_axes)
        fresh = Var(f"{var.name}.part{next(tiles.numbers)}", var.type.vector(lanes))
        return self.registers.setdefault((numbered, lanes), fresh)

    def settle(self, var: Var, tiles: Tiles, before: list[Stmt], after: list[Stmt]) -> None:
        """Starts the registers off before the loop, and merges them into `var` after it."""
        axes, merge = tiles.axes_of(var), self.merge
        for copy in tiles.copies(axes):
            total = tiles.instance(var, axes, copy)
            mine = [r for (key, _), r in self.registers.items() if narrowed(key, axes) == copy]
            start = starting_value(merge, total)
            before += [Assign(r, build.splat(start, r.type.lanes)) for r in mine]
            for lanes in sorted({register.type.lanes for register in mine}, reverse=True):
                group = [register for register in mine if register.type.lanes == lanes]
                merged = _merged(merge, group, total.type.lanes, after)
                after.append(Assign(total, build.op(merge, total, merged)))


def accumulators(loop: For) -> dict[Var, str]:
    """The variables that the loop touches only to reduce into them, at least once within a tile."""
    inner = list(walk.statements((loop,)))
    tiled = {
        var for stmt in inner if isinstance(stmt, TiledFor) for var in walk.variables_set(stmt.body)
    }
    merges: dict[Var, set[str | None]] = {}
    for stmt in inner if tiled else ():
        reduces = scalars.reduction(stmt) if isinstance(stmt, Assign) else None
        for var in walk.targets(stmt):
            merges.setdefault(var, set()).add(reduces and scalars.MERGES[reduces[0]])
        for var in walk.variables(*((reduces[1],) if reduces else walk.expressions(stmt))):
            merges.setdefault(var, set()).add(None)
    only = {var: found.pop() for var, found in merges.items() if var in tiled and len(found) == 1}
    return {var: merge for var, merge in only.items() if merge}


def narrow_term(var: Var, update: Expr) -> Expr | None:
    """What an integer sum adds, if that is a truth value or at most 16 bits wide."""
    match update:
        case Op("add", (total, term)) if total == var and var.type.is_integer:
            if build.integer_value(term) == 1:
                return build.TRUE
            source = term.args[0] if isinstance(term, Op) and term.name == "cast" else term
            if not source.type.is_float and source.type.bytes <= min(2, var.type.bytes // 4):
                return source
    return None


def folded(terms: Expr, mask: Expr, type: Type, name: Callable[[str, Expr], Expr]) -> Expr:
    """Adds the live terms' lanes to one another while they are still narrow, down to `type`."""
    lanes, narrow = terms.type.lanes, terms.type.scalar
    roomy = U8 if narrow.kind == "bool" else narrow._replace(bits=2 * narrow.bits)
    terms = build.cast(terms, roomy.vector(lanes))
    if mask != build.TRUE:
        zeros = build.splat(build.const(0, roomy), lanes)
        terms = build.select(build.splat(mask, lanes), terms, zeros)
    while terms.type.lanes > type.lanes:
        terms = _halved("add", name("terms", terms))
    return build.cast(terms, type)


def _halved(merge: str, vector: Expr) -> Expr:
    half = vector.type.lanes // 2
    return build.op(merge, *(build.shuffle(vector, vector, range(n, n + half)) for n in (0, half)))


def _merged(merge: str, registers: list[Var], lanes: int, code: list[Stmt]) -> Expr:
    """Folds the registers together, and then their lanes down to `lanes`."""
    total = registers[0]
    code += [Assign(total, build.op(merge, total, register)) for register in registers[1:]]
    while total.type.lanes > lanes:
        value = _halved(merge, total)
        total = Var(total.name, value.type)
        code.append(Assign(total, value))
    return total
