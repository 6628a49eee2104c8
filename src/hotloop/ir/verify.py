"""Checks the IR's typing rules, so that a faulty pass is named before LLVM sees its output."""

from hotloop.errors import InternalError
from hotloop.ir import walk
from hotloop.ir.nodes import Assign, Expr, For, Function, If, Load, Op, Stmt, Store
from hotloop.ir.operations import ALL, COMPARISONS, OTHER
from hotloop.ir.printer import body_text, expression
from hotloop.ir.types import BOOL, I64


def verify(function: Function) -> None:
    for stmt in walk.statements(function.body):
        if not _statement_is_typed(stmt):
            raise InternalError(f"ill-typed statement: {body_text((stmt,)).splitlines()[0]}")
        for expr in walk.subexpressions(*walk.expressions(stmt)):
            if not _expression_is_typed(expr):
                types = ", ".join(str(arg.type) for arg in walk.operands(expr))
                raise InternalError(f"ill-typed expression: {expression(expr)} on {types}")


def _statement_is_typed(stmt: Stmt) -> bool:
    if isinstance(stmt, (Assign, Store)):
        return stmt.target.type == stmt.value.type
    if isinstance(stmt, For):
        return stmt.var.type == stmt.start.type == stmt.stop.type == I64
    return not isinstance(stmt, If) or stmt.condition.type == BOOL


def _expression_is_typed(expr: Expr) -> bool:
    if isinstance(expr, Load):
        return len(expr.indices) == len(expr.array.strides) and all(
            index.type in (I64, I64.vector(expr.lanes)) for index in expr.indices
        )
    if not isinstance(expr, Op):
        return True
    types = [arg.type for arg in expr.args]
    if expr.name == "select":
        return types[0].kind == "bool" and types[1] == types[2] == expr.type
    if expr.name in OTHER:
        return True
    result = BOOL.vector(types[0].lanes) if expr.name in COMPARISONS else types[0]
    return expr.name in ALL and len(set(types)) == 1 and expr.type == result
