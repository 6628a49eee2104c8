"""Makes a shared library of an object file, where a C compiler for its target is installed."""

import os
import shlex
import shutil
import subprocess
import warnings
from pathlib import Path

from hotloop import machine
from hotloop.export.targets import platform_of
from hotloop.machine import Target


def c_compiler(target: Target) -> list[str] | None:
    """The command that links for the target."""
    architecture, system = platform_of(target)
    commands = [[f"{architecture}-{system.removeprefix('unknown-')}-gcc"]]
    if (architecture, system) == platform_of(machine.detected().target):
        commands = [shlex.split(os.environ.get("CC", "")), ["cc"], ["gcc"], ["clang"]]
    elif "linux" not in system:
        return None
    return next((words for words in commands if words and shutil.which(words[0])), None)


def shared_library(object_file: Path, target: Target) -> Path | None:
    is_mac = "apple" in target.triple
    name = f"lib{object_file.stem}.{'dylib' if is_mac else 'so'}"
    library = object_file.with_name(name)
    library.unlink(missing_ok=True)  # an older one would not match the new header
    command = c_compiler(target)
    if command is None:
        return None
    naming = f"-Wl,-install_name,@rpath/{name}" if is_mac else f"-Wl,-soname,{name}"
    paths = str(library.absolute()), str(object_file.absolute())
    words = [*command, "-shared", naming, "-o", *paths, "-lm"]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        warnings.warn(f"{command[0]} could not link {name}: {done.stderr.strip()}", stacklevel=4)
        return None
    return library
