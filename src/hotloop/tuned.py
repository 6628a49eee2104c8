"""The plans that `tune` found fastest, in files that outlive releases of hotloop.

A file holds no code and nothing of the compiler's. It names a function by its source, a call by
its types and sizes, and a plan by its decisions.
"""

from __future__ import annotations

import hashlib
import linecache
import re
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from hotloop.machine import saved
from hotloop.machine.description import Machine
from hotloop.signature import ArrayType, ScalarType, TupleType, ValueType

FORMAT = 1


class Loops(NamedTuple):
    """One site of a kernel, at one class of sizes."""

    source: str  # its first line, and how many earlier sites start with the same
    classes: tuple[tuple[int, int], ...]


Choices: TypeAlias = dict[Loops, tuple[str, ...]]


def folder() -> Path:
    return saved.folder() / "tuned"


def load(function: Any, signature: tuple[ValueType, ...], math: str, machine: Machine) -> Choices:
    path = _path(function)
    if not path.exists():
        return {}
    subject = _subject(function, signature, math, machine)
    return {_loops(e): tuple(e["plan"]) for e in _entries(path) if e["kernel"] == subject}


def remember(
    function: Any, signature: tuple[ValueType, ...], math: str, machine: Machine, choices: Choices
) -> Path:
    """An empty choice goes back to the scheduler's own."""
    path, subject = _path(function), _subject(function, signature, math, machine)
    entries = [e for e in _entries(path) if e["kernel"] != subject or _loops(e) not in choices]
    for loops, plan in choices.items():
        if plan:
            entry = {"kernel": subject, "loops": loops.source, "sizes": loops.classes, "plan": plan}
            entries.append(entry)
    if entries or path.exists():
        saved.store(path, FORMAT, {"plans": entries})
    return path


def _path(function: Any) -> Path:
    return folder() / (re.sub(r"[^\w-]", "_", function.__name__)[:100] + ".json")


def _entries(path: Path) -> list[dict[str, Any]]:
    entries = saved.load(path, FORMAT).get("plans")
    return list(filter(_is_sound, entries)) if isinstance(entries, list) else []


def _is_sound(entry: Any) -> bool:
    try:
        hash((_loops(entry), "".join(entry["plan"])))
        return "kernel" in entry
    except (KeyError, TypeError):
        return False


def _loops(entry: dict[str, Any]) -> Loops:
    return Loops(entry["loops"], tuple(map(tuple, entry["sizes"])))


def _subject(
    function: Any, signature: tuple[ValueType, ...], math: str, machine: Machine
) -> dict[str, str]:
    return {
        "source": _source_digest(function),
        "types": ", ".join(map(_type_text, signature)),
        "math": math,
        "machine": saved.hardware_name(machine),
    }


def _source_digest(function: Any) -> str:
    """The same wherever the function is moved to, and in any release of Python."""
    import inspect
    import tokenize

    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__)
    try:
        block = inspect.getblock(lines[code.co_firstlineno - 1 :])
    except (tokenize.TokenError, SyntaxError):  # a lambda that starts inside brackets
        block = lines[code.co_firstlineno - 1 : code.co_firstlineno]
    words = " ".join(line for line in block if not line.lstrip().startswith(("@", "#"))).split()
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:16]


def _type_text(kind: ValueType) -> str:
    if isinstance(kind, ArrayType):
        axes = ("::1" if axis == kind.unit_axis else ":" for axis in range(kind.ndim))
        return f"{kind.dtype}[{', '.join(axes)}]"
    if isinstance(kind, TupleType):
        return f"({', '.join(map(_type_text, kind.items))})"
    if isinstance(kind, ScalarType):
        return kind.dtype
    if isinstance(kind.value, str | int | None):
        return repr(kind.value)
    return str(getattr(kind.value, "__name__", type(kind.value).__name__))
