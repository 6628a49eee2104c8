"""Say what limits a function's loops, without running them."""

import argparse
import sys
from pathlib import Path

from hotloop import machine
from hotloop.cli import sources, specs
from hotloop.cli.errors import UsageError

SUFFIXES = ".html", ".xlsx", ".json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", metavar="FILE[:FUNCTION]", help="the function may be left out if there is one")
    add("specs", metavar="NAME=VALUE", nargs="*", default=[], help=specs.FORMS)
    sources.add_preprocessor_arguments(parser)
    add("--machine", metavar="M", help="a TOML file or a preset's name (default: this machine)")
    add("-o", "--output", type=Path, metavar="FILE", help=f"also save as {', '.join(SUFFIXES)}")


def run(options: argparse.Namespace) -> None:
    if options.output and options.output.suffix not in SUFFIXES:
        raise UsageError(f"-o {options.output}: the name must end in {', '.join(SUFFIXES)}")
    described = machine.resolve(options.machine)
    kernel = sources.kernel_named(options.target, options.defines, options.include)
    bound = specs.arguments(kernel.py_func, options.specs)
    report = kernel.explain(*bound.args, machine=described, **bound.kwargs)
    if options.output:
        report.save(options.output)
    encoding = sys.stdout.encoding or "utf-8"  # which may lack some letters of a user's names
    print(str(report).encode(encoding, "backslashreplace").decode(encoding))
