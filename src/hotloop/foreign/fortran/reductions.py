"""Fortran's sums, extremes, searches and products of whole arrays."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hotloop.foreign import numbers
from hotloop.foreign.emitter import Emitter
from hotloop.foreign.fortran import arithmetic, arrays
from hotloop.foreign.fortran.arrays import (
    Lazy,
    Offsets,
    Value,
    axis_of,
    elemental,
    known,
    lazy,
    ranked,
)
from hotloop.ir import build
from hotloop.ir.nodes import Expr
from hotloop.ir.operations import BITWISE
from hotloop.ir.types import BOOL, I32, I64

Fold = Callable[[Lazy, Lazy | None], Value]  # of the terms where the mask, if any, is true
_MIXED_UP = "numbers and logical values are mixed up here"


def limit(name: str, b: Emitter, x: Value) -> Expr:
    if x.type.is_float:
        return build.const(float(getattr(np.finfo(str(x.type)), name)), x.type)
    if name != "max" or x.type == BOOL:
        raise b.refuse("a real argument is needed here")
    return build.const(2 ** (x.type.bits - 1) - 1, x.type)


def _each_chosen(
    b: Emitter, extents: Offsets, mask: Lazy | None, step: Callable[[Offsets], object]
) -> None:
    b.each(extents, lambda at: b.branch(mask.item(at) if mask else build.TRUE, lambda: step(at)))


def _folded(b: Emitter, name: str, terms: Lazy, mask: Lazy | None = None) -> Expr:
    start: Expr = build.const({"mul": 1, "and": -1}.get(name, 0), terms.type)
    if name in ("min", "max"):
        start = limit("max", b, start)
        if name == "max":
            start = numbers.operate("neg" if start.type.is_float else "not", start)
    total = b.variable("total", terms.type, start)

    def step(at: Offsets) -> None:
        b.write(total, build.op(name, total, terms.item(at)))

    _each_chosen(b, terms.extents, mask, step)
    return total


def _reduced(b: Emitter, fold: Fold, terms: Lazy, dim: Value | None, mask: Value | None) -> Value:
    """Folds the whole array, or each line along `dim`."""
    if dim is not None and dim.type == BOOL:
        dim, mask = None, dim
    chosen = None if mask is None else lazy(b, mask)
    if chosen and chosen.type != BOOL:
        raise b.refuse(_MIXED_UP)
    if chosen and chosen.extents:
        arrays.conform(b, terms.extents, chosen.extents)
    n = None if dim is None else axis_of(b, dim, len(terms.extents))
    if n is None or len(terms.extents) == 1:
        return fold(terms, chosen)

    def line(whole: Lazy, at: Offsets) -> Lazy:
        return Lazy(whole.type, (terms.extents[n],), lambda k: whole.item((*at[:n], *k, *at[n:])))

    def item(at: Offsets) -> Any:
        return fold(line(terms, at), chosen and line(chosen, at))

    extents = terms.extents[:n] + terms.extents[n + 1 :]
    with b.apart():  # only for the type
        type = item(tuple(b.variable("t", I64) for _ in extents)).type
    return arrays.stored(b, Lazy(type, extents, item))


def _reduction(
    name: str, b: Emitter, array: Value, dim: Value | None = None, mask: Value | None = None
) -> Value:
    if array.type == BOOL or (array.type.is_float and name in BITWISE):
        raise b.refuse(_MIXED_UP)
    return _reduced(b, partial(_folded, b, name), ranked(b, array), dim, mask)


def _of_truths(name: str, b: Emitter, mask: Value, dim: Value | None = None) -> Value:
    if mask.type != BOOL:
        raise b.refuse(_MIXED_UP)
    return _reduced(b, partial(_folded, b, name), ranked(b, mask), dim, None)


def _norm2(b: Emitter, x: Value, dim: Value | None = None) -> Value:
    """Very large or small elements are scaled by a power of two, so that their squares fit."""
    if not x.type.is_float:
        raise b.refuse("`norm2` needs real arguments")
    ordinary, shift = (400, 600) if x.type.bits == 64 else (40, 90)

    def mapped(function: Callable[[Expr], Expr], terms: Lazy) -> Lazy:
        return replace(terms, item=lambda at: function(terms.item(at)))

    def length(terms: Lazy, _: Lazy | None) -> Expr:
        largest = _folded(b, "max", mapped(partial(build.op, "abs"), terms))

        def factor(exponent: int) -> Expr:
            up, same, down = (build.const(2.0**n, x.type) for n in (exponent, 0, -exponent))
            inside = build.select(build.op("gt", largest, 2.0**ordinary), down, same)
            return b.pin(build.select(build.op("lt", largest, 2.0**-ordinary), up, inside))

        there, back = factor(shift), factor(-shift)
        scaled = mapped(lambda term: b.share(build.mul(term, there)), terms)
        total = _folded(b, "add", mapped(lambda term: build.mul(term, term), scaled))
        return build.mul(build.op("sqrt", total), back)

    return _reduced(b, length, ranked(b, x), dim, None)


def _count(b: Emitter, mask: Value, dim: Value | None = None) -> Value:
    ones = elemental(b, lambda x: build.cast(arithmetic.logical(b, x), I32), mask)
    return _reduction("add", b, ones, dim)


def _dot_product(b: Emitter, vector_a: Value, vector_b: Value) -> Value:
    factors = ranked(b, vector_a, 1), ranked(b, vector_b, 1)
    return _reduction("add", b, elemental(b, partial(arithmetic.OPERATORS["*"], b), *factors))


def _matmul(b: Emitter, matrix_a: Value, matrix_b: Value) -> Value:
    left, right = ranked(b, matrix_a, 1, 2), ranked(b, matrix_b, 1, 2)
    arrays.conform(b, left.extents[-1:], right.extents[:1])
    type = arithmetic.balanced(b, *(build.const(0, x.type) for x in (left, right)))[0].type
    rows = len(left.extents) - 1

    def item(at: Offsets) -> Expr:
        def term(k: Offsets) -> Expr:
            factors = left.item((*at[:rows], *k)), right.item((*k, *at[rows:]))
            return arithmetic.OPERATORS["*"](b, *factors)

        return _folded(b, "add", Lazy(type, right.extents[:1], term))

    return ranked(b, Lazy(type, left.extents[:-1] + right.extents[1:], item))


def _location(
    name: str,
    b: Emitter,
    array: Value,
    dim: Value | None = None,
    mask: Value | None = None,
    *,
    back: Value = build.FALSE,
) -> Value:
    """Of the first element that is "lt" or "gt" all others, or else the first that is "true"."""
    is_last, is_whole = bool(known(b, back)), dim is None or dim.type == BOOL

    def search(terms: Lazy, chosen: Lazy | None) -> Value:
        best, places = (
            b.variable("best", terms.type),
            [b.variable("place", I32) for _ in terms.extents],
        )

        def step(at: Offsets) -> None:
            value, is_first = b.pin(terms.item(at)), build.op("eq", places[0], 0)
            if name == "true":
                wins = value if is_last else build.op("and", value, is_first)
            else:
                is_better = build.op(name[0] + "te"[is_last], value, best)
                ends_nans = build.op(
                    "and", build.op("ne", best, best), build.op("eq", value, value)
                )
                wins = build.any_of((is_first, is_better, ends_nans))
            wins = b.pin(wins)
            b.assign(best, build.select(wins, value, best))
            for place, offset in zip(places, at, strict=True):
                b.assign(place, build.select(wins, build.cast(build.add(offset, 1), I32), place))

        _each_chosen(b, terms.extents, chosen, step)
        return arrays.vector(b, places) if is_whole else places[0]

    return _reduced(b, search, ranked(b, array), dim, mask)


def _findloc(
    b: Emitter,
    array: Value,
    value: Value,
    dim: Value | None = None,
    mask: Value | None = None,
    *,
    back: Value = build.FALSE,
) -> Value:
    equals = arithmetic.OPERATORS[".eqv." if array.type == BOOL else "=="]
    return _location(
        "true", b, elemental(b, partial(equals, b), array, value), dim, mask, back=back
    )


_ON_NUMBERS = {"sum": "add", "product": "mul", "minval": "min", "maxval": "max"}
_ON_NUMBERS |= {"iall": "and", "iany": "or", "iparity": "xor"}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: partial(_reduction, operation) for name, operation in _ON_NUMBERS.items()},
    "any": partial(_of_truths, "or"),
    "all": partial(_of_truths, "and"),
    "parity": partial(_of_truths, "xor"),
    "count": _count,
    "norm2": _norm2,
    "minloc": partial(_location, "lt"),
    "maxloc": partial(_location, "gt"),
    "findloc": _findloc,
    "dot_product": _dot_product,
    "matmul": _matmul,
}
