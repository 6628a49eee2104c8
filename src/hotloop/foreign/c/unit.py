"""Cuts a file into its declarations, and parses only those that are needed.

So whatever the other functions use, from `printf` to inline assembly, is no obstacle.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pycparser import c_ast, c_lexer, c_parser

from hotloop.errors import CompileError
from hotloop.foreign.c.types import STANDARD
from hotloop.foreign.files import error_at
from hotloop.foreign.preprocess import Token
from hotloop.ir.nodes import Position

Node = Any

_PARSE_ERROR = re.compile(r".*?:(\d+)(?::\d+)?: (.*)", re.DOTALL)


class Enumerator(NamedTuple):
    """Its value is that of the expression `start`, or else zero, plus `steps`."""

    start: Node
    steps: int


class _Lexer(c_lexer.CLexer):  # type: ignore[misc]
    """Knows how far it has read, since some of the parser's errors do not say."""

    last_line = 1

    def token(self) -> Any:
        token = super().token()
        self.last_line = token.lineno if token else self.last_line
        return token


class Unit:
    def __init__(self, tokens: list[Token]) -> None:
        self.functions: dict[str, list[Token]] = {}
        self.globals: dict[str, Node] = {}  # a Typedef, a Decl or an Enumerator
        self._type_names = set(STANDARD)
        self._lines: list[Position] = []  # of all the text that has been parsed
        self._parsed: dict[str, Node] = {}
        for piece in _pieces(tokens):
            if name := _function_name(piece):
                self.functions[name] = piece
            elif piece[0].text != "extern":
                self._declare(piece)

    def function(self, name: str) -> Node:
        if name not in self._parsed:
            self._parsed[name] = self._parse(self.functions[name])[-1]
        return self._parsed[name]

    def position(self, node: Node) -> Position | None:
        return self._lines[int(node.coord.file) + node.coord.line - 1] if node.coord else None

    def _declare(self, piece: list[Token]) -> None:
        try:
            nodes = self._parse(piece)
        except CompileError:
            return  # it matters only if the function uses it, which then fails in its turn
        for node in nodes:
            self.globals.update(enumerators(node))
            if isinstance(node, c_ast.Typedef):
                self._type_names.add(node.name)
            if isinstance(node, c_ast.Typedef | c_ast.Decl) and node.name:
                self.globals[node.name] = node

    def _parse(self, piece: list[Token]) -> list[Node]:
        known = sorted(self._type_names.intersection(token.text for token in piece))
        parts = [f"typedef int {name};" for name in known]
        first = len(self._lines)
        self._lines.append(piece[0].at)
        for token in piece:
            if token.at != self._lines[-1] and not token.is_joined:
                self._lines.append(token.at)
                parts.append("\n")
            parts.append(token.text if token.is_joined else " " + token.text)
        parser = c_parser.CParser(lexer=_Lexer)
        try:  # the file's name carries the place of its lines in `_lines`
            return list(parser.parse("".join(parts), str(first)).ext[len(known) :])
        except c_parser.ParseError as error:
            found = _PARSE_ERROR.match(str(error))
            lines = self._lines[first:]
            at = lines[min(int(found[1]) if found else parser.clex.last_line, len(lines)) - 1]
            reason = found[2] if found else str(error).partition(": ")[2]
            hint = "It is not C99, or names a type that no header here declares."
            raise error_at(at.file, at.line, f"this cannot be parsed ({reason})", hint) from None


def enumerators(node: Node) -> Iterator[tuple[str, Enumerator]]:
    while node is not None and not isinstance(node, c_ast.Enum):
        node = getattr(node, "type", None)
    start, steps = None, 0
    for each in node.values.enumerators if node and node.values else ():
        if each.value is not None:
            start, steps = each.value, 0
        yield each.name, Enumerator(start, steps)
        steps += 1


def _pieces(tokens: list[Token]) -> Iterator[list[Token]]:
    piece: list[Token] = []
    depth = 0
    for token in tokens:
        piece.append(token)
        depth += (token.text == "{") - (token.text == "}")
        if depth <= 0 and (token.text == ";" or (token.text == "}" and _function_name(piece))):
            yield piece
            piece, depth = [], 0
    if piece:
        yield piece


def _function_name(piece: list[Token]) -> str | None:
    """If it is a function's definition: the name before the brackets that precede its body."""
    texts = [token.text for token in piece]
    head = texts[: texts.index("{")] if "{" in texts else []
    if head[-1:] != [")"] or "=" in head:
        return None
    depth = 0
    for n in reversed(range(1, len(head))):
        depth += (head[n] == ")") - (head[n] == "(")
        if depth == 0:
            return head[n - 1]
    return None
