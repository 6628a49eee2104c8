"""Kernels as object files that need neither Python nor LLVM.

arguments -> C parameters -> each site's variants -> slots of the workspace, and their sizes
          -> one object, with services of its own -> header -> shared library
"""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hotloop.errors import ExportError
from hotloop.export import entry, linker, names, targets
from hotloop.export.header import Declaration, header_text
from hotloop.export.parameters import Parameters, with_stand_ins
from hotloop.export.program import assemble
from hotloop.export.results import Results
from hotloop.ir import walk
from hotloop.ir.nodes import Raise

if TYPE_CHECKING:
    from hotloop.kernel import Kernel


class Exported(NamedTuple):
    """The C function's name and its files. There is no library without a linker for the target."""

    name: str
    object: Path
    header: Path
    library: Path | None


def export(
    kernel: Kernel,
    directory: str | os.PathLike[str],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    target: str | None = None,
    cpu: str | None = None,
    name: str | None = None,
    constants: Iterable[str] = (),
) -> Exported:
    machine = targets.resolve(target, cpu)
    name = _checked_name(name) if name is not None else names.function_name(kernel.__name__)
    labels = list(inspect.signature(kernel.py_func, follow_wrapped=False).parameters)
    constants = _checked_constants(constants, labels, kernel.__name__)
    args, kwargs = with_stand_ins(args), {key: with_stand_ins(x) for key, x in kwargs.items()}

    with kernel._dispatcher.compilation(args, kwargs, machine) as (compilation, values):
        spellings = names.Names("workspace", "workspace_bytes")
        parameters = Parameters(compilation, values, labels, constants, spellings)
        results = Results(compilation.interface.result, compilation.functions[0].results, spellings)
        program = assemble(compilation, parameters, results)
        listed = [*parameters.listed, *results.listed]
        code = entry.object_code(name, compilation, program, listed, parameters.embedded)
        fixed_bytes = None if parameters.numbers else entry.workspace_bytes(compilation, program)

    written = walk.statements(compilation.program.main.body)
    errors = [stmt for stmt in written if isinstance(stmt, Raise)]
    docstring = inspect.cleandoc(str(kernel.__doc__ or ""))
    declared = Declaration(
        name, kernel.__name__, docstring, machine, listed, parameters.fixed, errors, fixed_bytes
    )
    folder = Path(directory)
    folder.mkdir(parents=True, exist_ok=True)
    object_file, header = folder / f"{name}.o", folder / f"{name}.h"
    object_file.write_bytes(code)
    header.write_text(header_text(declared), encoding="utf-8")
    return Exported(name, object_file, header, linker.shared_library(object_file, machine.target))


def _checked_name(name: str) -> str:
    if not isinstance(name, str) or not names.is_function_name(name):
        raise ExportError(
            f"{name!r} cannot name a C function: it must be an identifier that neither C nor its "
            f"library uses, such as {names.function_name(str(name))!r}"
        )
    return name


def _checked_constants(constants: Iterable[str], labels: list[str], kernel: str) -> list[str]:
    chosen = [constants] if isinstance(constants, str) else list(constants)
    for label in chosen:
        if label not in labels:
            raise ExportError(f"{label} is not a parameter of {kernel}: it has {', '.join(labels)}")
    return chosen
