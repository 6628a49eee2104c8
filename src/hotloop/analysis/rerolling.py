"""Rolls up a loop that was unrolled by hand, so that its vectors are contiguous.

for i in range(n):                         for i in range(2 * n):
    y[2 * i] = x[2 * i]            ->          y[i] = x[i]
    y[2 * i + 1] = x[2 * i + 1]
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from hotloop.analysis import scalars
from hotloop.analysis.affine import Affine, canonical, parse
from hotloop.analysis.symbols import COUNTER_SLACK, Symbols
from hotloop.ir import build, walk
from hotloop.ir.nodes import Body, Expr, For, Forever, Op, Scope, Stmt, Var
from hotloop.ir.types import I64

_UNEVEN = Var("#uneven", I64)  # stands for what the new counter cannot express


def rerolled(body: Body, live_out: Collection[Var], symbols: Symbols) -> Body:
    reads = walk.count_reads(body)
    reads.update(live_out)

    def visit(stmt: Stmt) -> Stmt:
        stmt = walk.map_bodies(stmt, lambda inner: tuple(map(visit, inner)))
        return (isinstance(stmt, For) and _rolled_up(stmt, reads, symbols)) or stmt

    return tuple(map(visit, body))


def _rolled_up(loop: For, reads: Counter[Var], symbols: Symbols) -> For | None:
    if any(isinstance(stmt, (For, Forever, Scope)) for stmt in walk.statements(loop.body)):
        return None
    copies = _copies(loop)
    if copies < 2 or symbols.counters.get(loop.var, COUNTER_SLACK) > COUNTER_SLACK / copies:
        return None
    own, inherited = walk.count_reads(loop.body), scalars.exposed(loop.body)
    changing = walk.variables_set(loop.body)
    lasting = {var for var in changing if reads[var] > own[var] or var in inherited}
    body = scalars.without_dead_assignments(loop.body, lasting)
    length, extra = divmod(len(body), copies)
    if extra or not length:
        return None
    pieces = [body[start : start + length] for start in range(0, len(body), length)]
    temporaries = set(changing) - lasting
    if not all(temporaries.isdisjoint(scalars.exposed(piece)) for piece in pieces):
        return None
    divided = [_divided(piece, n, copies, loop.var) for n, piece in enumerate(pieces)]
    are_alike = len({_numbered(piece, temporaries) for piece in divided}) == 1
    if not are_alike or _UNEVEN in walk.variables_read(divided[0]):
        return None
    symbols.counters[loop.var] *= copies
    start, stop = (canonical(build.mul(end, copies)) for end in (loop.start, loop.stop))
    return replace(loop, start=start, stop=stop, body=divided[0])


def _copies(loop: For) -> int:
    """What multiplies the counter in the first subscript that it moves."""
    checks = (e for e in walk.all_expressions(loop.body) if isinstance(e, Op) and e.name == "index")
    forms = (parse(check.args[0]) or Affine() for check in checks)
    return abs(next(filter(None, (form.coefficient(loop.var) for form in forms)), 0))


def _numbered(piece: Body, temporaries: set[Var]) -> Body:
    own = (var for var in walk.variables_set(piece) if var in temporaries)
    return walk.renamed(piece, {var: Var(f"#{n}", var.type) for n, var in enumerate(own)}, {})


def _divided(piece: Body, number: int, copies: int, counter: Var) -> Body:
    """The new counter is `copies` times the old one, plus the piece's `number`."""

    def rule(expr: Expr) -> Expr:
        form = parse(expr)
        if form is None:
            return walk.map_operands(expr, rule)
        slope, excess = divmod(form.coefficient(counter), copies)
        moved = form.without(counter) + (Affine.of(counter) - number) * slope
        return _UNEVEN if excess else moved.expr()

    return walk.rewrite(piece, rule)
