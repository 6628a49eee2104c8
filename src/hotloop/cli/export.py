"""Write a function or a TensorFlow Lite model as an object file and a C header."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from hotloop.cli import sources, specs
from hotloop.cli.errors import UsageError

if TYPE_CHECKING:
    from hotloop.export import Exported


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        metavar="FILE[:FUNCTION]|MODEL.tflite",
        help="the function may be left out if there is one",
    )
    forms = f"{specs.FORMS}; a size left open is a colon or a name, as in f32[:,n]"
    add("specs", metavar="NAME=VALUE", nargs="*", default=[], help=forms)
    sources.add_preprocessor_arguments(parser)
    add("--target", metavar="TRIPLE", help="or host, avx2, avx512 or neon (default: host)")
    add("--cpu", metavar="NAME", help="such as x86-64-v4, neoverse-n1 or rv64gcv")
    add("--name", help="of the C function and its files (default: the function's)")
    add("--constant", metavar="NAME", action="append", default=[], help="compile this argument in")
    usual = "give an open size code of its own for these values"
    add("--usual", metavar="NAME=N,...", type=_usual, action="append", default=[], help=usual)
    add("-o", "--output", type=Path, metavar="DIR", required=True, help="where the files go")


def _usual(text: str) -> tuple[str, list[int]]:
    name, _, values = text.partition("=")
    if not all(value.isdecimal() for value in values.split(",")):
        raise argparse.ArgumentTypeError(f"{text!r} is not like n=3 or n=3,20")
    return name, [int(value) for value in values.split(",")]


def run(options: argparse.Namespace) -> None:
    is_model = options.source.lower().endswith(".tflite")
    exported = _model(options) if is_model else _function(options)
    print(*filter(None, exported[1:]), sep="\n")


def _function(options: argparse.Namespace) -> Exported:
    from hotloop.export import export

    kernel = sources.kernel_named(options.source, options.defines, options.include)
    bound = specs.arguments(kernel.py_func, options.specs, allows_open=True)
    choices = options.target, options.cpu, options.name, options.constant, dict(options.usual)
    return export(kernel, options.output, bound.args, bound.kwargs, *choices)


def _model(options: argparse.Namespace) -> Exported:
    from hotloop import tflite

    if given := options.specs + options.constant + [name for name, _ in options.usual]:
        raise UsageError(f"a model takes no arguments: {' '.join(given)}")
    model = tflite.load(options.source)
    return model.export(options.output, target=options.target, cpu=options.cpu, name=options.name)
