"""Fits a call's arguments to the parameters that the source declares."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hotloop.errors import HotloopError
from hotloop.foreign import numbers, views
from hotloop.foreign.emitter import Emitter
from hotloop.foreign.routines import Parameter
from hotloop.foreign.views import View
from hotloop.frontend import values
from hotloop.frontend.values import Scalar, Value
from hotloop.ir import build
from hotloop.ir.nodes import Const, Expr
from hotloop.ir.types import BOOL, I64, U64


class ArgumentError(HotloopError, TypeError):
    """An argument is not of the kind that the source declares."""


def mismatch(b: Emitter, parameter: Parameter, value: Value, advice: str = "") -> ArgumentError:
    kind = f"a {parameter.rank}-d array of" if parameter.rank else "a number of type"
    given = "None" if value is None else values.describe(value)
    if isinstance(value, values.View):
        given = f"a {len(value.shape)}-d array of {value.dtype}"
    wanted = f"`{parameter.name}` must be {kind} {parameter.type}"
    return ArgumentError(f"{b.routine}(): {wanted}, not {given}{advice}")


def number(b: Emitter, parameter: Parameter, value: Value) -> Expr:
    if not isinstance(value, Scalar) or value.dtype.kind == "c":
        raise mismatch(b, parameter._replace(rank=0), value)
    return fitted(b, parameter, value.parts[0])


def fitted(b: Emitter, parameter: Parameter, value: Expr) -> Expr:
    """An integer is checked against its type's range, and stays 64 bits wide for subscripts."""
    type = parameter.type
    if value.type.is_float and not type.is_float:
        message = f"{b.routine}(): `{parameter.name}` must be {type}, not {value.type}"
        raise ArgumentError(message)
    if not type.is_integer or value.type == BOOL or value.type == type == U64:
        return b.pin(numbers.converted(value, type), parameter.name)
    wide = b.fresh(parameter.name, I64)
    b.assign(wide, build.cast(value, I64))
    b.fitting[wide] = type
    limits = np.iinfo(str(type))
    low = limits.min if value.type != U64 else 0
    if value.type != type:
        too_high = build.op("gt", wide, min(limits.max, 2**63 - 1))
        outside = build.op("or", build.op("le", wide, max(low - 1, -(2**63))), too_high)
        if low > -(2**63):
            b.check(outside, "OverflowError", f"`{parameter.name}` is {{}}, beyond {type}", wide)
    return build.cast(wide, type)


def array(b: Emitter, parameter: Parameter, value: Value, order: str) -> View:
    """A contiguous array of any rank serves for one of rank 1, and so does a tuple."""
    if isinstance(value, tuple) and parameter.rank == 1:
        items: dict[Any, Expr] = {(n,): number(b, parameter, x) for n, x in enumerate(value)}
        return views.table(b, parameter.name, parameter.type, [len(value)], items)
    if not isinstance(value, values.View) or value.dtype.name != str(parameter.type):
        raise mismatch(b, parameter, value)
    base = value.base
    if len(base.shape) == parameter.rank:
        return views.whole(base)
    if parameter.rank != 1:
        raise mismatch(b, parameter, value)
    if base.shape and value.order != order:
        raise mismatch(b, parameter, value, f", unless that is contiguous in {order} order")
    size = b.dimension(build.fold("mul", [build.ONE, *base.shape]), f"{base.name}.size")
    return views.whole(base._replace(shape=(size,), strides=(build.const(base.element.bytes),)))


def with_extents(
    b: Emitter, name: str, view: View, declared: Sequence[Expr | None], slowest: int
) -> View:
    """Checks the declared extents. Only along the `slowest` axis may the array be longer."""
    axes, limits = list(view.axes), list(view.limits)
    for n, (axis, extent) in enumerate(zip(view.axes, declared, strict=True)):
        if extent is None or view.is_null:
            continue
        axes[n] = axis._replace(extent=extent)
        if axis.extent is not None:
            differs = build.op("lt", axis.extent, extent)
            if n != slowest:
                longer = build.op("gt", axis.extent, build.op("max", extent, 0))
                differs = build.op("or", differs, longer)
            message = f"`{name}` has {{}} elements along axis {n}, but is declared with {{}}"
            b.check(differs, "ValueError", message, axis.extent, extent)
        is_whole = axis.extent == limits[axis.base] and view.origin[axis.base] == build.ZERO
        if is_whole and isinstance(extent, Const) and (build.integer_value(extent) or 0) > 0:
            limits[axis.base] = extent
    return replace(view, axes=tuple(axes), limits=tuple(limits))
