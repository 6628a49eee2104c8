"""Evaluates Python expressions to values, emitting whatever statements they need."""

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from hotloop.frontend import (
    arrays,
    casts,
    comprehensions,
    iteration,
    names,
    operators,
    optionals,
    subscripts,
    summaries,
    texts,
)
from hotloop.frontend.builder import Builder
from hotloop.frontend.choices import choose, short_circuit, truth
from hotloop.frontend.frames import Closure
from hotloop.frontend.values import (
    ARRAYS,
    MaybeNone,
    Scalar,
    Text,
    Value,
    is_constant,
    is_number,
    python_bool,
    type_of,
)
from hotloop.ir.nodes import Expr

# Later passes take time with the square of a tree's depth, so long chains of operators are cut.
LONGEST_CHAIN, LONGEST_SUM = 16, 128
_UNSUPPORTED: dict[type, tuple[str, str]] = {
    ast.Dict: ("a dict", "Use arrays or a named tuple."),
    ast.DictComp: ("a dict", "Use arrays or a named tuple."),
    ast.Set: ("a set", "Use a tuple, or an array of flags."),
    ast.SetComp: ("a set", "Use an array of flags."),
    ast.Yield: ("`yield`", "Fill an array and return it."),
    ast.YieldFrom: ("`yield from`", "Fill an array and return it."),
}


def evaluate(b: Builder, node: ast.expr) -> Value:
    """For a use that a value which may be None cannot serve."""
    return optionals.required(b, evaluate_optional(b, node))


def evaluate_optional(b: Builder, node: ast.expr) -> Value:
    frame = b.frame
    outer, frame.node = frame.node, node
    try:
        rule = _RULES.get(type(node))
        if rule is None:
            what, hint = _UNSUPPORTED.get(type(node), ("this kind of expression", ""))
            raise b.refuse(f"{what} is not supported in a kernel", hint)
        return rule(b, node)
    finally:
        frame.node = outer


def evaluate_all(
    b: Builder, nodes: Sequence[ast.expr], earlier: Sequence[Value] = (), optional: bool = False
) -> list[Any]:
    """Left to right. A value is read before a later operand can overwrite what it reads."""
    values = list(earlier)
    find = evaluate_optional if optional else evaluate
    for node in nodes:
        inner = node.value if isinstance(node, ast.Starred) else node
        if isinstance(inner, (ast.Name, ast.Constant)) or is_constant(values):
            value = find(b, inner)
        else:
            mark, stores, variables = b.mark(), len(b.stored), dict(b.frame.variables)
            old = len(b.allocations)
            value = find(b, inner)
            new = {name for _, name in b.allocations[old:]}
            rebinds = b.frame.source.has_walrus
            if rebinds or any(not storage <= new for storage in b.stored[stores:]):
                b.rewind(mark)
                b.frame.variables = variables
                values = arrays.settle(b, values)
                value = find(b, inner)
        values += iteration.items(b, value) if inner is not node else [value]
    return values


def condition(b: Builder, node: ast.expr) -> Expr:
    """Whether `node` is true."""
    if isinstance(node, ast.BoolOp):
        parts = node.values
        if len(parts) > LONGEST_CHAIN:  # each operand is a branch within the last one's
            halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
            parts = [ast.copy_location(ast.BoolOp(node.op, half), node) for half in halves]
        tests = [lambda part=part: python_bool(condition(b, part)) for part in parts]
        return casts.truth(b, short_circuit(b, isinstance(node.op, ast.And), tests))
    value = evaluate_optional(b, node)
    outer, b.frame.node = b.frame.node, node
    result = truth(b, value)
    b.frame.node = outer
    return result


def _bool_op(b: Builder, node: ast.BoolOp) -> Value:
    operands = [lambda part=part: evaluate_optional(b, part) for part in node.values]
    return short_circuit(b, isinstance(node.op, ast.And), operands)


def _compare(b: Builder, node: ast.Compare) -> Value:
    left = [evaluate_optional(b, node.left)]

    def step(n: int) -> Value:
        right = node.comparators[n]
        if isinstance(right, ast.Set) and isinstance(node.ops[n], (ast.In, ast.NotIn)):
            right = ast.copy_location(ast.Tuple(right.elts, ast.Load()), right)
        x, y = evaluate_all(b, [right], left[-1:], optional=True)
        left.append(arrays.settle(b, y) if n + 1 < len(node.ops) else y)
        return _compared(b, type(node.ops[n]), x, left[-1])

    return short_circuit(b, True, [lambda n=n: step(n) for n in range(len(node.ops))])


def _compared(b: Builder, kind: type, *sides: Value) -> Value:
    optional = next((side for side in sides if isinstance(side, MaybeNone)), None)
    if optional is None or kind not in (ast.Is, ast.IsNot, ast.Eq, ast.NotEq):
        return operators.compare(b, kind, *(optionals.required(b, side) for side in sides))

    def given(outcome: Value) -> Value:
        return _compared(b, kind, *optionals.decided(sides, optional, outcome))

    is_set = casts.truth(b, optional.is_set)
    return choose(b, is_set, lambda: given(optional.value), lambda: given(None))


def _unary(b: Builder, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        return python_bool(casts.negate(condition(b, node.operand)))
    return operators.apply(b, type(node.op), evaluate(b, node.operand))


def _chain_length(node: ast.expr) -> int:
    length = 0
    while isinstance(node, ast.BinOp):
        node, length = node.left, length + 1
    return length


def _binary(b: Builder, node: ast.BinOp) -> Value:
    sides = [node.left, node.right]
    powers = [isinstance(side, ast.BinOp) and isinstance(side.op, ast.Pow) for side in sides]
    # The operands may be translated again, which along a sum would double the time at each term.
    earlier = [] if powers[0] else evaluate_all(b, [sides.pop(0)])
    mark = b.mark() if any(powers) and not b.frame.source.has_walrus else None
    left, right = evaluate_all(b, sides, earlier)
    if _chain_length(node) % LONGEST_SUM == 0:
        left = arrays.settle(b, left)
    if isinstance(node.op, ast.Mod) and isinstance(left, str):
        return texts.percent(b, left, right)
    if isinstance(node.op, ast.Add) and all(isinstance(x, (str, Text)) for x in (left, right)):
        return texts.joined([left, right])
    if mark and (becoming := _powers_that_become_floats(b, node, powers, left, right)):
        b.rewind(mark)
        b.frame.float_powers += becoming
        left, right = evaluate_all(b, sides, earlier)
        del b.frame.float_powers[-len(becoming) :]
    if node in b.frame.float_powers:
        left, right = arrays.settle(b, (left, right))
        is_negative = casts.truth(b, operators.apply(b, ast.Lt, right, 0))
        fraction = partial(operators.apply, b, ast.Pow, b.call(float, left), right)
        return choose(b, is_negative, fraction, partial(operators.apply, b, ast.Pow, left, right))
    return operators.apply(b, type(node.op), left, right)


def _powers_that_become_floats(
    b: Builder, node: ast.BinOp, powers: list[bool], *values: Value
) -> list[ast.expr]:
    """`10 ** n` is an int or a float by the sign of `n`. In `x * 10 ** n` either will do."""
    kinds = [type_of(x)[0].kind for x in values if is_number(x) or isinstance(x, ARRAYS)]
    if not (isinstance(node.op, ast.Div) or "f" in kinds or "c" in kinds):
        return []
    return [
        side
        for side, is_power, x in zip((node.left, node.right), powers, values, strict=True)
        if is_power and isinstance(x, Scalar) and x.weak and x.dtype.kind == "i"
        if not isinstance(getattr(side, "right", None), ast.Constant)
    ]


def _conditional(b: Builder, node: ast.IfExp) -> Value:
    test = condition(b, node.test)
    return choose(b, test, *(partial(evaluate_optional, b, x) for x in (node.body, node.orelse)))


def _slice(b: Builder, node: ast.Slice) -> Value:
    bounds = [part or ast.Constant(None) for part in (node.lower, node.upper, node.step)]
    start, stop, step = evaluate_all(b, bounds, optional=node.step is None)
    return slice(_or_else(b, start, 0), _or_else(b, stop, 2**63 - 1), step)


def _or_else(b: Builder, value: Value, default: int) -> Value:
    if not isinstance(value, MaybeNone):
        return value
    return choose(b, casts.truth(b, value.is_set), lambda: value.value, lambda: default)


def subscripted(b: Builder, node: ast.Subscript, *earlier: Value) -> list[Value]:
    """The values evaluated earlier, then the container and the key."""
    *values, key = evaluate_all(b, [node.value, node.slice], earlier)
    return [*values, optionals.all_required(b, key)]


def _subscript(b: Builder, node: ast.Subscript) -> Value:
    container, key = subscripted(b, node)
    if isinstance(container, ARRAYS) and isinstance(key, ARRAYS) and key.dtype.kind == "b":
        if len(key.shape) == len(container.shape) > 0:
            if wanted := summaries.reductions_of(b, node):
                arrays.check_mask(b, key, container)
                container = arrays.with_errors_raised(b, container)
                mask = arrays.with_shape_of(key, container)
                return b.call(summaries.SUMMARISE, container, mask, wanted)
    return subscripts.get(b, container, key)


def _field(b: Builder, node: ast.FormattedValue) -> Value:
    value = evaluate_optional(b, node.value)
    spec = evaluate(b, node.format_spec) if node.format_spec else ""
    if not isinstance(spec, str):
        raise b.refuse("a format that varies is not supported", "Write it out, as in {x:.3f}.")
    return texts.shown(b, value, chr(node.conversion) if node.conversion > 0 else "", spec)


def _call(b: Builder, node: ast.Call) -> Value:
    function = evaluate(b, node.func)
    keywords = [keyword.arg or "" for keyword in node.keywords]
    if "" in keywords:
        raise b.refuse("`**` in a call is not supported", "Name each keyword argument.")
    operands = [*node.args, *(keyword.value for keyword in node.keywords)]
    earlier = [function]
    if node.args and isinstance(node.args[0], comprehensions.Comprehension):
        is_alone = len(operands) == 1
        first, is_result = comprehensions.as_argument(b, function, node.args[0], is_alone)
        if is_result:
            return first
        earlier, operands = [function, first], operands[1:]
    function, *values = evaluate_all(b, operands, earlier, optional=True)
    count = len(values) - len(keywords)
    return b.call(function, *values[:count], **dict(zip(keywords, values[count:], strict=True)))


def _walrus(b: Builder, node: ast.NamedExpr) -> Value:
    names.bind(b, node.target.id, evaluate_optional(b, node.value))
    return names.read(b, node.target.id)


def closure(b: Builder, node: ast.Lambda | ast.FunctionDef) -> Closure:
    spec = node.args
    positional = [*spec.posonlyargs, *spec.args]
    given = [*zip(reversed(positional), reversed(spec.defaults), strict=False)]
    given += [(arg, x) for arg, x in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if x]
    defaults = {arg.arg: arrays.settle(b, evaluate(b, value)) for arg, value in given}
    return Closure(b.frame.source.inner(node), b.frame, defaults)


_RULES: dict[type, Callable[[Builder, Any], Value]] = {
    ast.Constant: lambda b, node: node.value,
    ast.Name: lambda b, node: names.read(b, node.id),
    ast.Attribute: lambda b, node: names.attribute(b, evaluate(b, node.value), node.attr),
    ast.Subscript: _subscript,
    ast.JoinedStr: lambda b, node: texts.joined(evaluate_all(b, node.values)),
    ast.FormattedValue: _field,
    ast.Tuple: lambda b, node: tuple(evaluate_all(b, node.elts, optional=True)),
    ast.List: lambda b, node: evaluate_all(b, node.elts),
    ast.Slice: _slice,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _bool_op,
    ast.Compare: _compare,
    ast.IfExp: _conditional,
    ast.Call: _call,
    ast.NamedExpr: _walrus,
    ast.Lambda: closure,
    ast.ListComp: lambda b, node: comprehensions.as_list(b, node),
    ast.GeneratorExp: lambda b, node: comprehensions.as_list(b, node),
}
