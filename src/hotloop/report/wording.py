"""Names, quantities and lists as a reader wants them."""

import linecache
import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from hotloop.ir import walk
from hotloop.ir.nodes import Expr, Op
from hotloop.ir.printer import expression

UNKNOWN = "unknown"
_NUMBERED = re.compile(r"\b(\w+?)(?:_\d+|_view)+\b")


class Names:
    """Takes off what the compiler adds to tell variables of one name apart."""

    def __init__(self, files: Iterable[str]) -> None:
        self.files = frozenset(files)

    def __call__(self, text: str) -> str:
        return _NUMBERED.sub(lambda found: found[0 if found[0] in self._own else 1], text)

    @cached_property
    def _own(self) -> set[str]:
        lines = (line for file in self.files for line in linecache.getlines(file))
        return {found[0] for line in lines for found in _NUMBERED.finditer(line)}


def text_of(expr: Expr) -> str:
    """Without the checks that the source does not show."""

    def plain(part: Expr) -> Expr:
        if isinstance(part, Op) and part.name == "index":
            return plain(part.args[0])
        return walk.map_operands(part, plain)

    return expression(plain(expr))


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def scaled(value: float | None, units: Sequence[str], base: float = 1000) -> str:
    """Three digits, and the largest unit that leaves at least one."""
    if value is None:
        return UNKNOWN
    number, power = float(value), 0
    while abs(number) >= 999.5 and power < len(units) - 1:
        number, power = number / base, power + 1
    digits = f"{number:.0f}" if 999.5 <= abs(number) < 1e5 else f"{number:.3g}".replace("e+0", "e")
    return f"{digits} {units[power]}".rstrip()


def duration(seconds: float | None) -> str:
    return scaled(None if seconds is None else seconds * 1e12, ("ps", "ns", "us", "ms", "s"))


def volume(size_bytes: float | None) -> str:
    """Traffic is decimal, like bandwidths."""
    return scaled(size_bytes, ("B", "kB", "MB", "GB", "TB", "PB", "EB"))


def room(size_bytes: float | None) -> str:
    """Working sets are binary, like caches."""
    return scaled(size_bytes, ("B", "KiB", "MiB", "GiB", "TiB"), 1024)


def amount(count: float | None) -> str:
    return scaled(count, ("", "k", "M", "G", "T", "P", "E"))


def factor(ratio: float) -> str:
    return scaled(ratio, ("",))


def plural(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'s' * (count != 1)}"
