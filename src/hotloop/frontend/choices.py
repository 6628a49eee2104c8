"""Values that depend on a condition: `x if c else y`, `and` and `or`."""

from collections.abc import Callable, Sequence

from hotloop.frontend import arrays, casts, joins, scalars
from hotloop.frontend.builder import Builder, DeadEnd
from hotloop.frontend.finish import freeze
from hotloop.frontend.frames import RESULT
from hotloop.frontend.values import MaybeNone, Value, is_number, python_bool
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Expr, If, Load, Op, Var


def truth(b: Builder, value: Value) -> Expr:
    if isinstance(value, MaybeNone):
        held, is_set = value.value, casts.truth(b, value.is_set)
        value = choose(b, is_set, lambda: python_bool(casts.truth(b, held)), lambda: False)
    return casts.truth(b, value)


def short_circuit(b: Builder, is_and: bool, operands: Sequence[Callable[..., Value]]) -> Value:
    first = operands[0]()
    if len(operands) == 1:
        return first
    is_bool = is_number(first) and casts.scalar(b, first).dtype == bool
    first = first if is_bool else arrays.settle(b, first)
    test = truth(b, first)
    known = not is_and if is_bool else first

    def stop() -> Value:
        if isinstance(first, MaybeNone) and not is_and:
            return first.value
        return casts.cast(b, known, first.dtype, first.weak) if hasattr(first, "weak") else first

    def go_on() -> Value:
        return short_circuit(b, is_and, operands[1:])

    return choose(b, test, go_on, stop) if is_and else choose(b, test, stop, go_on)


def choose(b: Builder, test: Expr, then: Callable[[], Value], other: Callable[[], Value]) -> Value:
    """`then() if test else other()`, without a branch where both are harmless to evaluate."""
    known = build.integer_value(test)
    if known is not None:
        return then() if known else other()
    b.note_test(test)
    frame = b.frame
    before = frame.variables
    blocks, arrivals = joins.branches(b, (then, other))
    values = [arrival.variables[RESULT] for arrival in arrivals]
    if len(values) == 2 and all(map(is_number, values)) and not frame.source.has_walrus:
        common = joins.opened(joins.join(*values))
        converted = []
        for arrival, value in zip(arrivals, values, strict=True):
            with b.into(arrival.gap):
                converted.append(casts.convert(b, value, common.dtype, common.weak))
            arrival.variables[RESULT] = converted[-1]
        setup = freeze(blocks)
        parts = [part for value in converted for part in value.parts]
        if all(isinstance(stmt, Assign) for stmt in setup):
            roots = parts + [root for stmt in setup for root in walk.expressions(stmt)]
            if all(_is_harmless(b, root, common.dtype == bool) for root in roots):
                b.emit(list(setup))
                frame.variables = before
                return _select(test, *converted)
    b.emit(If(test, blocks[0], blocks[1], at=b.at))
    if not arrivals:
        raise DeadEnd
    live = frame.source.liveness.locals if frame.source.has_walrus else ()
    frame.variables = dict(joins.merge(b, arrivals, [RESULT, *live]))
    return frame.variables.pop(RESULT)


def _select(test: Expr, x: Value, y: Value) -> Value:
    result = scalars.select(test, x, y)
    if y.expr == build.FALSE:
        result.expr = build.op("and", test, x.expr)
    elif x.expr == build.TRUE:
        result.expr = build.op("or", test, y.expr)
    return result


def _is_harmless(b: Builder, expr: Expr, is_test: bool) -> bool:
    """In a test, arithmetic on counters, shapes and arguments is taken not to overflow."""
    for part in walk.subexpressions(expr):
        if isinstance(part, Load) or (isinstance(part, Op) and part.name == "index"):
            return False
    if not build.may_raise(expr):
        return True
    risky = (x for x in walk.subexpressions(expr) if x.type.kind == "pyint" and isinstance(x, Op))
    leaves = (leaf for part in risky for leaf in b.leaves(part))
    return is_test and all(isinstance(leaf, Var) and leaf in b.inputs for leaf in leaves)
