"""Fortran's inquiries and rearrangements of whole arrays, and the call to any intrinsic.

Parameters have the standard's names, so keyword arguments bind as Python's do.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hotloop.foreign import numbers, views
from hotloop.foreign.emitter import Emitter
from hotloop.foreign.fortran import arithmetic, arrays, bits, reductions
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
from hotloop.foreign.views import View
from hotloop.ir import build
from hotloop.ir.nodes import Expr
from hotloop.ir.types import BOOL, F64, I32, I64, Type


def call(b: Emitter, name: str, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    name = arithmetic.OLD_NAMES.get(name, name)
    if name in _ELEMENTAL:
        function, listed = _ELEMENTAL[name]
        if (ordered := _in_order(listed.split(), args, keywords)) is not None:
            return elemental(b, partial(function, b), *ordered)
    else:
        whole = partial(_conversion, name) if name in arithmetic.CONVERSIONS else _FUNCTIONS[name]
        if name in _COUNTING and "kind" in keywords:
            others = {key: value for key, value in keywords.items() if key != "kind"}
            return _conversion("int", b, call(b, name, args, others), keywords["kind"])
        try:
            inspect.signature(whole).bind(b, *args, **keywords)
        except TypeError:
            pass
        else:
            return whole(b, *args, **keywords)
    raise b.refuse(f"`{name}` is not supported with these arguments")


def _in_order(
    names: list[str], args: Sequence[Value], keywords: Mapping[str, Value]
) -> list[Value] | None:
    if "..." in names:
        return list(args) if args and not keywords else None
    wanted = [name for name in names[len(args) :] if name[:-1] in keywords or name[-1] != "?"]
    wanted = [name.removesuffix("?") for name in wanted]
    if len(args) > len(names) or set(wanted) != set(keywords):
        return None
    return [*args, *(keywords[name] for name in wanted)]


def is_known(name: str) -> bool:
    tables = arithmetic.OLD_NAMES, _ELEMENTAL, arithmetic.CONVERSIONS, _FUNCTIONS
    return any(name in table for table in tables)


def of_kind(b: Emitter, type: Type, kind: int) -> Type:
    """A kind is a size in bytes, as in gfortran."""
    if kind not in ((4, 8) if type.is_float else (1, 2, 4, 8)):
        raise b.refuse(f"kind {kind} is not supported")
    return type if type == BOOL else type._replace(bits=8 * kind)


def _conversion(name: str, b: Emitter, a: Value, kind: Value | None = None) -> Value:
    prepare, usual = arithmetic.CONVERSIONS[name]
    type = usual or (a.type if a.type.is_float else F64)
    type = type if kind is None else of_kind(b, type, known(b, kind))
    return elemental(b, lambda x: numbers.converted(prepare(b, x), type), a)


def _bounds(name: str, b: Emitter, array: Value, dim: Value | None = None) -> Value:
    if isinstance(array, View):
        axes = [(axis.lower, axis.extent) for axis in array.axes]
    else:
        axes = [(build.ONE, extent) for extent in ranked(b, array).extents]
    found = []
    for lower, extent in axes if dim is None else [axes[axis_of(b, dim, len(axes))]]:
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


def _model(name: str, b: Emitter, x: Value) -> Expr:
    """What the standard's model of numbers says of a type."""
    facts = {"radix": 2, "storage_size": 32 if x.type == BOOL else x.type.bits}
    if x.type.is_float:
        info = np.finfo(str(x.type))
        facts |= {"digits": info.nmant + 1, "precision": info.precision}
        facts |= {"maxexponent": info.maxexp, "minexponent": info.minexp + 1}
        facts["range"] = int(-np.log10(info.tiny))
    elif x.type.is_integer:
        facts |= {"bit_size": x.type.bits, "digits": x.type.bits - 1}
        facts["range"] = len(str(2 ** (x.type.bits - 1))) - 1
    if name not in facts:
        raise b.refuse(f"`{name}` is not defined for {x.type}")
    return build.const(facts[name], I32)


def _transfer(b: Emitter, source: Value, mold: Value) -> Value:
    types = source.type, mold.type
    if (
        not isinstance(source, tuple)
        or not isinstance(mold, tuple)
        or BOOL in types
        or source.type.bits != mold.type.bits
    ):
        raise b.refuse("`transfer` is supported only between two numbers of one size")
    return build.bitcast(source, mold.type)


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


def _transpose(b: Emitter, matrix: Value) -> Value:
    source = ranked(b, matrix, 2)
    return Lazy(source.type, source.extents[::-1], lambda at: source.item(at[::-1]))


def _spread(b: Emitter, source: Value, dim: Value, ncopies: Expr) -> Value:
    inner = lazy(b, source)
    n = axis_of(b, dim, len(inner.extents) + 1)
    extents = (*inner.extents[:n], b.pin(build.cast(ncopies, I64)), *inner.extents[n:])
    return Lazy(inner.type, extents, lambda at: inner.item(at[:n] + at[n + 1 :]))


def _shifted(
    b: Emitter, array: Value, shift: Value, dim: Value, boundary: Value | None = None
) -> Value:
    """Without a `boundary`, what leaves at one end comes in at the other."""
    source = ranked(b, array)
    if not isinstance(shift, tuple) or not shift.type.is_integer:
        raise b.refuse("`shift` must be one integer")
    if boundary is not None and not isinstance(boundary, tuple):
        raise b.refuse("`boundary` must be one value")
    n, by = axis_of(b, dim, len(source.extents)), b.pin(build.cast(shift, I64))
    filling = boundary and b.pin(numbers.converted(boundary, source.type))

    def item(at: Offsets) -> Expr:
        place, extent = build.add(at[n], by), source.extents[n]
        if filling is None:
            return source.item((*at[:n], build.op("mod", place, extent), *at[n + 1 :]))
        value = b.variable("shifted", source.type, filling)
        is_inside = build.op("and", build.op("ge", place, 0), build.op("lt", place, extent))
        b.branch(is_inside, lambda: b.assign(value, source.item((*at[:n], place, *at[n + 1 :]))))
        return value

    return Lazy(source.type, source.extents, item)


def _each_true(b: Emitter, mask: Lazy, step: Callable[[Offsets, Expr], object]) -> Expr:
    """`step` also gets the number of true elements before. Gives their total."""
    count = b.variable("count", I64)

    def counted(at: Offsets) -> None:
        step(at, count)
        b.assign(count, build.add(count, 1))

    b.each(
        mask.extents,
        lambda at: b.branch(arithmetic.logical(b, mask.item(at)), partial(counted, at)),
    )
    return b.pin(count)


def _pack(b: Emitter, array: Value, mask: Value) -> Value:
    source, chosen = ranked(b, array), lazy(b, mask)
    arrays.conform(b, source.extents, chosen.extents or source.extents)
    most = build.fold("mul", map(arrays.size, source.extents))
    packed = views.allocate(b, "packed", source.type, [most], "F")

    def keep(at: Offsets, count: Expr) -> None:
        b.write(packed.element(b, [count]), source.item(at))

    count = _each_true(b, replace(chosen, extents=source.extents), keep)
    return replace(packed, axes=(packed.axes[0]._replace(extent=count),))


def _unpack(b: Emitter, vector: Value, mask: Value, field: Value) -> Value:
    source, chosen = ranked(b, vector, 1), ranked(b, mask)
    filled = elemental(b, lambda _, x: numbers.converted(x, source.type), chosen, field)
    result = arrays.stored(b, filled, "unpacked")
    _each_true(b, chosen, lambda at, count: b.write(result.element(b, at), source.item((count,))))
    return result


def _reshape(b: Emitter, source: Value, shape: Value) -> Value:
    inner = ranked(b, source)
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


_ELEMENTAL = arithmetic.ELEMENTAL | bits.ELEMENTAL
_BOUNDS = ("size", "shape", "lbound", "ubound")
_COUNTING = (*_BOUNDS, "count", "minloc", "maxloc", "findloc")  # these take `kind=`
_MODEL = ("radix", "digits", "precision", "range", "minexponent", "maxexponent")
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **reductions.FUNCTIONS,
    **{name: partial(_bounds, name) for name in _BOUNDS},
    **{name: partial(_model, name) for name in (*_MODEL, "bit_size", "storage_size")},
    "huge": partial(reductions.limit, "max"),
    "tiny": partial(reductions.limit, "tiny"),
    "epsilon": partial(reductions.limit, "eps"),
    "kind": lambda b, x: build.const(4 if x.type == BOOL else x.type.bytes, I32),
    "selected_real_kind": _real_kind,
    "selected_int_kind": _integer_kind,
    "transfer": _transfer,
    "transpose": _transpose,
    "spread": _spread,
    "cshift": lambda b, array, shift, dim=build.ONE: _shifted(b, array, shift, dim),
    "eoshift": lambda b, array, shift, boundary=build.ZERO, dim=build.ONE: _shifted(
        b, array, shift, dim, boundary
    ),
    "reshape": _reshape,
    "pack": _pack,
    "unpack": _unpack,
}
