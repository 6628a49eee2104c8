"""Names generated code for Linux perf, which reads `/tmp/perf-PID.map`."""

import os
import struct
import warnings
from collections.abc import Iterator

_ELF_SECTIONS = struct.Struct("<40xQ12xH")  # where the section headers are, and how many
_SECTION = struct.Struct("<4xI16xQQ24x")  # type, offset, size
_SYMBOL = struct.Struct("<4xBxHQQ")  # kind, section, offset, size
_SYMBOL_TABLE, _FUNCTION, _GLOBAL_FUNCTION = 2, 0x02, 0x12


def add(name: str, code: bytes, entry_address: int) -> None:
    """`code` is an object file whose one global function was loaded at that address."""
    if not code.startswith(b"\x7fELF"):
        return
    symbols = list(_symbols(code))
    _, section, entry_offset, _ = next(s for s in symbols if s[0] == _GLOBAL_FUNCTION)
    lines = [
        f"{entry_address - entry_offset + offset:x} {size:x} hotloop::{name}\n"
        for kind, where, offset, size in symbols
        if kind in (_FUNCTION, _GLOBAL_FUNCTION) and where == section
    ]
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
    try:
        with open(os.open(f"/tmp/perf-{os.getpid()}.map", flags, 0o600), "w") as file:
            file.write("".join(lines))
    except OSError as error:
        warnings.warn(f"hotloop cannot name its code for perf: {error}", stacklevel=1)


def _symbols(code: bytes) -> Iterator[tuple[int, int, int, int]]:
    first, count = _ELF_SECTIONS.unpack_from(code)
    for kind, offset, size in _SECTION.iter_unpack(code[first : first + count * _SECTION.size]):
        if kind == _SYMBOL_TABLE:
            yield from _SYMBOL.iter_unpack(code[offset : offset + size])
