"""Lays the model's formulas out in the cells of a workbook."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from hotloop.model.formula import Formula

WORKING = "Working"
LONGEST_INLINE_TEXT = 160  # a longer part gets a cell of its own
_OPERATORS = frozenset("+-*/>")


class Address(NamedTuple):
    sheet: str
    row: int
    column: int

    @property
    def local(self) -> str:
        letters, number = "", self.column + 1
        while number:
            number, digit = divmod(number - 1, 26)
            letters = chr(ord("A") + digit) + letters
        return f"{letters}{self.row + 1}"

    def seen_from(self, sheet: str) -> str:
        quoted = self.sheet.replace("'", "''")
        return self.local if sheet == self.sheet else f"'{quoted}'!{self.local}"


class _Part(NamedTuple):
    operation: str
    operands: tuple[int | str, ...]  # the numbers of other parts, or literals
    value: float


class Layout:
    """Equal formulas are written once. Each goes in the first cell that shows it; the parts that
    several share and none shows go on the working sheet."""

    def __init__(self, shown: dict[Address, Formula]) -> None:
        self._parts: list[_Part] = []
        self._numbers: dict[object, int] = {}
        self._by_identity: dict[int, int] = {}
        self._shown = {address: self._number(value) for address, value in shown.items()}
        self._homes: dict[int, Address] = {}
        for address, number in self._shown.items():
            self._homes.setdefault(number, address)
        uses = Counter(operand for part in self._parts for operand in part.operands)
        lengths: dict[int | str, int] = {}
        rows = 0
        for number, part in enumerate(self._parts):
            length = 6 + sum(lengths.get(operand, 8) for operand in part.operands)
            is_worth_a_cell = uses[number] > 1 or length > LONGEST_INLINE_TEXT
            if number not in self._homes and part.operation != ">" and is_worth_a_cell:
                rows += 1
                self._homes[number] = home = Address(WORKING, rows, 0)
                self._shown[home] = number
            lengths[number] = 16 if number in self._homes else length

    def cells(self) -> dict[Address, tuple[str | None, float]]:
        """Each cell's formula and present value. An input has no formula."""
        found: dict[Address, tuple[str | None, float]] = {}
        for address, number in self._shown.items():
            part, home = self._parts[number], self._homes[number]
            if home != address:
                text: str | None = "=" + home.seen_from(address.sheet)
            else:
                text = "=" + self._text(part, address.sheet) if part.operation else None
            found[address] = text, part.value
        return found

    def _text(self, part: _Part, sheet: str) -> str:
        operands = [self._operand(each, part, sheet) for each in part.operands]
        if part.operation in _OPERATORS:
            return part.operation.join(operands)
        return f"{part.operation}({','.join(operands)})"

    def _operand(self, operand: int | str, within: _Part, sheet: str) -> str:
        if isinstance(operand, str):
            return operand
        if operand in self._homes:
            return self._homes[operand].seen_from(sheet)
        part = self._parts[operand]
        if not part.operation:  # an input that no cell shows
            return _literal(part.value)
        text = self._text(part, sheet)
        return f"({text})" if {part.operation, within.operation} <= _OPERATORS else text

    def _number(self, root: Formula) -> int:
        """Operands first, and without recursion, since sums can be thousands of terms deep."""
        known, pending = self._by_identity, [root]
        while pending:
            node = pending[-1]
            waiting = [x for x in node.operands if isinstance(x, Formula) and id(x) not in known]
            if waiting:
                pending += waiting
                continue
            pending.pop()
            operands = tuple(
                known[id(x)] if isinstance(x, Formula) else _literal(x) for x in node.operands
            )
            key = (node.operation, operands) if node.operation else id(node)
            known[id(node)] = number = self._numbers.setdefault(key, len(self._parts))
            if number == len(self._parts):
                self._parts.append(_Part(node.operation, operands, float(node)))
        return known[id(root)]


def _literal(value: float) -> str:
    text = repr(float(value)).removesuffix(".0").upper()
    return f"({text})" if value < 0 else text
