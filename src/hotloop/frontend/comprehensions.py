"""Comprehensions and generator expressions.

One whose length is known when compiling is unrolled into a list. Any other must go straight into a
function that consumes it, and becomes the loop that this function would run.
"""

import ast
from functools import lru_cache

import numpy as np

from hotloop.frontend import arrays, casts, choices, expressions, iteration, targets, views
from hotloop.frontend.builder import Builder
from hotloop.frontend.frames import Closure
from hotloop.frontend.values import UNBOUND, MaybeNone, Sequence, Value, python_bool
from hotloop.ir import build
from hotloop.limits import MAX_UNROLLED_ITEMS

Comprehension = ast.ListComp | ast.GeneratorExp

# What runs before the loops, for each item, and after.
_EXTREME = "if __total is None or __item {} __total:\n  __total = __item"
_NOT_EMPTY = "if __total is None:\n  raise ValueError('the sequence is empty')\nreturn __total"
_GATHER = """\
__item = __np.asarray(__item)
if __total is None:
  __total = __np.empty((max(len(__first), 1), *__item.shape), __item.dtype)
if __item.shape != __total.shape[1:]:
  raise ValueError('setting an array element with a sequence: the items differ in shape')
if __grows and __count == len(__total):
  __total = __np.concatenate((__total, __total))
__total[__count] = __item
__count += 1"""
_LOOPS: dict[object, tuple[str, str, str]] = {
    sum: ("__total = 0", "__total += __item", "return __total"),
    any: ("pass", "if __item:\n  return True", "return False"),
    all: ("pass", "if not __item:\n  return False", "return True"),
    min: ("__total = None", _EXTREME.format("<"), _NOT_EMPTY),
    max: ("__total = None", _EXTREME.format(">"), _NOT_EMPTY),
    list: ("__total, __count = None, 0", _GATHER, "return __total, __count"),
}
_TAKE_ARRAYS = (np.array, np.asarray, np.sum, np.prod, np.min, np.max, np.mean, np.median)


class _NotUnrolled(Exception):
    """The number of items is known only when the kernel runs."""


def as_argument(
    b: Builder, function: Value, node: Comprehension, is_alone: bool
) -> tuple[Value, bool]:
    """The first argument of a call, or else the result of the whole call and True."""
    is_numpy = isinstance(node, ast.ListComp) and any(function is each for each in _TAKE_ARRAYS)
    consumer = list if is_numpy else function
    is_consumer = is_alone and function is not list and any(function is each for each in _LOOPS)
    if b.frame.source.is_library or not (is_numpy or is_consumer):
        return as_list(b, node), False
    mark, frame = b.mark(), b.frame
    try:
        return as_list(b, node, is_consumed=True), False
    except _NotUnrolled:
        b.rewind(mark)
    source = frame.source.inner(_definition(node, consumer))
    first = expressions.evaluate(b, node.generators[0].iter)
    result = b.call(Closure(source, frame, {}), first, np, len(node.generators) > 1)
    return (_gathered(b, *result), False) if is_numpy else (result, True)


def _gathered(b: Builder, room: MaybeNone | None, count: Value) -> Value:
    """No items give an empty array of the dtype and rank that some would."""
    if room is None or room.value is UNBOUND:
        return []
    held = room.value
    return choices.choose(
        b,
        casts.truth(b, room.is_set),
        lambda: views.subview(b, held, slice(count)),
        lambda: b.call(np.empty, (0,) * len(held.shape), held.dtype),
    )


@lru_cache(maxsize=512)
def _definition(node: Comprehension, consumer: object) -> ast.FunctionDef:
    def parsed(text: str) -> list[ast.stmt]:
        tree = ast.parse(text)
        for part in ast.walk(tree):
            ast.copy_location(part, node)
        return tree.body

    before, each, after = map(parsed, _LOOPS[consumer])
    item = node.elt
    if consumer is list and isinstance(item, ast.ListComp):
        item = ast.Call(
            ast.Attribute(ast.Name("__np", ast.Load()), "array", ast.Load()), [item], []
        )
    body: list[ast.stmt] = [ast.Assign([ast.Name("__item", ast.Store())], item), *each]
    for part in reversed(node.generators):
        for test in reversed(part.ifs):
            body = [ast.If(test, body, [])]
        walked = ast.Name("__first", ast.Load()) if part is node.generators[0] else part.iter
        body = [ast.For(part.target, walked, body, [])]
    (definition,) = parsed("def comprehension(__first, __np, __grows): pass")
    assert isinstance(definition, ast.FunctionDef)
    definition.body = [*before, *body, *after]
    return ast.fix_missing_locations(definition)


def as_list(b: Builder, node: Comprehension, is_consumed: bool = False) -> list[Value]:
    frame = b.frame
    results: list[Value] = []
    bound = frame.source.liveness.assigned(part.target for part in node.generators)
    shadowed = {name: frame.variables.get(name, UNBOUND) for name in bound}
    homes, path = frame.homes, frame.path
    frame.homes = {name: home for name, home in homes.items() if name not in bound}

    def passes(test: ast.expr) -> bool:
        outcome = python_bool(expressions.condition(b, test))
        if not isinstance(outcome, bool) and is_consumed:
            raise _NotUnrolled
        return bool(casts.constant(b, outcome, "a comprehension's condition"))

    def unroll(generators: list[ast.comprehension]) -> None:
        if not generators:
            frame.path = (*path, len(results))
            results.append(arrays.settle(b, expressions.evaluate(b, node.elt), arrays=False))
            return
        walked = expressions.evaluate(b, generators[0].iter)
        if is_consumed and not _is_short(b, walked):
            raise _NotUnrolled
        for item in iteration.items(b, walked):
            if frame.source.is_users:
                b.count_statement()
            targets.assign(b, generators[0].target, item)
            if all(map(passes, generators[0].ifs)):
                unroll(generators[1:])

    try:
        unroll(node.generators)
    finally:
        frame.variables.update(shadowed)
        frame.homes, frame.path = homes, path
    return results


def _is_short(b: Builder, walked: Value) -> bool:
    if isinstance(walked, (tuple, list, str)):
        return True
    sizes = (iteration.length(walked),) if isinstance(walked, Sequence) else arrays.shape_of(walked)
    size = build.integer_value(sizes[0]) if sizes else 0
    return size is not None and size <= MAX_UNROLLED_ITEMS
