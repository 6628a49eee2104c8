"""The code that a call would run, as text."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hotloop.codegen import objects
from hotloop.compiler import Compilation
from hotloop.ir import walk
from hotloop.ir.nodes import Body, RunVariant
from hotloop.ir.printer import function_text
from hotloop.report.survey import visits


def source(compilation: Compilation, kind: str, args: Sequence[Any]) -> str:
    if kind not in ("loops", "llvm", "asm"):
        raise ValueError(f'the kind of source is "loops", "llvm" or "asm", not {kind!r}')
    variants = {v.site: v.variant for v in visits(compilation, args) if v.variant}
    if kind == "loops":

        def inlined(body: Body) -> Body:
            return tuple(
                stmt
                for original in body
                for stmt in (
                    variants[original.site].function().body
                    if isinstance(original, RunVariant) and original.site in variants
                    else (walk.map_bodies(original, inlined),)
                )
            )

        main, *others = compilation.functions
        main = replace(main, name=compilation.name, body=inlined(main.body))
        return "\n".join(map(function_text, (main, *others)))
    modules = {f"site {number}": variant.llvm() for number, variant in variants.items()}
    modules[compilation.name] = compilation.main_llvm()
    target = compilation.machine.target
    if kind == "llvm":
        return "\n".join(
            f"; {name}\n{objects.optimised(text, target)}" for name, text in modules.items()
        )
    return "\n".join(
        f"// {name}\n{objects.assembly(text, target)}" for name, text in modules.items()
    )
