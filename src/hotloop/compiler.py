"""The pipeline, from a Python function to LLVM text."""

from collections.abc import Callable
from typing import Any

from hotloop import frontend
from hotloop.codegen.emit import module_text
from hotloop.ir.verify import verify


class Compilation:
    def __init__(
        self, function: Callable[..., Any], signature: Any, captures: Any, math: str, machine: Any
    ) -> None:
        self.machine = machine
        self.program = frontend.translate(function, signature, captures, math)
        self.interface = self.program.interface._replace(loops_outside_sites=True)

    def main_llvm(self) -> str:
        functions = [self.program.main, *self.program.functions]
        for function in functions:
            verify(function)
        return module_text(functions, self.machine.has_fma)
