"""What each stage of the compiler makes of a call, as text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from hotloop.analysis.dependences import Dependence
from hotloop.analysis.region import Nest
from hotloop.codegen import objects
from hotloop.compiler import Compilation, Variant
from hotloop.ir import build, walk
from hotloop.ir.nodes import Body, Function, RunVariant
from hotloop.ir.printer import body_text, expression, function_text
from hotloop.plan.tree import outline
from hotloop.report.spelling import text_of
from hotloop.report.survey import visits

Variants = dict[int, Variant]  # those that the call reaches, by site


def source(compilation: Compilation, stage: str, args: Sequence[Any]) -> str:
    if stage not in STAGES:
        raise ValueError(f"the kind of source is one of {', '.join(STAGES)}, not {stage!r}")
    reached = visits(compilation, args)
    variants = {v.site: v.variant for v in reached if v.variant and v.site is not None}
    return "\n".join(STAGES[stage](compilation, variants))


def _functions(compilation: Compilation, main: Function, *others: Function) -> Iterator[str]:
    return map(function_text, (replace(main, name=compilation.name), *others))


def _ir(compilation: Compilation, variants: Variants) -> Iterator[str]:
    return _functions(compilation, compilation.program.main, *compilation.program.functions)


def _regions(compilation: Compilation, variants: Variants) -> Iterator[str]:
    return _functions(compilation, *compilation.functions)


def _heading(site: int, variant: Variant) -> str:
    at = variant.site.region.at
    return f"# site {site}{f', line {at.line}' if at else ''}"


def _analysis(compilation: Compilation, variants: Variants) -> Iterator[str]:
    for site, variant in variants.items():
        yield "\n".join([_heading(site, variant), *_findings(variant.written), ""])


def _findings(nest: Nest) -> Iterator[str]:
    if nest.prelude:
        yield body_text(nest.prelude)
    for condition in (nest.refused, nest.hazards.condition()):
        if condition != build.FALSE:
            yield f"declines if {expression(condition)}"
    for statement in nest.statements:
        axes = ", ".join(map(expression, statement.axes))
        domain = ", ".join(expression(bound.condition()) for bound in statement.domain)
        yield f"statement {statement.number + 1} at ({axes}){f' where {domain}' * bool(domain)}:"
        yield from (f"    {line}" for line in body_text(statement.body).splitlines())
    yield from dict.fromkeys(_dependence(nest, each) for each in nest.dependences)


def _dependence(nest: Nest, found: Dependence) -> str:
    axes = {statement.number: statement.axes for statement in nest.statements}
    distances = []
    for axis in (axis for axis in axes[found.source] if axis in axes[found.target]):
        low, high = found.distance(axis)
        distances.append(f"{axis.name} {low:g}{f' to {high:g}' * (low != high)}")
    first = f"{text_of(found.source_reference)} in {found.source + 1}"
    second = f"{text_of(found.target_reference)} in {found.target + 1}"
    relation = "in any order with" if found.loose else "before"
    return f"{first} {relation} {second}, at distance ({', '.join(distances)})"


def _plan(compilation: Compilation, variants: Variants) -> Iterator[str]:
    for site, variant in variants.items():
        if variant.schedule:
            yield f"{_heading(site, variant)}\n{outline(variant.schedule.plan)}\n"


def _loops(compilation: Compilation, variants: Variants) -> Iterator[str]:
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
    return _functions(compilation, replace(main, body=inlined(main.body)), *others)


def _modules(compilation: Compilation, variants: Variants) -> Iterator[tuple[str, str]]:
    yield from ((f"site {site}", variant.llvm()) for site, variant in variants.items())
    yield compilation.name, compilation.main_llvm()


def _llvm(compilation: Compilation, variants: Variants) -> Iterator[str]:
    for name, text in _modules(compilation, variants):
        yield f"; {name}\n{objects.optimised(text, compilation.machine.target)}"


def _asm(compilation: Compilation, variants: Variants) -> Iterator[str]:
    for name, text in _modules(compilation, variants):
        yield f"// {name}\n{objects.assembly(text, compilation.machine.target)}"


STAGES: dict[str, Callable[[Compilation, Variants], Iterator[str]]] = {
    "ir": _ir,
    "regions": _regions,
    "analysis": _analysis,
    "plan": _plan,
    "loops": _loops,
    "llvm": _llvm,
    "asm": _asm,
}
