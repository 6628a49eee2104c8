"""Calls exported functions as their headers say to: in this process, or from a C program."""

import ctypes
import re
import subprocess

import numpy as np

from guarded import guarded

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]


def prototype(exported, suffix=""):
    """The C type of each parameter, by name."""
    text = re.sub(r"/\*.*?\*/", "", exported.header.read_text(), flags=re.DOTALL)
    listed = re.search(rf"\b{exported.name}{suffix}\((.*?)\);", text, re.DOTALL)[1]
    parts = (re.fullmatch(r"(.*?) ?(\w+)", part.strip()) for part in listed.split(","))
    return {part[2]: part[1] for part in parts if part[0] != "void"}


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, f"{done.returncode}\n{done.stdout}\n{done.stderr}"
    return done.stdout


class Loaded:
    """Arguments go by name. The workspace is full of junk, and ends at an unmapped page."""

    def __init__(self, exported):
        self.exported, self.library = exported, ctypes.CDLL(str(exported.library))
        text = exported.header.read_text()
        self.statuses = {
            int(n): name for name, n in re.findall(r"#define HOTLOOP_(\w+) +(\d+)", text)
        }

    def workspace_bytes(self, **values):
        return self._call("_workspace_bytes", ctypes.c_size_t, values)

    def __call__(self, **values):
        """Returns the status's name."""
        size = values.setdefault("workspace_bytes", self.workspace_bytes(**values))
        self.workspace = guarded(np.full(size, 0xFF, np.uint8)) if size else None
        return self.statuses[self._call("", ctypes.c_int, {"workspace": self.workspace, **values})]

    def array(self, dtype, ndim, **values):
        """A copy of the array that it returns."""
        data, shape = np.zeros(1, np.uintp), np.zeros(ndim, np.int64)
        assert self(result=data, result_shape=shape, result_strides=None, **values) == "OK"
        raw = ctypes.string_at(int(data[0]), int(shape.prod()) * np.dtype(dtype).itemsize)
        return np.frombuffer(raw, dtype).reshape(shape)

    def _call(self, suffix, result_type, values):
        function = getattr(self.library, self.exported.name + suffix)
        function.restype = result_type
        kinds = prototype(self.exported, suffix)
        return function(*(_converted(kind, values[name]) for name, kind in kinds.items()))


def _converted(kind, value):
    if "*" in kind:
        return ctypes.c_void_p(None if value is None else value.ctypes.data)
    return getattr(ctypes, f"c_{kind if kind == 'size_t' else kind.removesuffix('_t')}")(value)


_PRELUDE = """
#define _DEFAULT_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Memory that ends at an unmapped page. */
static void *guarded(size_t bytes) {
    size_t page = 65536, usable = (bytes + page - 1) / page * page;
    char *memory = mmap(0, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (memory == MAP_FAILED || mprotect(memory + usable, page, PROT_NONE)) exit(100);
    return memset(memory + usable - bytes, 0xFF, bytes);
}

static void *read_array(size_t bytes) {
    void *memory = guarded(bytes);
    if (fread(memory, 1, bytes, stdin) != bytes) exit(101);
    return memory;
}
"""


def run_program(calls, folder, compiler, emulator=()):
    """Makes each call, an export with its arguments by name, and updates the arrays."""
    exports = list(dict.fromkeys(exported for exported, _ in calls))
    lines = [_PRELUDE, *(f'#include "{each.header}"' for each in exports), "int main(void) {"]
    arrays = []
    for exported, values in calls:
        own = {name: x for name, x in values.items() if isinstance(x, np.ndarray)}
        arrays += own.values()
        spelt = {name: name if name in own else str(x).lower() for name, x in values.items()}
        spelt |= {"workspace": "guarded(bytes)", "workspace_bytes": "bytes"}
        numbers, everything = (
            ", ".join(spelt[name] for name in prototype(exported, suffix))
            for suffix in ("_workspace_bytes", "")
        )
        lines += [
            "{",
            *(f"void *{name} = read_array({array.nbytes});" for name, array in own.items()),
            f"size_t bytes = {exported.name}_workspace_bytes({numbers});",
            f"int status = {exported.name}({everything});",
            "if (status) return status;",
            *(f"fwrite({name}, 1, {array.nbytes}, stdout);" for name, array in own.items()),
            "}",
        ]
    source, program = folder / "driver.c", folder / "driver"
    source.write_text("\n".join([*lines, "return 0;", "}", ""]))
    objects = [each.object for each in exports]
    run(
        compiler,
        "-std=c99",
        *STRICT,
        *["-static"] * bool(emulator),
        "-o",
        program,
        source,
        *objects,
        "-lm",
    )
    given = b"".join(array.tobytes() for array in arrays)
    done = subprocess.run([*emulator, program], input=given, capture_output=True, timeout=120)
    assert (done.returncode, len(done.stdout)) == (0, len(given)), done.stderr
    start = 0
    for array in arrays:
        array.flat = np.frombuffer(done.stdout, array.dtype, array.size, start)
        start += array.nbytes
