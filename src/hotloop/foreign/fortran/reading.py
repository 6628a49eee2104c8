"""From a file to fparser's tree, with the original position of every line."""

import itertools
import os
import re
from collections.abc import Iterator
from typing import Any

from fparser.common.readfortran import FortranStringReader
from fparser.common.sourceinfo import FortranFormat
from fparser.two.parser import ParserFactory
from fparser.two.utils import FparserException

from hotloop.foreign.files import Files, Request, error_at
from hotloop.ir.nodes import Position
from hotloop.limits import MAX_INCLUDE_DEPTH

Node = Any
Line = tuple[Position, str]

_CODE = re.compile(r"""(?:[^!'"]|'[^']*(?:'|$)|"[^"]*(?:"|$))*""")
_INCLUDE = re.compile(r"""\s*include\s*['"](.*)['"]\s*""", re.IGNORECASE)
_JOIN = " __join__ "  # stands for `//`, which would start a comment in C


def parse(request: Request, files: Files) -> tuple[Node, list[Position]]:
    lines = list(_expanded(request, files, _preprocessed(request, files), 0))
    positions = [at for at, _ in lines] or [Position(request.path, 1)]
    reader = FortranStringReader("".join(f"{text}\n" for _, text in lines))
    reader.set_format(FortranFormat(True, False))
    reader.exit_on_error = False
    try:
        return ParserFactory().create(std="f2008")(reader), positions
    except FparserException as error:
        found = re.search(r"at line (\d+)", str(error))
        at = positions[min(int(found[1]) if found else reader.linecount, len(positions)) - 1]
        raise error_at(at.file, at.line, "this cannot be parsed as free-form Fortran") from None


def located(request: Request, files: Files, name: str) -> str | None:
    """A file beside the source, or in a folder to include."""
    paths = (os.path.join(at, name) for at in (os.path.dirname(request.path), *request.include))
    return next((path for path in paths if files.read(path) is not None), None)


def _code(line: str) -> str:
    found = _CODE.match(line)
    return (found[0] if found else line).expandtabs().rstrip()


def _lines(path: str, files: Files) -> list[Line]:
    texts = (files.read(path) or "").split("\n")
    return [(Position(path, n), _code(text)) for n, text in enumerate(texts, 1)]


def _preprocessed(request: Request, files: Files) -> list[Line]:
    lines = _lines(request.path, files)
    if not request.defines and not any(text.lstrip().startswith("#") for _, text in lines):
        return lines
    from hotloop.foreign.preprocess import tokens

    def prepare(text: str) -> str:
        rows = (row if row.lstrip().startswith("#") else _code(row) for row in text.split("\n"))
        return "\n".join(rows).replace("//", _JOIN)

    rows = itertools.groupby(tokens(request, files, prepare, is_c=False), lambda token: token.at)
    texts = ((at, "".join(" " * each.is_spaced + each.text for each in row)) for at, row in rows)
    return [(at, text.replace(_JOIN.strip(), "//")) for at, text in texts]


def _expanded(request: Request, files: Files, lines: list[Line], depth: int) -> Iterator[Line]:
    for at, text in lines:
        if found := _INCLUDE.fullmatch(text):
            path = located(request, files, found[1])
            if path is None or depth > MAX_INCLUDE_DEPTH:
                problem = "includes itself" if path else "was not found"
                raise error_at(at.file, at.line, f"the file {found[1]} {problem}")
            yield from _expanded(request, files, _lines(path, files), depth + 1)
        else:
            yield at, text
