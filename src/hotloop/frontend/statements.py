"""Translates Python statements. One that control cannot get past raises `DeadEnd`."""

import ast
import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

from hotloop.frontend import (
    arrays,
    assignments,
    casts,
    expressions,
    foreign,
    joins,
    loops,
    masks,
    names,
    operators,
    optionals,
    subscripts,
    texts,
)
from hotloop.frontend.builder import Builder, DeadEnd
from hotloop.frontend.expressions import (
    condition,
    evaluate,
    evaluate_all,
    evaluate_optional,
)
from hotloop.frontend.frames import RESULT, Junction
from hotloop.frontend.targets import assign
from hotloop.frontend.values import ARRAYS, Scalar, Value, is_constant, same
from hotloop.ir import build, walk
from hotloop.ir.nodes import Exit, Expr, If, Op, Position

_UNSUPPORTED: dict[type, tuple[str, str]] = {
    ast.Try: ("`try`", "Test for the condition with `if`, or catch outside the kernel."),
    ast.Global: ("`global`", "Keep the value in an array, or return it."),
    ast.Nonlocal: ("`nonlocal`", "Keep the value in an array, or return it."),
    ast.ClassDef: ("`class`", "Use tuples or arrays."),
    ast.Match: ("`match`", "Use `if` and `elif`."),
}
_ITERATORS = {kind.__name__: kind for kind in (zip, enumerate, reversed, map)}
_REDUCING = (ast.Add, ast.Sub, ast.Mult)


def run(b: Builder, body: list[ast.stmt]) -> None:
    frame = b.frame
    for node in body:
        frame.node = node
        if frame.source.is_users:
            b.count_statement()
        if not frame.source.is_library or frame.caller is None:
            b.at = Position(frame.source.file, node.lineno, b.regions)
        rule = _RULES.get(type(node))
        if rule is None:
            what, hint = _UNSUPPORTED.get(type(node), ("this kind of statement", ""))
            raise b.refuse(f"{what} is not supported in a kernel", hint)
        try:
            rule(b, node)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            hint = "Check the types of the values here against docs/language.md."
            raise b.refuse(f"this statement cannot be compiled ({error})", hint) from error


def _assign(b: Builder, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value is None:
        return
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    if len(targets) == 1 and masks.try_update(b, targets[0], node.value, None):
        return
    if not b.frame.source.is_library:
        b.label = getattr(targets[0], "id", "array")
    value, source = evaluate_optional(b, node.value), node.value
    if not b.frame.source.is_library:
        b.label = "array"
    if len(targets) > 1:
        value = arrays.settle(b, value)
    reduces = isinstance(source, ast.BinOp) and isinstance(source.op, ast.Add)
    if isinstance(source, ast.BinOp) and reduces and isinstance(value, Scalar):
        if type(source.left) is type(targets[0]) and _text(source.left) == _text(targets[0]):
            _warn_if_narrow(b, value)
    for target in targets:
        assign(b, target, value, reduces)
        if isinstance(target, ast.Name) and _makes_iterator(b, source):
            b.frame.iterators.add(target.id)


def _makes_iterator(b: Builder, node: ast.expr) -> bool:
    if b.frame.source.is_library:
        return False
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return node.func.id in _ITERATORS and evaluate(b, node.func) is _ITERATORS[node.func.id]
    return isinstance(node, ast.GeneratorExp)


def _text(node: ast.expr) -> str:
    return node.id if isinstance(node, ast.Name) else ast.unparse(node)


def _augmented(b: Builder, node: ast.AugAssign) -> None:
    if masks.try_update(b, node.target, node.value, node.op):
        return
    target, kind = node.target, type(node.op)
    if isinstance(target, ast.Subscript):
        container, key = expressions.subscripted(b, target)
        old = subscripts.get(b, container, key)
        stores = len(b.stored)
        mark = b.mark()
        old, value = evaluate_all(b, [node.value], [old])
        if len(b.stored) > stores and not is_constant(key):  # the key may read what was stored
            b.rewind(mark)
            key = arrays.settle(b, key)
            old, value = evaluate_all(b, [node.value], [subscripts.get(b, container, key)])
    elif isinstance(target, ast.Name):
        old, value = evaluate_all(
            b, [node.value], [optionals.required(b, names.read(b, target.id))]
        )
    else:
        old, value = evaluate_all(b, [target, node.value])
    if isinstance(old, ARRAYS):
        new: Value = arrays.materialise(b, old)
        if kind is ast.MatMult:
            assignments.write_result(b, new, operators.apply(b, kind, new, value), "matmul")
        else:
            assignments.update(b, new, operators.OPERATORS[kind][0], value)
        if isinstance(target, ast.Attribute):
            return
        if isinstance(target, ast.Subscript) and not subscripts.is_advanced(key):
            return
    else:
        if isinstance(old, list) and sum(same(old, x) for x in b.frame.held_values()) > 1:
            raise b.refuse("a list with two names cannot change", "Write x = x + [...].")
        new = operators.apply(b, kind, old, value)
        if kind in (ast.Add, ast.Sub) and isinstance(new, Scalar):
            _warn_if_narrow(b, new)
    if isinstance(target, ast.Subscript):
        subscripts.put(b, container, key, new, kind in _REDUCING)
    else:
        assign(b, target, new, kind in _REDUCING)


def _warn_if_narrow(b: Builder, total: Scalar) -> None:
    pending: list[Expr] = [total.expr]
    while pending and b.frame.branches:
        part = pending.pop()
        if isinstance(part, Op) and part.name in ("add", "sub", "mul", "cast"):
            wraps = part.name == "mul" or part is total.expr
            if wraps and part.name != "cast" and part.type.is_integer and part.type.bits <= 16:
                what = "sum" if part.name != "mul" else "product"
                b.warn(
                    f"this {what} has type {part.type} and wraps around, as in NumPy; "
                    "to widen it, cast an operand, as in np.int64(x)"
                )
                return
            pending += walk.operands(part)


def _if(b: Builder, node: ast.If) -> None:
    test = condition(b, node.test)
    _branch(b, node, test, lambda: run(b, node.body), lambda: run(b, node.orelse))


def _branch(b: Builder, node: ast.stmt, test: Expr, *sides: Callable[[], None]) -> None:
    known = build.integer_value(test)
    if known is not None:
        sides[0 if known else 1]()
        return
    b.note_test(test)
    frame, at = b.frame, b.at
    blocks, arrivals = joins.branches(b, sides)
    b.emit(If(test, blocks[0], blocks[1], at=at))
    b.at, frame.node = at, node
    if not arrivals:
        raise DeadEnd
    frame.variables = joins.merge(b, arrivals, frame.source.liveness.after[node])


def _jump(b: Builder, junction: Junction, variables: dict[str, Value] | None = None) -> None:
    junction.arrivals.append(joins.arrive(b, variables))
    b.emit(Exit(junction.label, at=b.at))
    raise DeadEnd


def _return(b: Builder, node: ast.Return) -> None:
    if isinstance(choice := node.value, ast.IfExp) and b.frame.caller is None:
        # The kernel itself may return values of different kinds.
        sides = [ast.copy_location(ast.Return(side), node) for side in (choice.body, choice.orelse)]
        _branch(b, node, condition(b, choice.test), *(partial(_return, b, side) for side in sides))
    _return_value(b, node, None if node.value is None else evaluate_optional(b, node.value))


def _return_value(b: Builder, node: ast.Return, value: Value) -> None:
    if b.frame.caller is None and (optional := optionals.first_within(value)):
        outcomes = (optionals.decided(value, optional, each) for each in (optional.value, None))
        returns = [partial(_return_value, b, node, outcome) for outcome in outcomes]
        _branch(b, node, casts.truth(b, optional.is_set), *returns)
    _jump(b, b.frame.returns, {RESULT: joins.detach(b, value) if b.frame.loops else value})


def _raise(b: Builder, node: ast.Raise) -> None:
    call = node.exc
    error = call and evaluate(b, call.func if isinstance(call, ast.Call) else call)
    if not (isinstance(error, type) and issubclass(error, BaseException)):
        raise b.refuse("`raise` needs an exception class", 'Write `raise ValueError("why")`.')
    _throw(b, error, call.args if isinstance(call, ast.Call) else [])


def _throw(b: Builder, error: type, arguments: list[ast.expr]) -> None:
    values = evaluate_all(b, arguments, optional=True)
    message = texts.as_text(texts.joined([texts.shown(b, value, "s") for value in values], ", "))
    name = error.__qualname__
    name = name if error.__module__ == "builtins" else f"{error.__module__}:{name}"
    b.check(build.TRUE, name, message.template, *message.values)
    raise DeadEnd


def _assert(b: Builder, node: ast.Assert) -> None:
    if __debug__:
        message = [node.msg] if node.msg else []
        failed = casts.negate(condition(b, node.test))
        _branch(b, node, failed, lambda: _throw(b, AssertionError, message), lambda: None)


def _with(b: Builder, node: ast.With) -> None:
    outside = inside = b.regions
    for item in node.items:
        call = item.context_expr
        manager = evaluate(b, call.func) if isinstance(call, ast.Call) else None
        known = (foreign.package_of(manager), getattr(manager, "__name__", ""))
        if known not in (("hotloop", "counter"), ("numpy", "errstate")) or item.optional_vars:
            raise b.refuse("`with` is supported only for hotloop.counter and np.errstate", "", call)
        if isinstance(call, ast.Call) and known[1] == "counter":
            given = evaluate_all(b, [*call.args, *(keyword.value for keyword in call.keywords)])
            if len(given) != 1 or not isinstance(given[0], str):
                raise b.refuse("a counter takes one name", 'Write hotloop.counter("name").', call)
            inside += (given[0],)
    b.regions = inside
    try:
        run(b, node.body)
    finally:
        b.regions = outside


def _discard(b: Builder, node: ast.Expr) -> None:
    arrays.settle(b, evaluate_optional(b, node.value), arrays=False)


def _delete(b: Builder, node: ast.Delete) -> None:
    for target in node.targets:
        if not isinstance(target, ast.Name):
            raise b.refuse("only names can be deleted", "", target)
        b.frame.variables.pop(target.id, None)


def _define(b: Builder, node: ast.FunctionDef) -> None:
    if node.decorator_list:
        raise b.refuse("a function within a kernel cannot be decorated", "Remove the decorator.")
    b.frame.variables[node.name] = expressions.closure(b, node)


def _import(b: Builder, node: ast.Import | ast.ImportFrom) -> None:
    for alias in node.names:
        module = (node.module or "") if isinstance(node, ast.ImportFrom) else alias.name
        if module not in ("math", "cmath", "numpy"):
            raise b.refuse(f"cannot import {module} here", "Import it at the top of the file.")
        value = importlib.import_module(module)
        found = value if isinstance(node, ast.Import) else names.attribute(b, value, alias.name)
        b.frame.variables[alias.asname or alias.name] = found


_RULES: dict[type, Callable[[Builder, Any], None]] = {
    ast.Assign: _assign,
    ast.AnnAssign: _assign,
    ast.AugAssign: _augmented,
    ast.If: _if,
    ast.For: lambda b, node: loops.translate(b, node, run),
    ast.While: lambda b, node: loops.translate(b, node, run),
    ast.Break: lambda b, node: _jump(b, b.frame.loops[-1][0]),
    ast.Continue: lambda b, node: _jump(b, b.frame.loops[-1][1]),
    ast.Return: _return,
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.With: _with,
    ast.Expr: _discard,
    ast.Pass: lambda b, node: None,
    ast.Delete: _delete,
    ast.FunctionDef: _define,
    ast.Import: _import,
    ast.ImportFrom: _import,
}
