"""The IR of an export: the kernel with its sites resolved, their variants, and its sizing code."""

import linecache
import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from hotloop.compiler import Compilation
from hotloop.errors import CompileError
from hotloop.export import slots
from hotloop.export.parameters import USED_BYTES, WORKSPACE, Parameters
from hotloop.export.results import Results
from hotloop.export.sizing import Dependence, sizing_code
from hotloop.export.variants import DECLINING, Variants
from hotloop.ir import walk
from hotloop.ir.nodes import Allocate, Body, Call, Decline, Function, RunVariant, Stmt


class Program(NamedTuple):
    """`main` and `sizing` have the same parameters. The rest of `functions` are recursive."""

    functions: list[Function]
    sizing: Function
    slot_count: int
    variants: dict[int, Function]  # by number
    texts: dict[int, str]  # their LLVM


def assemble(compilation: Compilation, parameters: Parameters, results: Results) -> Program:
    main, *recursive = compilation.functions
    _refuse_the_unsupported(compilation)
    variants = Variants(compilation, parameters)
    lowered = cache(lambda number: variants.listed[number - 1].function())
    regions = [site.region.body for site in compilation.sites]
    without: set[int] = set()  # variants whose memory cannot be told in advance
    while True:
        requests = slots.Requests()
        body = requests.marked(variants.resolved(main.body, without, is_main=True))
        others = [variants.resolved(f.body, without, is_main=False) for f in recursive]
        numbers = _variants_in([body, *others], variants) - {DECLINING}
        bodies = {n: requests.marked(lowered(n).body, n) for n in sorted(numbers)}
        flattener = slots.Flattener({DECLINING: (Decline(),), **bodies}, variants.choices, regions)
        flat = flattener.flat((*parameters.setup, *body)) if requests.statements else ()
        flat = parameters.with_tables_read(flat)
        found = Dependence(flat, walk.arrays(compilation.program.main.body))
        unsized = {
            n for n in _variants_in(others, variants) & numbers if slots.has_requests(bodies[n])
        }
        for request in found.unsized:
            number = requests.variants[request]
            if number is None or variants.listed[number - 1].site.is_fallback:
                raise _data_decides(compilation, requests.statements[request])
            unsized.add(number)
        if not unsized:
            break
        without |= unsized
    for at in variants.unscheduled:
        message = (
            f"the export of {compilation.name} may run these loops as written, because the "
            "scratch memory that speeds them up depends on the data"
        )
        file, line = (at.file, at.line) if at else (compilation.file, compilation.line)
        warnings.warn_explicit(message, UserWarning, file, line)

    places = slots.assign_slots(flat, requests)
    listed = [each.var for each in (*parameters.listed, *results.listed)]
    params = (*listed, *(each.var for each in parameters.embedded), WORKSPACE, USED_BYTES)
    body = (*parameters.setup, *parameters.checks, *slots.with_slots(body, places), *results.code)
    functions = [replace(f, body=own) for f, own in zip(recursive, others, strict=True)]
    placed = {n: replace(lowered(n), body=slots.with_slots(b, places)) for n, b in bodies.items()}
    return Program(
        [Function(main.name, params, (), body), *functions],
        Function("sizing", params, (), sizing_code(flat, found, places, params)),
        max((own.stop for own in places.values()), default=0),
        placed,
        {n: variants.listed[n - 1].llvm(function) for n, function in placed.items()},
    )


def _variants_in(bodies: Iterable[Body], variants: Variants) -> set[int]:
    calls = (s for body in bodies for s in walk.statements(body) if isinstance(s, RunVariant))
    return {number for call in calls for number in variants.choices[call.site]}


def _refuse_the_unsupported(compilation: Compilation) -> None:
    program = compilation.program
    for function in (program.main, *program.functions):
        for stmt in walk.statements(function.body):
            if isinstance(stmt, Call) and stmt.function == "show":
                hint = "Exported code does no input or output. Remove the print."
                raise _refusal(compilation, stmt, "it prints", hint)
            if function is not program.main and slots.is_request(stmt):
                hint = "Make the array outside the recursion, and pass it down."
                raise _refusal(compilation, stmt, "a recursive function makes an array", hint)


def _data_decides(compilation: Compilation, request: Allocate) -> CompileError:
    hint = (
        "Exported code must know its workspace's size before it reads any array. Take the size "
        "from shapes and numbers, or have the caller pass an array that is large enough."
    )
    problem = f"the size of the array `{request.array.name}` depends on the data"
    return _refusal(compilation, request, problem, hint)


def _refusal(compilation: Compilation, stmt: Stmt, problem: str, hint: str) -> CompileError:
    file, line = (stmt.at.file, stmt.at.line) if stmt.at else (compilation.file, compilation.line)
    source_line = linecache.getline(file, line).rstrip()
    message = f"cannot export {compilation.name}: {problem}"
    return CompileError(message, file, line, source_line, hint=hint)
