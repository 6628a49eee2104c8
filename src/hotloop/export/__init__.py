"""Kernels as object files that need neither Python nor LLVM.

arguments -> C parameters -> each site's variants -> slots of the workspace, and their sizes
          -> one object, with services of its own -> header -> shared library
"""

from __future__ import annotations

import inspect
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hotloop.compiler import Compilation
from hotloop.errors import ExportError
from hotloop.export import entry, linker, names, targets
from hotloop.export.header import Declaration, header_text, raises_in_source
from hotloop.export.parameters import Parameters, UsualSizes, with_typical_sizes
from hotloop.export.program import assemble
from hotloop.export.results import Results
from hotloop.export.variants import fixed_values
from hotloop.report.survey import survey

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
    usual_sizes: UsualSizes | None = None,
) -> Exported:
    machine = targets.resolve(target, cpu)
    name = _checked_name(name) if name is not None else names.function_name(kernel.__name__)
    given = dict(kernel._dispatcher._bind(args, kwargs))
    constants = _checked_constants(constants, list(given), kernel.__name__)
    args = with_typical_sizes(args)
    kwargs = {key: with_typical_sizes(value) for key, value in kwargs.items()}

    with kernel._dispatcher.compilation(args, kwargs, machine) as (compilation, values):
        spellings = names.Names("workspace", "workspace_bytes")
        parameters = Parameters(compilation, values, given, constants, spellings)
        parameters.expect(usual_sizes or {})
        _warn(compilation, parameters)
        results = Results(compilation, spellings, fixed_values(compilation, parameters))
        program = assemble(compilation, parameters, results)
        listed = [*parameters.listed, *results.listed]
        code = entry.object_code(name, compilation, program, listed, parameters.embedded)
        fixed_bytes = None if parameters.numbers else entry.workspace_bytes(compilation, program)

    errors = raises_in_source(compilation.program.main.body)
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


def _warn(compilation: Compilation, parameters: Parameters) -> None:
    found = list(compilation.interface.warnings)
    error = None if parameters.has_open_sizes else survey(compilation, parameters.inputs, {}).raises
    if error and error.at:
        message = (
            f"{compilation.name} raises {error.error} on the arguments that it is exported for"
        )
        found.append((message, error.at.file, error.at.line))
    for message, file, line in found:
        warnings.warn_explicit(message, UserWarning, file, line)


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
