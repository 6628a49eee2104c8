"""The compiler's variables and expressions, as the source spells them."""

import linecache
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property

from hotloop.analysis.affine import parse
from hotloop.ir import walk
from hotloop.ir.nodes import Assign, Body, Expr, Op, Position, Var
from hotloop.ir.printer import expression

MOST_SPELLED_PARTS = 16
_NUMBERED = re.compile(r"\b(\w+?)(?:_\d+|_view)+\b")
_LOOP_KEYWORD = re.compile(r"\b(for|while|do)\b", re.IGNORECASE)  # of Python, C and Fortran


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


def _source_line(at: Position | None) -> str:
    return linecache.getline(at.file, at.line) if at else ""


def is_written_loop(at: Position | None) -> bool:
    """As opposed to a loop that carries out an operator or a library function on that line."""
    return bool(_LOOP_KEYWORD.search(_source_line(at)))


def unnamed_values(body: Body) -> dict[Var, Expr]:
    """The variables that the compiler made for parts of expressions, with what they hold."""
    counts = Counter(var for stmt in walk.statements(body) for var in walk.targets(stmt))
    values = {}
    for stmt in walk.statements(body):
        if isinstance(stmt, Assign) and counts[stmt.target] == 1:
            if not _is_named(stmt) and stmt.target not in walk.variables(stmt.value):
                values[stmt.target] = stmt.value
    return values


def _is_named(stmt: Assign) -> bool:
    """Whether its line assigns to that name."""
    targets = re.sub(r"\[.*\]", "", _source_line(stmt.at).partition("=")[0]).lower()
    name = stmt.target.name.lower()
    return not {name, _NUMBERED.sub(r"\1", name)}.isdisjoint(re.findall(r"\w+", targets))


def text_of(expr: Expr, unnamed: Mapping[Var, Expr] | None = None) -> str:
    """Without the checks, conversions and variables that the source does not show."""
    budget = MOST_SPELLED_PARTS

    def plain(part: Expr) -> Expr:
        nonlocal budget
        if isinstance(part, Op) and (written := _written_operand(part)) is not None:
            return plain(written)
        if isinstance(part, Var) and unnamed and part in unnamed and budget:
            budget -= 1
            return plain(unnamed[part])
        return walk.map_operands(part, plain)

    return expression(plain(expr))


def _written_operand(op: Op) -> Expr | None:
    """Of an operation that only checks, widens or wraps a subscript."""
    is_widening = op.name == "cast" and op.type.bits == 64 and op.args[0].type.is_integer
    if op.name == "index" or is_widening:
        return op.args[0]
    if op.name == "select" and op.type.is_integer:
        usual, wrapped = parse(op.args[1]), parse(op.args[2])
        if usual is not None and wrapped is not None:
            gap = wrapped - usual
            if not gap.constant and [".shape[" in var.name for var in gap.variables] == [True]:
                return op.args[1]
    return None
