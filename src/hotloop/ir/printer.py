"""Prints IR as Python, for people to read."""

from collections.abc import Iterable, Iterator

from hotloop.ir.build import ZERO
from hotloop.ir.nodes import (
    Allocate,
    Assign,
    Body,
    Call,
    Const,
    Decline,
    Exit,
    Expr,
    For,
    Forever,
    Function,
    If,
    Load,
    Op,
    ParallelFor,
    Prefetch,
    Raise,
    RunVariant,
    Scope,
    Stmt,
    Store,
    Var,
)

_INFIX = {
    **{"or": ("|", 2), "xor": ("^", 3), "and": ("&", 4), "shl": ("<<", 5), "shr": (">>", 5)},
    **{"add": ("+", 6), "sub": ("-", 6), "mul": ("*", 7), "div": ("/", 7)},
    "ratio": ("/", 7),
    **{"floordiv": ("//", 7), "mod": ("%", 7)},
    **{"lt": ("<", 1), "le": ("<=", 1), "gt": (">", 1), "ge": (">=", 1)},
    **{"eq": ("==", 1), "ne": ("!=", 1)},
}


def expression(expr: Expr, binding: int = 0) -> str:
    """`binding` is how tightly the surrounding operator binds."""
    if isinstance(expr, Var):
        return expr.name.replace("$", "_")
    if isinstance(expr, Const):
        return repr(bool(expr.value) if expr.type.kind == "bool" else expr.value)
    if isinstance(expr, Load):
        return _element(expr)
    if expr.name in _INFIX:
        symbol, level = _INFIX[expr.name]
        left, right = expr.args
        if symbol == "+" and isinstance(right, Const) and right.type.is_signed:
            if isinstance(right.value, int) and right.value < 0:
                symbol, right = "-", right._replace(value=-right.value)
        text = f"{expression(left, level + (level == 1))} {symbol} {expression(right, level + 1)}"
        return f"({text})" if level < binding else text
    if expr.name == "splat" or (expr.name == "cast" and _keeps_value(expr)):
        return expression(expr.args[0], binding)
    if expr.name == "index":
        return f"checked({expression(expr.args[0])})"
    return f"{expr.type.scalar if expr.name == 'cast' else expr.name}({_listed(expr.args)})"


def _keeps_value(cast: Op) -> bool:
    return all(type.is_signed and type.bits == 64 for type in (cast.type, cast.args[0].type))


def _listed(exprs: Iterable[Expr]) -> str:
    return ", ".join(map(expression, exprs))


def _element(load: Load) -> str:
    text = f"{load.array.name}[{_listed(load.indices) or '()'}]"
    options = [str(load.lanes)] * (load.lanes > 1)
    options += [f"where={expression(load.mask)}"] if load.mask is not None else []
    return f"vector({', '.join([text, *options])})" if options else text


def function_text(function: Function) -> str:
    lines = [f"def {function.name}(...):", *_block(function.body)]
    if function.results:
        lines.append(f"    return {_listed(function.results)}")
    return "\n".join(lines) + "\n"


def body_text(body: Body) -> str:
    return "\n".join(line for stmt in body for line in _lines(stmt))


def _block(body: Body) -> Iterator[str]:
    return ("    " + line for line in (body_text(body) or "pass").split("\n"))


def _lines(stmt: Stmt) -> Iterator[str]:
    match stmt:
        case Assign() | Store():
            note = "  # streaming" if isinstance(stmt, Store) and stmt.streams else ""
            yield f"{expression(stmt.target)} = {expression(stmt.value)}{note}"
        case If():
            yield f"if {expression(stmt.condition)}:"
            yield from _block(stmt.then)
            if stmt.otherwise:
                yield "else:"
                yield from _block(stmt.otherwise)
        case For():
            bounds = (
                [stmt.stop] if (stmt.start, stmt.step) == (ZERO, 1) else [stmt.start, stmt.stop]
            )
            step = f", {stmt.step}" if stmt.step != 1 else ""
            manner = "parallel" if stmt.independent else "range"
            yield f"for {expression(stmt.var)} in {manner}({_listed(bounds)}{step}):"
            yield from _block(stmt.body)
        case ParallelFor():
            yield f"for {expression(stmt.var)} in parallel({expression(stmt.tasks)}):"
            yield from _block(stmt.body)
        case Forever():
            yield "while True:"
            yield from _block(stmt.body)
        case Scope():
            yield f"with scope({stmt.label!r}):"
            yield from _block(stmt.body)
        case Exit():
            yield f"leave({stmt.label!r})"
        case Raise():
            values = f".format({_listed(stmt.values)})" if stmt.values else ""
            yield f"raise {stmt.error}({stmt.message!r}{values})"
        case Allocate():
            yield f"{stmt.array.name} = allocate({expression(stmt.size_bytes)}, {stmt.place!r})"
        case Call():
            results = f"{_listed(stmt.results)} = " if stmt.results else ""
            yield f"{results}{stmt.function}({_listed(stmt.args)})"
        case Prefetch():
            yield f"prefetch({expression(stmt.target)}, level={stmt.level})"
        case RunVariant():
            yield f"if not run_variant({stmt.site}, key=[{_listed(stmt.key)}]):"
            yield from _block(stmt.fallback)
        case Decline():
            yield "return run_as_written()"
