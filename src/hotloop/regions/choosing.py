"""Decides how many neighbouring loops make one region."""

from collections import Counter
from dataclasses import replace
from itertools import combinations, permutations, takewhile
from typing import NamedTuple

from hotloop.analysis import scalars
from hotloop.analysis.region import Region
from hotloop.analysis.symbols import is_clamped_length, is_plain_sum
from hotloop.analysis.temporaries import is_release, local_arrays
from hotloop.ir import build, walk
from hotloop.ir.nodes import (
    Allocate,
    Array,
    Assign,
    Body,
    Call,
    Expr,
    For,
    Forever,
    Function,
    If,
    Load,
    Op,
    Scope,
    Stmt,
    Store,
    Var,
)
from hotloop.ir.types import BOOL
from hotloop.regions import hoisting, tasks
from hotloop.schedule.groups import Group, distributed

# The dependence test takes time for each pair of a store and an access to the same array. Beyond
# these limits, loops are scheduled a few at a time, or from further in.
MAX_ACCESS_PAIRS = 600
MAX_LOOPS = 64
MAX_BLOCKED_LOOPS = 5  # larger nests are convolutions and their kin, whose strides are small
MAX_DEPTH = 20


class Choice(NamedTuple):
    """These three do what the first `length` statements did."""

    ahead: Body
    region: Region
    behind: Body
    length: int


class Chooser:
    def __init__(self, function: Function) -> None:
        everything = list(walk.statements(function.body))
        self._reads = walk.count_reads(function.body)
        self._reads.update(function.results)
        self._releases = walk.count_reads(filter(is_release, everything))
        named = scalars.named_values(function.body, function.params)
        counters = {stmt.var for stmt in everything if isinstance(stmt, For)}
        unsteady = set(walk.variables_set(function.body)) - named - counters
        shapes = set(
            walk.variables(*(n for array in walk.arrays(function.body) for n in array.shape))
        )
        self._flags = {  # such as whether an axis is broadcast
            stmt.target
            for stmt in everything
            if isinstance(stmt, Assign) and isinstance(stmt.value, Op) and stmt.value.name == "cast"
            if stmt.value.args[0].type == BOOL
        }
        self._sums = {
            stmt.target: stmt.value
            for stmt in everything
            if isinstance(stmt, Assign)
            and stmt.target in named
            and (is_plain_sum(stmt.value) or is_clamped_length(stmt.value, shapes))
            and unsteady.isdisjoint(walk.variables(stmt.value))
        }

    def first_region(self, body: Body) -> Choice | None:
        """The longest run at the start of `body` whose loops are all affine; or else one loop
        around irregular ones, if threads can share it."""
        runs = list(takewhile(lambda run: self._is_manageable(run.loops), hoisting.runs(body)))
        runs = [run for run in runs if any(isinstance(stmt, For) for stmt in run.loops)]
        while runs:
            choice = self._choice(runs[-1])
            loops = [stmt for stmt in choice.region.body if isinstance(stmt, For)]
            is_mixed = choice.region.general.mixes_layouts
            if choice.region.is_regular and not is_mixed:
                return choice
            if len(loops) == 1:
                if _walks_blocks(loops[0]):
                    return None
                if is_mixed or (_has_plain_inner_loop(loops[0]) and self.independence(loops[0])):
                    return None
                return choice if _can_thread(choice.region) or _seldom_strays(loops[0]) else None
            regular = len(list(takewhile(choice.region.is_regular_loop, loops)))
            wanted = min(max(regular, 1), len(loops) - 1)
            runs = [run for run in runs if sum(isinstance(s, For) for s in run.loops) <= wanted]
        return None

    def block_sizes(self, region: Region) -> list[Var]:
        """What multiplies an outer counter in a subscript that an inner one also moves."""
        form = region.general
        sizes = [var for var in form.symbols.multipliers if var not in self._flags]
        loops = [stmt for stmt in walk.statements(form.body) if isinstance(stmt, For)]
        if not sizes or not region.is_regular or len(loops) > MAX_BLOCKED_LOOPS:
            return []
        loads = (e for e in walk.all_expressions(form.body) if isinstance(e, Load))
        subscripts = [walk.variables(index) for load in loads for index in load.indices]
        bounds = [[*walk.variables(loop.start), loop.var] for loop in loops]
        counters = form.symbols.counters.keys()
        used = {v for each in (*subscripts, *bounds) if len(counters & each) > 1 for v in each}
        return [var for var in sizes if var in used]

    def independence(self, loop: For) -> tasks.Independence | None:
        return tasks.independence(loop, self._reads, self._releases)

    def _read_elsewhere(self, body: Body) -> set[Var]:
        inside = walk.count_reads(body)
        return {var for var in walk.variables_set(body) if self._reads[var] > inside[var]}

    def _choice(self, run: hoisting.Run) -> Choice:
        """Allocations that outlive the run go ahead of it, and others' releases behind."""
        pointers = {
            array.data for array in local_arrays(run.loops, self._read_elsewhere(run.loops))
        }
        ahead, loops, behind = list(run.ahead), [], []
        for stmt in run.loops:
            if isinstance(stmt, Allocate) and stmt.array.data not in pointers:
                ahead.append(stmt)
            elif isinstance(stmt, Call) and stmt.args[0] not in pointers:
                behind.append(stmt)
            else:
                loops.append(stmt)
        body = tuple(loops)
        region = Region(body, self._read_elsewhere(body), self._sums)
        return Choice(tuple(ahead), region, tuple(behind), run.length)

    def _is_manageable(self, run: Body) -> bool:
        # A hint has vectorised such a loop already.
        has_vectors = any(isinstance(e, Load) and e.lanes > 1 for e in walk.all_expressions(run))
        if has_vectors or is_over_budget(run):
            return False
        if self._moves_arrays(run) or _has_aliases_across_nests(run):
            return False
        return self._keeps_to_itself(run[-1])

    def _moves_arrays(self, run: Body) -> bool:
        """Whether a loop rebinds a view that it, or another of the run, works on."""
        loops = tuple(stmt for stmt in run if isinstance(stmt, For))
        own = {array.data for array in local_arrays(loops, self._read_elsewhere(loops))}
        layouts = (part for a in walk.arrays(run) for part in (a.data, *a.shape, *a.strides))
        return not (set(walk.variables_set(loops)) - own).isdisjoint(walk.variables(*layouts))

    def _keeps_to_itself(self, stmt: Stmt) -> bool:
        """Whether a loop has no way out, and allocates nothing but temporaries of its own."""
        if not isinstance(stmt, (For, Store)):
            return True
        body = (stmt,)
        local = local_arrays(body, self._read_elsewhere(body))
        pointers = {array.data for array in local}
        changing = set(walk.variables_set(body)) - pointers
        counters = {inner.var for inner in walk.statements(body) if isinstance(inner, For)}
        for inner in walk.statements(body):
            if isinstance(inner, If) and not counters.intersection(walk.variables(inner.condition)):
                if any(isinstance(s, Allocate) for s in walk.statements((inner,))):
                    return False
            elif isinstance(inner, For) and inner.independent:
                return False
            elif isinstance(inner, Allocate):
                if inner.array not in local or changing.intersection(
                    walk.variables(inner.size_bytes)
                ):
                    return False
            elif isinstance(inner, Call) and not (is_release(inner) and inner.args[0] in pointers):
                return False
        overlaps = any(array.self_overlapping for array in walk.arrays_written(body))
        return not overlaps and not walk.escapes(body)


def is_over_budget(body: Body) -> bool:
    inner = list(walk.statements(body))
    accesses = Counter(e.array for e in set(walk.all_expressions(body)) if isinstance(e, Load))
    stores = {stmt.target for stmt in inner if isinstance(stmt, Store)}
    pairs = sum(accesses[store.array] for store in stores)
    loops = sum(isinstance(stmt, For) for stmt in inner)
    is_deep = loops > MAX_DEPTH and walk.depth(body, (For,)) > MAX_DEPTH
    return is_deep or loops > MAX_LOOPS or pairs > MAX_ACCESS_PAIRS


def _has_aliases_across_nests(body: Body) -> bool:
    """Whether nests see the same memory as different arrays, which would fail their one guard."""
    arrays = walk.arrays(body)
    if not any(a.storage & b.storage for a, b in combinations(arrays, 2)):
        return False
    nests = [(stmt,) for stmt in body if isinstance(stmt, (For, Store))]
    for one, other in permutations(nests, 2):
        for written in walk.arrays_written(one):
            # An array that was only once in that memory, as in `x = m @ x`, passes the guard.
            if any(a != written and _look_aliased(a, written) for a in walk.arrays(other)):
                return True
    loops = (inner for stmt in body for inner in walk.bodies(stmt))
    return any(_has_aliases_across_nests(inner) for inner in loops if any(map(walk.bodies, inner)))


def _look_aliased(a: Array, b: Array) -> bool:
    if a.span_bytes and b.span_bytes:
        if a.span_bytes[1] <= b.span_bytes[0] or b.span_bytes[1] <= a.span_bytes[0]:
            return False
    return a.storage == b.storage


def _has_plain_inner_loop(outer: For) -> bool:
    """Whether some innermost loop follows no data, so that it gains from being a region.

    With an early exit in it, the loop as a whole is left to `_can_thread`.
    """
    if any(isinstance(stmt, Scope) for stmt in walk.statements(outer.body)):
        return False
    for loop in (stmt for stmt in walk.statements(outer.body) if isinstance(stmt, For)):
        if not any(isinstance(stmt, (For, Forever, Scope)) for stmt in walk.statements(loop.body)):
            changing = set(walk.variables_set(loop.body))
            loads = [e for e in walk.all_expressions(loop.body) if isinstance(e, Load)]
            moving = [i for e in loads for i in e.indices if loop.var in walk.variables(i)]
            parts = walk.subexpressions(*moving)
            indices = walk.variables(*(index for load in loads for index in load.indices))
            if moving and changing.isdisjoint(indices) and not any(type(p) is Load for p in parts):
                return True
    return False


def _walks_blocks(outer: For) -> bool:
    """Whether a multiple of its counter starts an inner loop, as where loops are blocked by hand.
    Within a block they are affine."""
    starts: set[Expr] = set()
    for stmt in walk.statements(outer.body):
        value = stmt.start if isinstance(stmt, For) else getattr(stmt, "value", build.ZERO)
        parts = list(walk.subexpressions(value))
        products = (part for part in parts if isinstance(part, Op) and part.name == "mul")
        is_scaled = not starts.isdisjoint(parts) or outer.var in walk.variables(*products)
        if is_scaled and not any(isinstance(part, Load) for part in parts):
            if isinstance(stmt, For):
                return walk.depth(outer.body, (For,)) > 1
            starts.update(walk.targets(stmt))
    return False


def _seldom_strays(outer: For) -> bool:
    """Whether each iteration runs a plain loop, and only some run a `while`, as in a search for the
    nearest few. One guard then serves all the plain loops."""
    loops = [stmt for stmt in outer.body if isinstance(stmt, For)]
    rest = [stmt for stmt in outer.body if not isinstance(stmt, (For, Assign, Store))]
    has_no_other = not any(isinstance(stmt, For) for stmt in walk.statements(rest))
    are_plain = all(_has_plain_inner_loop(replace(outer, body=(loop,))) for loop in loops)
    is_rectangular = set(walk.variables_set((outer,))).isdisjoint(
        walk.variables(*(end for loop in loops for end in (loop.start, loop.stop)))
    )
    are_tests = all(isinstance(stmt, If) for stmt in rest)
    return bool(loops) and are_plain and is_rectangular and are_tests and has_no_other


def _can_thread(region: Region) -> bool:
    """Whether a loop around irregular ones gains more from threads than they lose by not being
    regions of their own."""
    nest = region.nest([None] * len(region.multipliers))
    parts = distributed(Group(nest.statements, nest.dependences, ()))
    return all(part.parallel_axes or part.reduces_along_first_axis for part in parts)
