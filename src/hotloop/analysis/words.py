"""Reads the narrow integers of a dot product as one word, where they are neighbours in memory."""

from hotloop.analysis.affine import parse
from hotloop.ir import build, walk
from hotloop.ir.nodes import Body, Expr, Load, Op
from hotloop.ir.types import I16, I32, U16


def with_word_loads(body: Body) -> Body:
    """The subscripts must have lost their checks. They stay those of the word's first item."""
    packs = (e for e in walk.all_expressions(body) if isinstance(e, Op) and e.name == "pack")
    words: dict[Expr, Expr] = {pack: word for pack in packs if (word := _word(pack))}
    return walk.rewrite(body, walk.substitution(words)) if words else body


def _word(pack: Op) -> Expr | None:
    items = [_uncast(item) for item in pack.args]
    flips = [item for item in items if isinstance(item, Op) and item.name == "xor"]
    if len(flips) == I32.bytes and len({flip.args[1] for flip in flips}) == 1:
        bits = build.integer_value(flips[0].args[1])
        word = _word(Op("pack", tuple(flip.args[0] for flip in flips), I32))
        if word is None or bits is None:
            return None
        mask = int.from_bytes(bytes([bits & 255] * I32.bytes), "little", signed=True)
        return build.op("xor", word, build.const(mask, I32))
    loads = [item for item in items if isinstance(item, Load)]
    if len(loads) < len(items) or loads[0].array.swapped or not loads[0].type.is_integer:
        return None
    first, item_bytes = loads[0], loads[0].type.bytes
    if any(_gap_bytes(first, load) != n * item_bytes for n, load in enumerate(loads)):
        return None
    if item_bytes * len(loads) == I32.bytes:
        return first._replace(array=first.array._replace(element=I32))
    if item_bytes * len(loads) != I16.bytes:
        return None
    pair = first.array._replace(element=I16 if first.type.is_signed else U16)
    return Op("widen_pair", (first._replace(array=pair),), I32)


def _uncast(item: Expr) -> Expr:
    """Looks through a widening, and a narrowing after it that keeps the original bits."""
    if not isinstance(item, Op) or item.name != "cast":
        return item
    inner = item.args[0]
    if isinstance(inner, Op) and inner.name == "cast" and inner.type == I32:
        return inner.args[0]
    return inner


def _gap_bytes(first: Load, other: Load) -> int | None:
    if other.array != first.array or other.mask is not None:
        return None
    total = 0
    for a, b, stride in zip(first.indices, other.indices, first.array.strides, strict=True):
        start, end, step = parse(a), parse(b), build.integer_value(stride)
        if start is None or end is None or (gap := end - start).terms:
            return None
        if gap.constant and step is None:
            return None
        total += gap.constant * (step or 0)
    return total
