"""The exceptions that hotloop raises on its own behalf."""


class HotloopError(Exception):
    """Base class of every error that comes from hotloop rather than from a kernel's own code."""


class CompileError(HotloopError):
    """The function uses something that cannot be compiled.

    `columns` is the part of `source_line` to mark. `calls` holds the file, line and source line of
    each call that led there, innermost first.
    """

    def __init__(
        self,
        message: str,
        file: str | None = None,
        line: int | None = None,
        source_line: str = "",
        columns: tuple[int, int] | None = None,
        hint: str = "",
        calls: tuple[tuple[str, int, str], ...] = (),
    ) -> None:
        super().__init__(message, file, line, source_line, columns, hint, calls)
        self.message = message
        self.file = file
        self.line = line
        self.source_line = source_line
        self.columns = columns
        self.hint = hint
        self.calls = calls

    def __str__(self) -> str:
        lines = [self.message]
        if self.file is not None:
            lines.append(f'  File "{self.file}", line {self.line}')
        if text := self.source_line.strip():
            indent = len(self.source_line) - len(self.source_line.lstrip())
            start, stop = self.columns or (indent, indent + len(text))
            lines += [f"    {text}", "    " + " " * (start - indent) + "^" * max(stop - start, 1)]
        for file, line, source_line in self.calls:
            lines += [f'  called from "{file}", line {line}', f"    {source_line.strip()}"]
        if self.hint:
            lines.append(self.hint)
        return "\n".join(lines)


class ExportError(HotloopError, ValueError):
    """An option of `export` makes no sense."""


class InternalError(HotloopError):
    """The compiler broke one of its own rules. This is a bug in hotloop."""
