"""Partial sums: the registers that stand in for an accumulator while tiles reduce into it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import zip_longest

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
        by_lanes: dict[int, dict[Var, Var]] = defaultdict(dict)  # one register for each total
        for copy in tiles.copies(axes):
            total = tiles.instance(var, axes, copy)
            mine = [r for (key, _), r in self.registers.items() if narrowed(key, axes) == copy]
            start = starting_value(merge, total)
            before += [Assign(r, build.splat(start, r.type.lanes)) for r in mine]
            for register in mine:
                first = by_lanes[register.type.lanes].setdefault(total, register)
                after += [Assign(first, build.op(merge, first, register))] * (first != register)
        for width, parts in sorted(by_lanes.items(), reverse=True):
            lanes = next(iter(parts)).type.lanes
            if width > lanes == 1 and len(parts) > 2:
                merged = _merged_together(merge, list(parts.values()), after)
            else:
                merged = [_merged(merge, part, lanes, after) for part in parts.values()]
            pairs = zip(parts, merged, strict=True)
            after += [Assign(total, build.op(merge, total, value)) for total, value in pairs]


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


def _merged(merge: str, total: Var, lanes: int, code: list[Stmt]) -> Expr:
    """Folds the register's lanes down to `lanes`."""
    while total.type.lanes > lanes:
        value = _halved(merge, total)
        total = Var(total.name, value.type)
        code.append(Assign(total, value))
    return total


def _merged_together(merge: str, registers: list[Var], code: list[Stmt]) -> list[Expr]:
    """Folds each register's lanes down to one, in the same order as `_merged`. Each halving puts
    what is left of two registers into one, so that the later ones serve many at once."""
    lanes = half = registers[0].type.lanes
    places = [(register, 0) for register in registers]
    while half := half // 2:
        low = [n if n // half % 2 == 0 else lanes + n - half for n in range(lanes)]
        left = list(dict.fromkeys(register for register, _ in places))
        moves = dict(zip(left[1::2], left[::2], strict=False))
        for a, b in zip_longest(left[::2], left[1::2]):
            high = build.shuffle(a, b or a, (n + half for n in low))
            code.append(Assign(a, build.op(merge, build.shuffle(a, b, low) if b else a, high)))
        places = [(moves[r], lane + half) if r in moves else (r, lane) for r, lane in places]
    return [build.shuffle(register, register, (lane,)) for register, lane in places]
