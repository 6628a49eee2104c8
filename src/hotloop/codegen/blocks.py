"""Allocates memory. An array stays off the heap if it turns out small and has only one owner."""

from dataclasses import replace

from hotloop.codegen.expressions import evaluate
from hotloop.codegen.writer import Value, Writer
from hotloop.ir import build, walk
from hotloop.ir.nodes import Allocate, Assign, Body, Call, For, Forever, If, Stmt, Var
from hotloop.ir.types import BOOL, POINTER

SMALL_BLOCK_BYTES = 1024
MAX_SMALL_BLOCKS = 16  # in one function, since a thread's stack may be small


def allocate(out: Writer, stmt: Allocate) -> None:
    size = evaluate(out, stmt.size_bytes)
    if stmt.place == "heap":
        data = out.require_pointer(out.service("allocate", "ptr", size, f"i32 {int(stmt.zeroed)}"))
    elif stmt.place == "scratch":
        data = out.require_pointer(out.service("scratch", "ptr", size))
    else:
        room_bytes = build.integer_value(stmt.size_bytes) or SMALL_BLOCK_BYTES
        data = Value(out.stack(room_bytes, 64 if room_bytes > 512 else 16), POINTER)
    if stmt.zeroed and stmt.place != "heap":
        out.line(out.declare("llvm.memset.p0.i64", "void", (data, "i8 0", size, "i1 false")))
    out.write(stmt.array.data, data)


def with_small_blocks_on_stack(body: Body) -> Body:
    """Only blocks that are made in a loop are worth the extra code."""
    inside = list(walk.statements(body))
    calls = [s for s in inside if isinstance(s, Call) and s.function in ("retain", "release")]
    retained = {call.args[0] for call in calls if call.function == "retain"}
    released = {call.args[0] for call in calls} - retained
    loops = (s for s in inside if isinstance(s, (For, Forever)))
    repeated = (s for s in walk.statements(loops) if isinstance(s, Allocate) and s.place == "heap")
    least_bytes = {s.array.data: build.integer_value(s.size_bytes) or 0 for s in repeated}
    chosen = [d for d, size in least_bytes.items() if d in released and size <= SMALL_BLOCK_BYTES]
    flags = {data: Var(f"{data.name} is small", BOOL) for data in chosen[:MAX_SMALL_BLOCKS]}

    def placed(stmt: Stmt) -> Body:
        if isinstance(stmt, Allocate) and (is_small := flags.get(stmt.array.data)):
            test = Assign(is_small, build.op("le", stmt.size_bytes, SMALL_BLOCK_BYTES))
            return test, If(is_small, (replace(stmt, place="stack"),), (stmt,))
        if isinstance(stmt, Call) and stmt.function == "release":
            if isinstance(data := stmt.args[0], Var) and data in flags:
                return (If(build.op("not", flags[data]), (stmt,)),)
        return (walk.map_bodies(stmt, visit),)

    def visit(statements: Body) -> Body:
        return tuple(new for stmt in statements for new in placed(stmt))

    return visit(body) if flags else body
