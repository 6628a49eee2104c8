"""Joins modules into one object file that shows only the symbols it is told to."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import llvmlite.binding as llvm

from hotloop.codegen.emit import ENTRY_SYMBOL
from hotloop.codegen.objects import optimised, target_machine
from hotloop.machine.description import Target


class Part(NamedTuple):
    """A module's text. If the emitter wrote it, `entry` is the name that its entry is to have."""

    text: str
    entry: str = ""


def object_file(parts: Iterable[Part], public: Collection[str], target: Target) -> bytes:
    """Each part is optimised by itself, so it gets the instructions that it would in a process."""
    whole = optimised("", target)
    for part in parts:
        module = optimised(part.text, target)
        if part.entry:
            module.get_function(ENTRY_SYMBOL).name = part.entry
        whole.link_in(module)
    whole.name = "hotloop"
    for value in (*whole.functions, *whole.global_variables):
        is_shown = value.linkage == llvm.Linkage.external and not value.is_declaration
        if is_shown and value.name not in public:
            value.linkage = llvm.Linkage.internal
    return bytes(target_machine(target).emit_object(whole))
