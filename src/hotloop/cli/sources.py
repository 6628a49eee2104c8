"""Finds the kernel that `FILE[:FUNCTION]` names."""

import argparse
import importlib.util
import sys
import traceback
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import TypeVar

from hotloop.cli.errors import UsageError
from hotloop.errors import HotloopError
from hotloop.foreign.loading import LANGUAGES, load
from hotloop.kernel import Kernel

T = TypeVar("T")


def add_preprocessor_arguments(parser: argparse.ArgumentParser) -> None:
    add = partial(parser.add_argument, action="append", default=[])
    add("-D", dest="defines", metavar="NAME[=VALUE]", help="a macro for C or Fortran")
    add("-I", dest="include", metavar="DIR", help="a folder of headers or modules")


def kernel_named(target: str, defines: Sequence[str] = (), include: Sequence[str] = ()) -> Kernel:
    file, colon, name = target.rpartition(":")
    if not colon or Path(target).is_file():
        file, name = target, ""
    path = Path(file)
    if by_suffix({".py": "python", **LANGUAGES}, path) == "python":
        if defines or include:
            raise UsageError("-D and -I are for C and Fortran files")
        return _python(path, name)
    pairs = (define.partition("=") for define in defines)
    macros = {macro: value if equals else None for macro, equals, value in pairs}
    return load(path, name or None, defines=macros, include=include)


def by_suffix(choices: Mapping[str, T], path: Path) -> T:
    """The choice for an existing file."""
    if not path.is_file():
        raise UsageError(f"{path}: no such file")
    if path.suffix.lower() not in choices:
        raise UsageError(f"{path}: the file's name must end in {' or '.join(choices)}")
    return choices[path.suffix.lower()]


def _python(path: Path, name: str) -> Kernel:
    """Imports the file. A function need not be decorated."""
    module_name = f"hotloop_source_{path.stem}"
    spec = importlib.util.spec_from_file_location(module_name, path.absolute())
    if spec is None or spec.loader is None:
        raise UsageError(f"{path}: the file's name must end in .py")
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.absolute().parent))
    try:
        spec.loader.exec_module(module)
    except HotloopError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == spec.origin]
        where = "".join(lines[-1:])
        raise HotloopError(f"{path}{where}: {type(error).__name__}: {error}") from None
    functions = {
        key: value
        for key, value in vars(module).items()
        if isinstance(getattr(value, "py_func", value), FunctionType)
    }
    own = [key for key, value in functions.items() if value.__module__ == module_name]
    likely = [key for key in own if isinstance(functions[key], Kernel)] or own
    if not name and len(likely) == 1:
        (name,) = likely
    if name not in functions:
        problem = f"has no function {name}" if name else f"needs a function's name, as {path}:NAME"
        raise UsageError(f"{path} {problem}: it defines {', '.join(own) or 'none'}")
    found = functions[name]
    return found if isinstance(found, Kernel) else Kernel(found)
