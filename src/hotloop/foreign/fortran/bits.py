"""Fortran's elemental intrinsics on the bits of integers."""

from functools import partial

from hotloop.foreign import numbers
from hotloop.foreign.emitter import Emitter
from hotloop.foreign.fortran.arithmetic import Function, balanced
from hotloop.ir import build
from hotloop.ir.nodes import Expr


def _unsigned(b: Emitter, value: Expr, *others: Expr) -> list[Expr]:
    """All in the first one's width."""
    if not all(each.type.is_integer for each in (value, *others)):
        raise b.refuse("operations on bits need integers")
    type = value.type._replace(kind="uint")
    return [b.share(build.cast(each, type)) for each in (value, *others)]


def _logical(name: str, b: Emitter, *operands: Expr) -> Expr:
    operands = tuple(balanced(b, *operands))
    return build.cast(numbers.operate(name, *_unsigned(b, *operands)), operands[0].type)


def _shifted(name: str, b: Emitter, value: Expr, places: Expr) -> Expr:
    return build.cast(numbers.operate(name, *_unsigned(b, value, places)), value.type)


def _shifted_with_sign(b: Emitter, value: Expr, places: Expr) -> Expr:
    return numbers.operate("shr", *(build.cast(x, value.type) for x in _unsigned(b, value, places)))


def _shifted_either_way(b: Emitter, value: Expr, places: Expr) -> Expr:
    value, places = b.share(value), b.share(places)
    left, right = (_shifted(name, b, value, build.op("abs", places)) for name in ("shl", "shr"))
    return build.select(build.op("lt", places, 0), right, left)


def _low_ones(count: Expr) -> Expr:
    return build.sub(numbers.operate("shl", build.const(1, count.type), count), 1)


def _rotated(b: Emitter, value: Expr, places: Expr, size: Expr | None = None) -> Expr:
    size = b.share(build.cast(size or build.const(value.type.bits), places.type))
    bits, left, width = _unsigned(b, value, build.op("mod", places, size), size)
    ones = b.share(_low_ones(width))
    low = b.share(build.op("and", bits, ones))
    turned = build.op(
        "or", build.op("shl", low, left), build.op("shr", low, build.sub(width, left))
    )
    return build.cast(build.add(build.sub(bits, low), build.op("and", turned, ones)), value.type)


def _field(b: Emitter, value: Expr, place: Expr, length: Expr) -> Expr:
    bits, place, length = _unsigned(b, value, place, length)
    field = build.op("and", numbers.operate("shr", bits, place), _low_ones(length))
    return build.cast(field, value.type)


def _with_bit(is_set: bool, b: Emitter, value: Expr, place: Expr) -> Expr:
    bit = _shifted("shl", b, build.const(1, value.type), place)
    return (
        _logical("or", b, value, bit)
        if is_set
        else _logical("and", b, value, _logical("not", b, bit))
    )


# Each with the names of its arguments; one that ends in `?` may be left out.
ELEMENTAL: dict[str, tuple[Function, str]] = {
    "iand": (partial(_logical, "and"), "i j"),
    "ior": (partial(_logical, "or"), "i j"),
    "ieor": (partial(_logical, "xor"), "i j"),
    "not": (partial(_logical, "not"), "i"),
    "shiftl": (partial(_shifted, "shl"), "i shift"),
    "shiftr": (partial(_shifted, "shr"), "i shift"),
    "shifta": (_shifted_with_sign, "i shift"),
    "ishft": (_shifted_either_way, "i shift"),
    "ishftc": (_rotated, "i shift size?"),
    "ibits": (_field, "i pos len"),
    "btest": (lambda b, i, pos: build.op("ne", _field(b, i, pos, build.ONE), 0), "i pos"),
    "ibset": (partial(_with_bit, True), "i pos"),
    "ibclr": (partial(_with_bit, False), "i pos"),
    "popcnt": (partial(numbers.count_bits, "popcount"), "i"),
    "poppar": (lambda b, i: build.op("and", numbers.count_bits("popcount", b, i), 1), "i"),
    "leadz": (partial(numbers.count_bits, "leading_zeros"), "i"),
    "trailz": (partial(numbers.count_bits, "trailing_zeros"), "i"),
}
