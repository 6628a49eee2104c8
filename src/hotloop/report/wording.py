"""Names, quantities and lists as a reader wants them."""

import linecache
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from hotloop.ir import walk
from hotloop.ir.nodes import Assign, Body, Expr, Op, Position, Var
from hotloop.ir.printer import expression

UNKNOWN = "unknown"
_NUMBERED = re.compile(r"\b(\w+?)(?:_\d+|_view)+\b")
_LOOP_KEYWORDS = {"for", "while", "do"}  # of Python, C and Fortran
MOST_SPELLED_PARTS = 16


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


def _words_at(at: Position | None) -> set[str]:
    return set(re.findall(r"\w+", linecache.getline(at.file, at.line).lower())) if at else set()


def is_written_loop(at: Position | None) -> bool:
    """As opposed to a loop that carries out an operator or a library function on that line."""
    return not _LOOP_KEYWORDS.isdisjoint(_words_at(at))


def unnamed_values(body: Body) -> dict[Var, Expr]:
    """The variables that the compiler made for parts of expressions, with what they hold."""
    counts = Counter(var for stmt in walk.statements(body) for var in walk.targets(stmt))
    values = {}
    for stmt in walk.statements(body):
        if isinstance(stmt, Assign) and counts[stmt.target] == 1:
            name = stmt.target.name.lower()
            is_named = {name, _NUMBERED.sub(r"\1", name)} & _words_at(stmt.at)
            if not is_named and stmt.target not in walk.variables(stmt.value):
                values[stmt.target] = stmt.value
    return values


def text_of(expr: Expr, unnamed: Mapping[Var, Expr] | None = None) -> str:
    """Without the checks and the variables that the source does not show."""
    budget = MOST_SPELLED_PARTS

    def plain(part: Expr) -> Expr:
        nonlocal budget
        if isinstance(part, Op) and part.name == "index":
            return plain(part.args[0])
        if isinstance(part, Var) and unnamed and part in unnamed and budget:
            budget -= 1
            return plain(unnamed[part])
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
    for unit, unit_seconds in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds is not None and seconds >= 2 * unit_seconds:
            return scaled(seconds / unit_seconds, (unit,))
    return scaled(None if seconds is None else seconds * 1e12, ("ps", "ns", "us", "ms", "s"))


def volume(size_bytes: float | None) -> str:
    """Traffic is decimal, like bandwidths."""
    return scaled(size_bytes, ("B", "kB", "MB", "GB", "TB", "PB", "EB"))


def room(size_bytes: float | None) -> str:
    """Working sets are binary, like caches."""
    return scaled(size_bytes, ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"), 1024)


def amount(count: float | None) -> str:
    return scaled(count, ("", "k", "M", "G", "T", "P", "E"))


def factor(ratio: float) -> str:
    return scaled(ratio, ("",))


def plural(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'s' * (count != 1)}"
