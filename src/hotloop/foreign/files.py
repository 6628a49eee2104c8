"""The text of a source file and its headers, as it was when they were loaded."""

import linecache
import os
from collections.abc import Mapping
from typing import NamedTuple

from hotloop.errors import CompileError
from hotloop.limits import MAX_SOURCE_BYTES


class Request(NamedTuple):
    """What `load` was asked for. Paths are absolute."""

    path: str
    function: str | None
    defines: tuple[tuple[str, str], ...]
    include: tuple[str, ...]


class Files:
    """`texts` also holds None for each place where a header was sought and not found."""

    def __init__(self) -> None:
        self.texts: dict[str, str | None] = {}

    def read(self, path: str) -> str | None:
        if path not in self.texts:
            try:
                with open(path, encoding="utf-8-sig", errors="replace") as file:
                    if os.fstat(file.fileno()).st_size > MAX_SOURCE_BYTES:
                        limit = f"the limit is {MAX_SOURCE_BYTES >> 20} MiB"
                        hint = "Move the function and what it calls to a file of their own."
                        raise CompileError(f"{path} is too large: {limit}", hint=hint)
                    self.texts[path] = text = file.read()
            except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
                self.texts[path] = None
            else:
                if "\0" in text:
                    raise CompileError(f"{path} is not UTF-8 text", hint="Save it as UTF-8.")
                # Reports quote lines through linecache, which refuses a stray byte in a comment.
                lines = [line + "\n" for line in text.split("\n")]
                linecache.cache[path] = len(text), None, lines, path
        return self.texts[path]

    def are_as(self, texts: Mapping[str, str | None]) -> bool:
        return all(self.read(path) == text for path, text in texts.items())


def error_at(
    file: str, line: int, message: str, hint: str = "", calls: tuple[tuple[str, int], ...] = ()
) -> CompileError:
    chain = tuple((*call, _line(*call)) for call in calls)
    return CompileError(message, file, line, _line(file, line), hint=hint, calls=chain)


def _line(file: str, line: int) -> str:
    return linecache.getline(file, line).rstrip().expandtabs()
