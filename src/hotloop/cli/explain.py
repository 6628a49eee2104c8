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
    shown = parser.add_mutually_exclusive_group().add_argument
    shown("--details", action="store_true", help="print every table, and the plan")
    shown("--source", metavar="STAGE", help="print a stage of the compiler, such as plan or asm")
    add("-o", "--output", type=Path, metavar="FILE", help=f"also save as {', '.join(SUFFIXES)}")


def run(options: argparse.Namespace) -> None:
    from hotloop.report import listing, text

    if options.source not in (None, *listing.STAGES):
        raise UsageError(f"--source {options.source}: the stages are {', '.join(listing.STAGES)}")
    if options.output and options.output.suffix.lower() not in SUFFIXES:
        raise UsageError(f"-o {options.output}: the name must end in {', '.join(SUFFIXES)}")
    if options.target.lower().endswith(".tflite"):
        raise UsageError(f"a model's layers are predicted by: hotloop profile {options.target}")
    described = machine.resolve(options.machine)
    kernel = sources.kernel_named(options.target, options.defines, options.include)
    bound = specs.arguments(kernel.py_func, options.specs)
    report = kernel.explain(*bound.args, machine=described, **bound.kwargs)
    if options.output:
        report.save(options.output)
    if options.source:
        shown = kernel.source(options.source, *bound.args, machine=described, **bound.kwargs)
    else:
        shown = report.details() if options.details else text.summary(report, "--details")
    encoding = sys.stdout.encoding or "utf-8"  # which may lack some letters of a user's names
    print(shown.encode(encoding, "backslashreplace").decode(encoding))
