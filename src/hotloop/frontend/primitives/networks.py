"""Sorting networks in vector registers."""

from hotloop.frontend import casts, views
from hotloop.frontend.builder import Builder
from hotloop.frontend.primitives.vectors import lane_count
from hotloop.frontend.registry import intrinsic
from hotloop.frontend.values import Value, View
from hotloop.ir import build
from hotloop.ir.nodes import Expr, Store


class _Registers:
    """Items in vectors. Each bit of an item's position selects either its lane or its register."""

    def __init__(self, b: Builder, size: int, lane_bits: list[int]) -> None:
        self._b, self._size, self.lane_bits = b, size, lane_bits
        self._places: dict[int, tuple[Expr, int]] = {}  # each position's vector and lane

    def groups(self) -> list[list[int]]:
        """The positions that belong in each register."""
        offsets = [0]
        for bit in self.lane_bits:
            offsets += [offset | bit for offset in offsets]
        firsts = (n for n in range(self._size) if not n & offsets[-1])
        return [[first | offset for offset in offsets] for first in firsts]

    def fetch(self, group: list[int]) -> Expr:
        """They are in two vectors at most, if only one of the lane bits has changed."""
        places = [self._places[position] for position in group]
        sources = list(dict.fromkeys(vector for vector, _ in places))
        picks = [sources.index(vector) * len(group) + lane for vector, lane in places]
        if picks == list(range(len(group))):
            return sources[0]
        return build.shuffle(sources[0], sources[-1], picks)

    def hold(self, vectors: list[tuple[list[int], Expr]]) -> None:
        for group, expr in vectors:
            vector = self._b.pin(expr, "keys")
            self._places.update((position, (vector, lane)) for lane, position in enumerate(group))

    def exchange(self, bit: int, partner_bits: int) -> None:
        """Of two items whose positions differ by `partner_bits`, the larger gets `bit` set."""
        results = []
        for group in (group for group in self.groups() if not group[0] & bit):
            partners = [position ^ partner_bits for position in group]
            pair = [self._b.pin(self.fetch(each), "keys") for each in (group, partners)]
            results.append((group, build.op("min", *pair)))
            results.append(([position | bit for position in group], build.op("max", *pair)))
        self.hold(results)


@intrinsic
def sort_window(b: Builder, a: View, start: Value, count: int) -> None:
    """Sorts the integers from `start` on that fill `count` registers, a power of two above one.

    It is a bitonic network, shuffled so that the items compared are in different registers.
    """
    lanes, first = lane_count(b, a), b.pin(casts.index(b, start))
    items = [views.locate(a, (build.add(first, n * lanes),))[0] for n in range(count)]
    memory = [item._replace(lanes=lanes) for item in items]
    bits = [1 << n for n in range((count * lanes).bit_length() - 1)]
    steps = [(top, bit) for top in bits for bit in reversed(bits) if bit <= top]
    # Unsorted items may be numbered in any way, and the high bits are the last to be compared.
    registers = _Registers(b, count * lanes, [bit for bit in bits if bit >= count])
    registers.hold(list(zip(registers.groups(), memory, strict=True)))
    for number, (top, bit) in enumerate(steps):
        if bit in registers.lane_bits:
            coming = [each for _, each in steps[number:]] + bits[::-1]
            idlest = max(set(bits) - set(registers.lane_bits), key=coming.index)
            registers.lane_bits[registers.lane_bits.index(bit)] = idlest
        registers.exchange(bit, 2 * top - 1 if bit == top else bit)  # a merge starts by reversing
    for bit in bits:
        if bit < lanes and bit not in registers.lane_bits:
            registers.lane_bits = sorted((*registers.lane_bits, bit))[:-1]
            registers.hold([(group, registers.fetch(group)) for group in registers.groups()])
    registers.lane_bits.sort()
    b.stored.append(a.base.storage)
    for place, group in zip(memory, registers.groups(), strict=True):
        b.emit(Store(place, registers.fetch(group), at=b.at))
