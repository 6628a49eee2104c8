"""The pipeline, from a Python function to LLVM text.

translate -> find regions -> emit the function, with a call in place of each region
for a region and a class of sizes:  analyse -> schedule -> lower -> emit
"""

import linecache
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import Any

from hotloop import frontend, tuned
from hotloop.analysis.counts import without_checks_on_counts
from hotloop.analysis.region import Nest
from hotloop.captures import Captures
from hotloop.codegen.emit import module_text
from hotloop.errors import CompileError
from hotloop.ir import walk
from hotloop.ir.nodes import Body, For, Forever, Function, If, Op
from hotloop.ir.verify import verify
from hotloop.limits import MAX_LOOP_DEPTH
from hotloop.lower.loops import Watch
from hotloop.lower.reductions import fused_everywhere
from hotloop.lower.variant import lower
from hotloop.machine.description import Machine
from hotloop.machine.dots import dot_lanes
from hotloop.plan.tree import is_tiled, outline, runs
from hotloop.regions.dots import with_dots
from hotloop.regions.sites import Site, Sites
from hotloop.regions.stretches import with_unchecked_stretches
from hotloop.schedule.inlining import inlined
from hotloop.schedule.search import Schedule, schedule
from hotloop.signature import SiteKey, ValueType

# In deeper nests, such as convolutions, only LLVM's full pipeline hoists addresses and masks.
MAX_TUNED_DEPTH = 5
# The full pipeline takes time with the square of the checks in a loop's body.
MAX_OPTIMISED_CHECKS = 400


class Compilation:
    """One function, for one signature, on one machine."""

    def __init__(
        self,
        function: Callable[..., Any],
        signature: tuple[ValueType, ...],
        captures: Captures,
        math: str,
        machine: Machine,
        choices: tuned.Choices | None = None,
    ) -> None:
        self.name = function.__name__
        self.file, self.line = function.__code__.co_filename, function.__code__.co_firstlineno
        self.signature = signature
        self.math = math
        self.machine = machine
        self.dot_lanes = dot_lanes(machine.target)
        self.choices = (
            tuned.load(function, signature, math, machine) if choices is None else choices
        )
        self.program: frontend.Program = (
            function.translate(signature, math)
            if hasattr(function, "translate")  # it stands for C or Fortran
            else frontend.translate(
                function, signature, captures, math, self.dot_lanes, machine.vector_bytes
            )
        )
        main, keeps_order = self.program.main, self.program.keeps_order
        for each in (main, *self.program.functions):
            if walk.depth(each.body, (For, Forever)) > MAX_LOOP_DEPTH:
                problem = f"has loops more than {MAX_LOOP_DEPTH} deep, counting array axes"
                raise CompileError(f"{self.name}() {problem}", self.file, self.line)
        found = Sites(machine, loops_outside=bool(self.program.functions) or keeps_order)
        self.functions = [
            each if keeps_order else found.outline(with_dots(each, self.dot_lanes), each is main)
            for each in (main, *self.program.functions)
        ]
        self.sites = found.sites
        self.interface = self.program.interface._replace(
            sites=tuple(site.shape for site in self.sites), loops_outside_sites=found.loops_outside
        )

    def main_llvm(self, instrumented: Sequence[Function] = ()) -> str:
        loops = (
            s
            for f in self.functions
            for s in walk.statements(f.body)
            if isinstance(s, (For, Forever))
        )
        return self.llvm(
            instrumented or self.functions, is_tuned=not any(loops) and len(self.functions) == 1
        )

    def variant(self, site: int, key: SiteKey) -> "Variant":
        return Variant(self, self.sites[site], key)

    def llvm(self, functions: Sequence[Function], is_tuned: bool, is_fallback: bool = False) -> str:
        if not is_fallback and not self.program.keeps_order:
            functions = [with_unchecked_stretches(each, self.machine) for each in functions]
            functions = list(map(without_checks_on_counts, functions))
        if self.math == "fast" and self.machine.has_fma:
            functions = [replace(f, body=walk.rewrite(f.body, fused_everywhere)) for f in functions]
        for function in functions:
            verify(function)
        is_tuned = is_tuned or any(map(_has_a_long_loop, functions))
        return module_text(functions, self.machine.has_fma, is_tuned, self.dot_lanes)


def _has_a_long_loop(function: Function) -> bool:
    def checks(body: Body) -> int:
        """Those of inner loops are theirs."""
        own = walk.subexpressions(*(expr for stmt in body for expr in walk.expressions(stmt)))
        arms = (arm for stmt in body if isinstance(stmt, If) for arm in walk.bodies(stmt))
        indices = {expr for expr in own if isinstance(expr, Op) and expr.name == "index"}
        return len(indices) + sum(map(checks, arms))

    loops = (s for s in walk.statements(function.body) if isinstance(s, (For, Forever)))
    return any(checks(loop.body) > MAX_OPTIMISED_CHECKS for loop in loops)


@dataclass(frozen=True)
class Variant:
    """The code for the calls to a site that have one key."""

    compilation: Compilation
    site: Site
    key: SiteKey

    @property
    def written(self) -> Nest:
        return self.site.region.nest(self.key.multipliers)

    @property
    def nest(self) -> Nest:
        """What is scheduled."""
        return inlined(self.written)

    @cached_property
    def schedule(self) -> Schedule | None:
        """None for the loops as written."""
        if self.site.is_fallback:
            return None
        machine, choices = self.compilation.machine, self.compilation.choices
        if choices and (wanted := choices.get(self.loops)):
            from hotloop.schedule.alternatives import nearest

            return schedule(
                self.nest, self.key, machine, nearest(self.nest, self.key, machine, wanted)
            )
        return schedule(self.nest, self.key, machine)

    @property
    def loops(self) -> tuned.Loops:
        """What `tune` remembers its choice under."""
        sites = self.compilation.sites[: self.compilation.sites.index(self.site) + 1]
        starts = (site.region.at for site in sites if not site.is_fallback)
        lines = [linecache.getline(at.file, at.line).strip() if at else "" for at in starts]
        return tuned.Loops(f"{lines[-1]} #{lines.count(lines[-1])}", self.key.classes)

    @property
    def identity(self) -> str:
        """Equal for keys that share their code."""
        chosen = self.schedule
        plan = chosen and (
            outline(chosen.plan),
            [(var.name, str(value)) for var, value in chosen.fixed.items()],
        )
        number = self.compilation.sites.index(self.site)
        return sha256(repr((number, self.key.multipliers, plan)).encode()).hexdigest()[:32]

    def function(self, watch: Watch | None = None) -> Function:
        region, chosen = self.site.region, self.schedule
        body = region.body
        if chosen is not None:
            body = lower(self.nest, chosen.plan, chosen.fixed, self.compilation.machine, watch)
        return Function(self.compilation.program.main.name, region.args, region.results, body)

    def llvm(self, instrumented: Function | None = None) -> str:
        plan = self.schedule and self.schedule.plan
        is_tuned = (
            plan and is_tiled(plan) and all(len(run.axes) <= MAX_TUNED_DEPTH for run in runs(plan))
        )
        function = instrumented or self.function()
        return self.compilation.llvm([function], bool(is_tuned), self.site.is_fallback)
