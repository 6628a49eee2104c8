"""Fortran's inquiries, reductions and other functions of whole arrays.

Parameters have the standard's names, so keyword arguments bind as Python's do.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from hotloop.foreign import numbers
from hotloop.foreign.emitter import Emitter
from hotloop.foreign.fortran import arithmetic, arrays
from hotloop.foreign.fortran.arrays import Lazy, Offsets, Value, elemental, lazy
from hotloop.foreign.views import View
from hotloop.ir import build
from hotloop.ir.nodes import Expr
from hotloop.ir.types import BOOL, I32, I64, Type


def call(b: Emitter, name: str, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    name = arithmetic.OLD_NAMES.get(name, name)
    if name in arithmetic.ELEMENTAL:
        function, listed = arithmetic.ELEMENTAL[name]
        names = listed.split()
        wanted = names[len(args) :] if "..." not in names else []
        if (
            set(wanted) == set(keywords)
            and (len(args) <= len(names) or "..." in names)
            and (args or wanted)
        ):
            return elemental(b, partial(function, b), *args, *(keywords[key] for key in wanted))
    else:
        whole = partial(_conversion, name) if name in arithmetic.CONVERSIONS else _FUNCTIONS[name]
        try:
            inspect.signature(whole).bind(b, *args, **keywords)
        except TypeError:
            pass
        else:
            return whole(b, *args, **keywords)
    raise b.refuse(f"`{name}` is not supported with these arguments")


def is_known(name: str) -> bool:
    tables = arithmetic.OLD_NAMES, arithmetic.ELEMENTAL, arithmetic.CONVERSIONS, _FUNCTIONS
    return any(name in table for table in tables)


def known(b: Emitter, value: Value) -> int:
    number = build.integer_value(value) if isinstance(value, tuple) else None
    if number is None:
        raise b.refuse("a constant integer is needed here")
    return number


def of_kind(b: Emitter, type: Type, kind: int) -> Type:
    """A kind is a size in bytes, as in gfortran."""
    if kind not in ((4, 8) if type.is_float else (1, 2, 4, 8)):
        raise b.refuse(f"kind {kind} is not supported")
    return type if type == BOOL else type._replace(bits=8 * kind)


def _conversion(name: str, b: Emitter, a: Value, kind: Value | None = None) -> Value:
    prepare, type = arithmetic.CONVERSIONS[name]
    type = type if kind is None else of_kind(b, type, known(b, kind))
    return elemental(b, lambda x: numbers.converted(prepare(b, x), type), a)


def _array(b: Emitter, value: Value, *ranks: int) -> Lazy:
    found = lazy(b, value)
    if not found.extents or (ranks and len(found.extents) not in ranks):
        raise b.refuse(f"an array{f' of rank {ranks[-1]}' if ranks else ''} is needed here")
    return found


def _axis(b: Emitter, dim: Value, rank: int) -> int:
    if not 1 <= (number := known(b, dim)) <= rank:
        raise b.refuse(f"`dim` must be from 1 to {rank}")
    return number - 1


def _bounds(name: str, b: Emitter, array: Value, dim: Value | None = None) -> Value:
    if isinstance(array, View):
        axes = [(axis.lower, axis.extent) for axis in array.axes]
    else:
        axes = [(build.ONE, extent) for extent in _array(b, array).extents]
    found = []
    for lower, extent in axes if dim is None else [axes[_axis(b, dim, len(axes))]]:
        if extent is None and name != "lbound":
            raise b.refuse("the last extent of an assumed-size array is unknown")
        value = lower if extent is None or name == "lbound" else arrays.size(extent)
        if extent is not None and name == "ubound":
            value = build.add(lower, build.sub(extent, 1))
        found.append(value)
    if name == "size":
        return build.cast(build.fold("mul", found), I32)
    found = [build.cast(value, I32) for value in found]
    return arrays.vector(b, found) if dim is None else found[0]


def _limit(name: str, b: Emitter, x: Value) -> Expr:
    if x.type.is_float:
        return build.const(float(getattr(np.finfo(str(x.type)), name)), x.type)
    if name != "max" or x.type == BOOL:
        raise b.refuse("a real argument is needed here")
    return build.const(2 ** (x.type.bits - 1) - 1, x.type)


def _real_kind(b: Emitter, p: Value = build.ZERO, r: Value = build.ZERO) -> Expr:
    digits, exponent = known(b, p), known(b, r)
    kinds = (
        kind
        for kind, *most in ((4, 6, 37), (8, 15, 307))
        if digits <= most[0] and exponent <= most[1]
    )
    return build.const(next(kinds, 16), I32)


def _integer_kind(b: Emitter, r: Value) -> Expr:
    kinds = (kind for kind in (1, 2, 4, 8) if 10 ** known(b, r) < 2 ** (8 * kind - 1))
    return build.const(next(kinds, 16), I32)


def _folded(b: Emitter, name: str, terms: Lazy, mask: Lazy | None = None) -> Expr:
    start: Expr = build.const(name in ("mul", "and"), terms.type)
    if name in ("min", "max"):
        start = _limit("max", b, start)
        if name == "max":
            start = numbers.operate("neg" if start.type.is_float else "not", start)
    total = b.variable("total", terms.type, start)

    def step(at: Offsets) -> None:
        chosen = mask.item(at) if mask else build.TRUE
        b.branch(chosen, lambda: b.write(total, build.op(name, total, terms.item(at))))

    b.each(terms.extents, step)
    return total


def _reduction(
    name: str, b: Emitter, array: Value, dim: Value | None = None, mask: Value | None = None
) -> Value:
    if dim is not None and dim.type == BOOL:
        dim, mask = None, dim
    terms, chosen = _array(b, array), None if mask is None else lazy(b, mask)
    if (terms.type == BOOL) != (name in ("and", "or")) or (chosen and chosen.type != BOOL):
        raise b.refuse("numbers and logical values are mixed up here")
    if chosen and chosen.extents:
        arrays.conform(b, terms.extents, chosen.extents)
    if dim is None or len(terms.extents) == 1:
        return _folded(b, name, terms, chosen)
    n = _axis(b, dim, len(terms.extents))

    def line(whole: Lazy, at: Offsets) -> Lazy:
        return Lazy(whole.type, (terms.extents[n],), lambda k: whole.item((*at[:n], *k, *at[n:])))

    def item(at: Offsets) -> Expr:
        return _folded(b, name, line(terms, at), chosen and line(chosen, at))

    return arrays.stored(b, Lazy(terms.type, terms.extents[:n] + terms.extents[n + 1 :], item))


def _count(b: Emitter, mask: Value, dim: Value | None = None) -> Value:
    ones = elemental(b, lambda x: build.cast(arithmetic.logical(b, x), I32), mask)
    return _reduction("add", b, ones, dim)


def _dot_product(b: Emitter, vector_a: Value, vector_b: Value) -> Value:
    factors = _array(b, vector_a, 1), _array(b, vector_b, 1)
    return _reduction("add", b, elemental(b, partial(arithmetic.OPERATORS["*"], b), *factors))


def _matmul(b: Emitter, matrix_a: Value, matrix_b: Value) -> Value:
    left, right = _array(b, matrix_a, 1, 2), _array(b, matrix_b, 1, 2)
    arrays.conform(b, left.extents[-1:], right.extents[:1])
    type = arithmetic.balanced(b, *(build.const(0, x.type) for x in (left, right)))[0].type
    rows = len(left.extents) - 1

    def item(at: Offsets) -> Expr:
        def term(k: Offsets) -> Expr:
            factors = left.item((*at[:rows], *k)), right.item((*k, *at[rows:]))
            return arithmetic.OPERATORS["*"](b, *factors)

        return _folded(b, "add", Lazy(type, right.extents[:1], term))

    return _array(b, Lazy(type, left.extents[:-1] + right.extents[1:], item))


def _transpose(b: Emitter, matrix: Value) -> Value:
    source = _array(b, matrix, 2)
    return Lazy(source.type, source.extents[::-1], lambda at: source.item(at[::-1]))


def _spread(b: Emitter, source: Value, dim: Value, ncopies: Expr) -> Value:
    inner = lazy(b, source)
    n = _axis(b, dim, len(inner.extents) + 1)
    extents = (*inner.extents[:n], b.pin(build.cast(ncopies, I64)), *inner.extents[n:])
    return Lazy(inner.type, extents, lambda at: inner.item(at[:n] + at[n + 1 :]))


def _cshift(b: Emitter, array: Value, shift: Value, dim: Value = build.ONE) -> Value:
    source = _array(b, array)
    if not isinstance(shift, tuple) or not shift.type.is_integer:
        raise b.refuse("`shift` must be one integer")
    n, by = _axis(b, dim, len(source.extents)), b.pin(build.cast(shift, I64))

    def item(at: Offsets) -> Expr:
        wrapped = build.op("mod", build.add(at[n], by), source.extents[n])
        return source.item((*at[:n], wrapped, *at[n + 1 :]))

    return Lazy(source.type, source.extents, item)


def _reshape(b: Emitter, source: Value, shape: Value) -> Value:
    inner = _array(b, source)
    extents = tuple(build.cast(size, I64) for size in arrays.items(b, shape).values())

    def item(at: Offsets) -> Expr:
        flat, offsets = at[-1], []
        for offset, extent in zip(at[-2::-1], extents[-2::-1], strict=True):
            flat = build.add(build.mul(flat, extent), offset)
        for extent in inner.extents[:-1]:
            offsets.append(build.op("mod", flat, extent))
            flat = build.op("floordiv", flat, extent)
        return inner.item((*offsets, flat))

    return Lazy(inner.type, extents, item)


def _location(name: str, b: Emitter, array: Value, dim: Value | None = None) -> Value:
    source = _array(b, array, 1)
    best, place = b.variable("best", source.type), b.variable("place", I32)

    def step(at: Offsets) -> None:
        value = b.pin(source.item(at))
        is_first = build.op("or", build.op("eq", place, 0), build.op("ne", best, best))
        wins = b.pin(build.op("or", is_first, build.op(name, value, best)))
        b.assign(best, build.select(wins, value, best))
        b.assign(place, build.select(wins, build.cast(build.add(at[0], 1), I32), place))

    b.each(source.extents, step)
    return arrays.vector(b, [place]) if dim is None else place


_REDUCTIONS = {"sum": "add", "product": "mul", "minval": "min", "maxval": "max"}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: partial(_bounds, name) for name in ("size", "shape", "lbound", "ubound")},
    **{name: partial(_reduction, operation) for name, operation in _REDUCTIONS.items()},
    "any": lambda b, mask, dim=None: _reduction("or", b, mask, dim),
    "all": lambda b, mask, dim=None: _reduction("and", b, mask, dim),
    "count": _count,
    "minloc": partial(_location, "lt"),
    "maxloc": partial(_location, "gt"),
    "huge": partial(_limit, "max"),
    "tiny": partial(_limit, "tiny"),
    "epsilon": partial(_limit, "eps"),
    "kind": lambda b, x: build.const(4 if x.type == BOOL else x.type.bytes, I32),
    "selected_real_kind": _real_kind,
    "selected_int_kind": _integer_kind,
    "dot_product": _dot_product,
    "matmul": _matmul,
    "transpose": _transpose,
    "spread": _spread,
    "cshift": _cshift,
    "reshape": _reshape,
}
