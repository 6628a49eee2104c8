"""Writes the C header."""

import linecache
import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hotloop.export.parameters import Parameter
from hotloop.export.statuses import STATUSES, macro_of
from hotloop.ir import walk
from hotloop.ir.nodes import Body, Raise
from hotloop.machine import Machine

WIDTH = 96
MAX_LISTED_ERRORS = 12


class Declaration(NamedTuple):
    """All that the header tells."""

    name: str
    title: str  # the user's name for the kernel
    docstring: str
    machine: Machine
    parameters: Sequence[Parameter]
    fixed: Sequence[str]
    errors: Sequence[Raise]
    workspace_bytes: int | None


def raises_in_source(body: Body) -> list[Raise]:
    """Those that the user wrote, and not the checks that come with NumPy's operations."""
    raises = (stmt for stmt in walk.statements(body) if isinstance(stmt, Raise))
    lines = ((each, linecache.getline(*each.at[:2])) for each in raises if each.at)
    return [each for each, line in lines if re.match(r"\s*(raise|assert)\b", line)]


def header_text(declared: Declaration) -> str:
    name, machine = declared.name, declared.machine
    guard = f"HOTLOOP_EXPORT_{name}_H"
    typed = [_typed(each) for each in declared.parameters]
    numbers = [_typed(each) for each in declared.parameters if not each.is_pointer]
    sections = [
        _comment(
            f"{declared.title}, exported by hotloop for {machine.target.triple} ({machine.name}).",
            f"Link with {name}.o and -lm. It allocates nothing, keeps no state and starts no",
            "threads. Calls may run at the same time, each with a workspace of its own.",
        ),
        f"#ifndef {guard}\n#define {guard}",
        "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>",
        _statuses(),
        '#ifdef __cplusplus\nextern "C" {\n#endif',
        _comment(*_function_lines(declared))
        + _prototype(f"int {name}", [*typed, "void *workspace", "size_t workspace_bytes"]),
        _comment(
            f"The size of the workspace that {name} needs{' for these numbers' * any(numbers)}."
        )
        + _prototype(f"size_t {name}_workspace_bytes", numbers),
        *_fixed_size(declared),
        _comment("What a status means, as a string that lasts for ever.")
        + _prototype(f"const char *{name}_message", ["int status"]),
        "#ifdef __cplusplus\n}\n#endif",
        "#endif",
    ]
    return "\n\n".join(section.rstrip() for section in sections) + "\n"


def _typed(parameter: Parameter) -> str:
    return parameter.c_type + " " * (not parameter.is_pointer) + parameter.name


def _prototype(head: str, parameters: Sequence[str]) -> str:
    line = f"{head}({', '.join(parameters) or 'void'});"
    return line if len(line) <= WIDTH else f"{head}(\n    " + ",\n    ".join(parameters) + ");"


def _statuses() -> str:
    column = max(map(len, STATUSES))
    lines = [
        f"#define {macro:{column}} {code:2} /* {message} */"
        for code, (macro, message) in enumerate(STATUSES.items())
    ]
    return "\n".join(["#ifndef HOTLOOP_OK", *lines, "#endif"])


def _fixed_size(declared: Declaration) -> list[str]:
    if declared.workspace_bytes is None:
        return []
    macro = f"#define {declared.name.upper()}_WORKSPACE_BYTES {declared.workspace_bytes}"
    return [_comment("The same, for a static buffer.") + macro]


def _function_lines(declared: Declaration) -> list[str]:
    rows = [(each.name, each.description) for each in declared.parameters]
    rows += [
        ("workspace", "memory for the call to use, with any alignment and any contents"),
        (
            "workspace_bytes",
            f"its size: at least {declared.name}_workspace_bytes(), which may be 0",
        ),
    ]
    lines = [*declared.docstring.splitlines(), ""] if declared.docstring else []
    lines += _columns(rows)
    if any(each.description.startswith("receives") for each in declared.parameters):
        lines += ["", "A pointer that receives something may be NULL."]
    if declared.fixed:
        lines += ["", *textwrap.wrap(f"Compiled in: {'; '.join(declared.fixed)}.", WIDTH)]
    lines += [
        "",
        "Returns HOTLOOP_OK or another status. After an error, arrays may be partly written.",
    ]
    errors = {(macro_of(each.error), _plain(each)): None for each in declared.errors}
    if errors:
        lines += ["The kernel's own checks include:", *_columns(list(errors)[:MAX_LISTED_ERRORS])]
    return lines


def _plain(error: Raise) -> str:
    """Its message, with a mark for each value."""
    return re.sub(r"\{[^{}]*\}", "_", error.message) or error.error


def _columns(rows: Iterable[tuple[str, str]]) -> list[str]:
    pairs = list(rows)
    width = max(len(left) for left, _ in pairs)
    lines = []
    for left, right in pairs:
        first, later = f"  {left:{width}}  ", " " * (width + 4)
        lines += textwrap.TextWrapper(WIDTH, first, later, break_on_hyphens=False).wrap(right)
    return lines


def _comment(*lines: str) -> str:
    inert = list(map(_inert, lines))
    if len(inert) == 1:
        return f"/* {inert[0]} */\n"
    return "".join(["/*\n", *(f" * {line}".rstrip() + "\n" for line in inert), " */\n"])


def _inert(text: str) -> str:
    """The text, changed so that it cannot end a comment, start one, or join two lines."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text.expandtabs(4)).rstrip()
    shown = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", shown)
    return shown + " ." * shown.endswith("\\")
