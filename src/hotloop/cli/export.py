"""Write a function as an object file and a C header, which need neither Python nor LLVM."""

import argparse
from pathlib import Path

from hotloop.cli import sources, specs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="FILE[:FUNCTION]", help="the function may be left out if there is one")
    forms = f"{specs.FORMS}; a size left open is a colon or a name, as in f32[:,n]"
    add("specs", metavar="NAME=VALUE", nargs="*", default=[], help=forms)
    add("--target", metavar="TRIPLE", help="or host, avx2, avx512 or neon (default: host)")
    add("--cpu", metavar="NAME", help="such as x86-64-v4, neoverse-n1 or rv64gcv")
    add("--name", help="of the C function and its files (default: the function's)")
    add("--constant", metavar="NAME", action="append", default=[], help="compile this argument in")
    add("-o", "--output", type=Path, metavar="DIR", required=True, help="where the files go")


def run(options: argparse.Namespace) -> None:
    from hotloop.export import export

    kernel = sources.kernel_named(options.source)
    bound = specs.arguments(kernel.py_func, options.specs, allows_open=True)
    choices = options.target, options.cpu, options.name, options.constant
    exported = export(kernel, options.output, bound.args, bound.kwargs, *choices)
    print(*filter(None, exported[1:]), sep="\n")
