"""What makes a `Band` legal, and where its temporaries' elements lie."""

from collections.abc import Collection, Iterable, Mapping
from math import inf

from hotloop.analysis import polyhedra
from hotloop.analysis.affine import Affine
from hotloop.analysis.dependences import Dependence, later
from hotloop.analysis.region import Nest
from hotloop.analysis.statements import Statement
from hotloop.ir import build
from hotloop.ir.nodes import Array, Var
from hotloop.plan.tree import Band, Slab


def advance(
    dependence: Dependence, source: Affine, target: Affine, axes: Iterable[Var]
) -> tuple[float, float]:
    """The least and most that the position grows along a dependence. `axes` are the target's."""
    renaming = {axis: Affine.of(later(axis)) for axis in axes}
    return polyhedra.extremes(dependence.pairs, target.substituted(renaming) - source)


def is_confined(array: Array, nest: Nest, numbers: Collection[int], bound: Collection[Var]) -> bool:
    """Whether a temporary's values matter only to these statements, in one iteration of `bound`."""
    users = {s.number for s in nest.statements for access in s.accesses if access.variable == array}
    temporary = nest.temporaries.get(array)
    return temporary is not None and users <= set(numbers) and set(bound) <= set(temporary.loops)


def is_only_summed(array: Array, statements: Iterable[Statement]) -> bool:
    """Whether it is a contiguous vector that one of these statements adds to, and no more."""
    uses = [(s.number, a.merge) for s in statements for a in s.accesses if a.variable == array]
    is_vector = array.strides == (build.const(array.element.bytes),) and not array.swapped
    return is_vector and len(set(uses)) == 1 and uses[0][1] == "add"


def reach(
    array: Array, slab: Slab, statements: Mapping[int, Statement]
) -> tuple[int, int, int] | None:
    """The array axis that follows the slab, and how far accesses go before and after a block."""
    windows = {window.statement: window for window in slab.windows}
    for axis in range(len(array.shape)):
        before, after = -inf, -inf
        for number, window in windows.items():
            for access in (a for a in statements[number].accesses if a.variable == array):
                subscript = access.subscripts[axis]
                offset = None if subscript is None else subscript - window.position
                if offset is None or offset.terms:
                    before = inf
                else:
                    before = max(before, window.before - offset.constant)
                    after = max(after, window.after + offset.constant)
        if -inf < before < inf:
            return axis, int(before), int(after)
    return None


def broken_dependence(
    band: Band, statements: Mapping[int, Statement], open_: Iterable[Dependence]
) -> Dependence | None:
    for slab in band.slabs:
        windows = {window.statement: window for window in slab.windows}
        for d in open_:
            source, target = windows[d.source], windows[d.target]
            low, high = advance(d, source.position, target.position, statements[d.target].axes)
            overlaps = any((source.before, source.after, target.before, target.after))
            is_merged = isinstance(d.variable, Var) or d.variable in band.summed_arrays
            if is_merged and d.loose and band.order == "parallel":
                kept = not overlaps
            elif d.variable in band.local_arrays or (
                isinstance(d.variable, Var) and band.order == "parallel"
            ):
                kept = source.before >= target.before + high and source.after >= target.after - low
            elif band.order == "parallel" or isinstance(d.variable, Var):
                kept = low >= 0 >= high and not overlaps
            else:
                kept = low >= 0 and not overlaps
            if not kept:
                return d
    return None
