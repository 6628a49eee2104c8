"""Asks the runtime for the code that serves a site's key."""

from hotloop.codegen import arithmetic
from hotloop.codegen.expressions import evaluate
from hotloop.codegen.frames import words
from hotloop.codegen.writer import Value, Writer, literal
from hotloop.ir.nodes import RunVariant, Var
from hotloop.ir.types import I64, POINTER

VISITS_PER_LOOKUP = 16  # of a site within a loop, while its key stays the same


def find_variant(out: Writer, stmt: RunVariant, key: list[Value]) -> Value:
    site, work = literal(stmt.site, I64), evaluate(out, stmt.iterations)
    return out.require_pointer(out.service("variant", "ptr", site, words(out, key), work))


def recall_variant(out: Writer, stmt: RunVariant, key: list[Value]) -> Value:
    """Uses the last visit's code for the same key. It asks now and then all the same, so that
    the runtime notices a hot shape."""
    name = out.fresh("site ")
    code, left = Var(f"{name} code", POINTER), Var(f"{name} visits left", I64)
    last = [Var(f"{name} key {n}", I64) for n in range(len(key))]
    is_known = arithmetic.compare(out, "ne", out.read(left), 0)
    for var, value in zip(last, key, strict=True):
        is_same = arithmetic.compare(out, "eq", out.read(var), value)
        is_known = arithmetic.binary(out, "and", is_known, is_same)
    ask, done = out.fresh("ask"), out.fresh("known")
    out.write(left, arithmetic.binary(out, "sub", out.read(left), 1))
    out.branch(is_known, done, ask, likely=True)
    with out.side(ask, done):
        found = find_variant(out, stmt, key), literal(VISITS_PER_LOOKUP, I64)
        for var, value in zip((code, left, *last), (*found, *key), strict=True):
            out.write(var, value)
    out.begin(done)
    out.forget((code, left, *last))
    return out.read(code)
