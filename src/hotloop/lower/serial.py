"""Finds the innermost loops that a plan leaves serial, and gives them what help vectors can."""

from collections.abc import Collection
from itertools import count

from hotloop.analysis.scalars import exposed
from hotloop.ir import build, walk
from hotloop.ir.nodes import Allocate, Body, For, Forever, Load, Stmt, Var
from hotloop.lower.ahead import with_values_ahead
from hotloop.lower.compacting import with_compaction
from hotloop.lower.lookahead import SerialLoop
from hotloop.lower.matching import with_mismatches_skipped
from hotloop.lower.skipping import with_skips
from hotloop.lower.tiled import TiledFor
from hotloop.machine.description import Machine

MAX_BUFFER_BYTES = 32 << 10  # of a thread's stack, which may be small


def with_vector_help(
    whole: Body, lasting: Collection[Var], analysed: Collection[Var], machine: Machine
) -> Body:
    """`lasting` variables are read after the body; `analysed` are the axes and the symbols."""
    reads, numbers, buffer_bytes = walk.count_reads(whole), count(), list[int]()

    def helped(stmt: Stmt) -> Body:
        if isinstance(stmt, TiledFor):
            return (stmt,)
        inside = (s for body in walk.bodies(stmt) for s in walk.statements(body))
        inner_loops = [s for s in inside if isinstance(s, (For, Forever))]
        if not isinstance(stmt, For) or any(isinstance(s, For) for s in inner_loops):
            return (walk.map_bodies(stmt, visit),)
        own, changing = walk.count_reads(stmt.body), set(walk.variables_set(stmt.body))
        carried = {var for var in changing if var in lasting or reads[var] > own[var]}
        carried |= changing.intersection(exposed(stmt.body))
        name = f"{stmt.var.name}$serial{next(numbers)}"
        loop = SerialLoop(stmt, name, changing, carried, analysed, machine)
        is_counted = set(walk.variables(stmt.start, stmt.stop)).isdisjoint(changing) and not any(
            isinstance(part, Load) for part in walk.subexpressions(stmt.start, stmt.stop)
        )
        if stmt.var not in analysed or not is_counted:
            return (stmt,)
        if inner_loops:
            return with_mismatches_skipped(loop) or (stmt,)
        if compacted := with_compaction(loop):
            return compacted
        ahead = with_values_ahead(loop) or ()
        buffers = (s for s in walk.statements(ahead) if isinstance(s, Allocate))
        buffer_bytes.extend(build.integer_value(buffer.size_bytes) or 0 for buffer in buffers)
        if ahead and sum(buffer_bytes) <= MAX_BUFFER_BYTES:
            return ahead
        return with_skips(loop) or (stmt,)

    def visit(body: Body) -> Body:
        return tuple(new for stmt in body for new in helped(stmt))

    return visit(whole)
