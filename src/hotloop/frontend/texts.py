"""Text with run-time values in it, for `print` and for the messages of exceptions.

The kernel only gathers the values. `runtime/texts.py` has Python format them.
"""

import re
import string
from collections.abc import Iterable

from hotloop.frontend import arrays, casts, operators, views
from hotloop.frontend.builder import Builder
from hotloop.frontend.values import (
    ARRAYS,
    NULL,
    PYTHON_TYPES,
    UNBOUND,
    MaybeNone,
    Scalar,
    Text,
    Value,
    describe,
    is_constant,
)
from hotloop.ir import build
from hotloop.ir.nodes import Call, Expr, If, Op
from hotloop.ir.types import F64, I64

_PERCENT_FIELD = re.compile(r"(%[-+ #0]*\d*(?:\.\d+)?[a-zA-Z%])")


def joined(parts: Iterable[Value], separator: str = "") -> Text | str:
    """Strings and texts, one after another."""
    items = list(parts)
    if all(isinstance(item, str) for item in items):
        return separator.join(items)
    texts = list(map(as_text, items))
    template = as_text(separator).template.join(text.template for text in texts)
    return Text(template, tuple(value for text in texts for value in text.values))


def as_text(text: Text | str) -> Text:
    if isinstance(text, Text):
        return text
    return Text(text.replace("{", "{{").replace("}", "}}"), ())


def shown(b: Builder, value: Value, conversion: str = "", spec: str = "") -> Text | str:
    """`value` as a field of `str.format` shows it, or as `%` does if `spec` is one of its."""
    if is_constant(value) and _PERCENT_FIELD.fullmatch(spec):
        return str(operators.fold(b, str.__mod__, spec, (value,)))
    ending = (f"!{conversion}" if conversion else "") + f":{spec}}}"
    if is_constant(value):
        return str(operators.fold(b, str.format, "{" + ending, value))
    if isinstance(value, Text):
        return value
    if isinstance(value, (tuple, list)):
        opening, closing = "[]" if isinstance(value, list) else ("(", ",)"[len(value) > 1 :])
        return joined([opening, joined([shown(b, x, "r") for x in value], ", "), closing])
    if isinstance(value, MaybeNone) and value.value is UNBOUND:
        return "None"
    if isinstance(value, MaybeNone) and isinstance(value.value, Scalar):
        is_set = build.cast(casts.truth(b, value.is_set), I64)
        kind, words = _number(b, value.value)
        return Text(f"{{optional {kind}{ending}", (is_set, *words))
    if isinstance(value, Scalar):
        kind, words = _number(b, value)
        return Text("{" + kind + ending, words)
    return f"<{describe(value)}>"  # an array's memory is gone by the time a message is read


def _number(b: Builder, value: Scalar) -> tuple[str, tuple[Expr, ...]]:
    kind = PYTHON_TYPES[value.dtype.kind].__name__ if value.weak else f"np.{value.dtype.char}"
    words = [
        build.bitcast(build.cast(part, F64), I64) if part.type.is_float else build.cast(part, I64)
        for part in value.parts
    ]
    return kind, tuple(map(b.pin, words))


def percent(b: Builder, template: str, values: Value) -> Text | str:
    pending = list(values) if isinstance(values, tuple) else [values]
    parts: list[Value] = _PERCENT_FIELD.split(template)
    if sum(field != "%%" for field in parts[1::2]) != len(pending):
        b.fail("TypeError", "the number of values does not suit the format string")
    parts[1::2] = ["%" if f == "%%" else shown(b, pending.pop(0), spec=f) for f in parts[1::2]]
    return joined(parts)


def formatted(b: Builder, template: str, /, *args: Value, **keywords: Value) -> Text | str:
    """`template.format(*args, **keywords)`."""
    parts: list[Value] = []
    following = iter(range(len(template)))
    for literal, name, spec, conversion in string.Formatter().parse(template):
        parts.append(literal)
        if name is not None:
            position = name or str(next(following))
            value = args[int(position)] if position.isdecimal() else keywords[name]
            parts.append(shown(b, value, conversion or "", spec or ""))
    return joined(parts)


def print_(
    b: Builder, *values: Value, sep: Value = " ", end: Value = "\n", flush: Value = False
) -> None:
    if not isinstance(sep, str) or not isinstance(end, str):
        raise b.refuse("print() needs `sep` and `end` as plain strings", "Write them as literals.")
    for position, value in enumerate(values):
        _print(b, value, sep if position + 1 < len(values) else "")
    _print(b, end, "")


def _print(b: Builder, value: Value, end: str) -> None:
    if isinstance(value, MaybeNone) and value.value is not UNBOUND:
        with b.into([]) as present:
            _print(b, value.value, end)
        with b.into([]) as absent:
            _print(b, None, end)
        b.emit(If(casts.truth(b, value.is_set), present, absent, at=b.at))
        return
    if isinstance(value, ARRAYS):
        view = arrays.materialise(b, value)
        dtype = view.dtype.newbyteorder() if view.base.swapped else view.dtype
        address = Op("distance", (views.address(view), NULL), I64)
        field = f"{{array {dtype.str} {len(view.shape)}}}"
        value = Text(field, (address, *view.shape, *views.strides(view)))
    text = as_text(joined([shown(b, value, "s"), end]))
    b.emit(Call("show", text.values, text=text.template, at=b.at))
