"""C's types, with the sizes that they have on 64-bit Linux and macOS, and its conversions."""

import re
from typing import Any, NamedTuple

from hotloop.errors import CompileError
from hotloop.foreign import numbers
from hotloop.ir import build
from hotloop.ir.nodes import Expr
from hotloop.ir.types import BOOL, F32, F64, I8, I32, I64, U32, U64, Type

STANDARD = {
    **{
        f"{kind}{manner}{bits}_t": Type(kind, bits)
        for kind in ("int", "uint")
        for manner in ("", "_least")
        for bits in (8, 16, 32, 64)
    },
    **dict.fromkeys(("size_t", "uintptr_t", "uintmax_t"), U64),
    **dict.fromkeys(("ssize_t", "ptrdiff_t", "intptr_t", "intmax_t"), I64),
    **{"float_t": F32, "double_t": F64},
}
_BITS = {"char": 8, "short": 16, "long": 64}


class CType(NamedTuple):
    """`double (*)[n]` has the axes None and `n`. An extent is an expression's syntax tree."""

    element: Type | None  # None for `void`
    axes: tuple[Any, ...] = ()
    is_pointer: bool = False


def spelled(words: list[str]) -> Type | None:
    """The type that keywords such as `unsigned long` name, if it is one that we have."""
    if words in (["float"], ["double"], ["_Bool"]):
        return {"float": F32, "double": F64, "_Bool": BOOL}[words[0]]
    if not set(words) <= {"signed", "unsigned", "int", *_BITS}:
        return None
    bits = next((_BITS[word] for word in words if word in _BITS), 32)
    return Type("uint" if "unsigned" in words else "int", bits)


def promoted(value: Expr) -> Expr:
    return build.cast(value, I32) if value.type.bits < 32 else value


def balanced(left: Expr, right: Expr) -> tuple[Expr, Expr]:
    """The usual arithmetic conversions."""
    left, right = promoted(left), promoted(right)
    type = max(left.type, right.type, key=lambda t: (t.is_float, t.bits, not t.is_signed))
    return numbers.converted(left, type), numbers.converted(right, type)


def letters(text: str) -> list[int]:
    """The bytes within quotes, and a final zero."""
    if "\N{REPLACEMENT CHARACTER}" in text:
        raise CompileError(f"{text} is not UTF-8 text", hint="Save its file as UTF-8.")
    return [*map(ord, text[text.index(text[-1]) + 1 : -1].encode().decode("unicode_escape")), 0]


def constant(text: str) -> Expr | None:
    """A literal number or character."""
    if text.startswith("'"):
        codes = letters(text)
        return promoted(build.const(codes[0], I8)) if len(codes) == 2 else None
    text = text.lower()
    if whole := re.fullmatch(r"(0x[\da-f]+|0b[01]+|\d+)([ul]*)", text):
        digits, suffix = whole.groups()
        value = int(digits, 8) if re.fullmatch(r"0\d+", digits) else int(digits, 0)
        for type in (I32, U32, I64, U64):
            may_be_unsigned = "u" in suffix or digits.startswith("0") or type == U64
            is_allowed = "u" not in suffix if type.is_signed else may_be_unsigned
            if is_allowed and ("l" not in suffix or type.bits == 64):
                if value < 2 ** (type.bits - type.is_signed):
                    return build.const(value, type)
        return None
    if not re.fullmatch(r"[\d.].*[\d.f]", text):
        return None
    digits = text.removesuffix("f")
    number = float.fromhex(digits) if digits.startswith("0x") else float(digits)
    return numbers.literal(number, F64 if digits == text else F32)
