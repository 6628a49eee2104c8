"""Walks the loops over short rows and along them as one, where the rows lie end to end."""

from dataclasses import replace

from hotloop.analysis.affine import canonical
from hotloop.ir import build, walk
from hotloop.ir.nodes import Assign, Body, For, Var
from hotloop.ir.types import I64
from hotloop.lower.partials import accumulators
from hotloop.lower.tiled import Fold, Layout, TiledFor, without_notes
from hotloop.plan.joining import dense_arrays, joinable_elements, pitch
from hotloop.plan.tree import Step


def joined(rows: For) -> Body:
    """There is then one row, as long as all together."""
    inner = _only_tile(rows)
    elements = inner and joinable_elements(inner.body, rows.var, inner.var)
    if not inner or not elements:
        return (rows,)
    height, width = build.sub(rows.stop, rows.start), build.sub(inner.stop, inner.start)
    gaps = (build.op("eq", pitch(e, rows.var), build.mul(width, e.type.bytes)) for e in elements)
    is_dense = build.all_of((build.op("gt", height, 0), *gaps))
    row_stop, column_stop = (Var(f"{loop.var.name}$joined", I64) for loop in (rows, inner))
    whole = build.add(inner.start, build.mul(height, width))
    return (
        Assign(row_stop, build.select(is_dense, build.add(rows.start, 1), rows.stop)),
        Assign(column_stop, build.select(is_dense, whole, inner.stop)),
        replace(rows, stop=row_stop, body=(replace(inner, stop=column_stop),)),
    )


def folded(rows: TiledFor, steps: tuple[Step, ...]) -> Body:
    """Unlike `joined`, it needs the width, and lets the body tell one row from the next."""
    inner = _only_tile(rows)
    if inner is None or accumulators(rows) or without_notes(inner)[1].panels:
        return (rows,)
    loops = [stmt for stmt in walk.statements((inner,)) if isinstance(stmt, For)]
    ranges = {loop.var: found for loop in loops if (found := _constant_range(loop))}
    bounds = walk.variables(*(end for loop in loops for end in (loop.start, loop.stop)))
    columns, body = ranges.get(inner.var), without_notes(inner)[0].body
    if not columns or rows.var in bounds or inner.var in bounds:
        return (rows,)
    dense = dense_arrays(body, rows.var, inner.var, {v: r.stop for v, r in ranges.items()})
    if dense is None or any(step.width % len(columns) for step in steps):
        return (rows,)
    place = Var(f"{rows.var.name}&{inner.var.name}", I64)
    row, column = (Var(f"{place.name}${part}", I64) for part in ("row", "column"))
    body = walk.renamed(body, {rows.var: row, inner.var: column}, dense)
    layout = Layout(fold=Fold(row, column, rows.start, columns.start, len(columns)))
    length = canonical(build.mul(build.sub(rows.stop, rows.start), len(columns)))
    loop = TiledFor(place, build.ZERO, length, body + layout.notes(), steps=steps, at=rows.at)
    strides = (zip(old.strides, new.strides, strict=True) for old, new in dense.items())
    tests = (build.op("eq", a, b) for pairs in strides for a, b in pairs if a != b)
    return build.when(build.all_of(tests), (loop,), (rows,))


def _only_tile(rows: For) -> TiledFor | None:
    match rows.body:
        case (TiledFor() as inner,) if rows.var not in walk.variables(inner.start, inner.stop):
            return inner
    return None


def _constant_range(loop: For) -> range | None:
    start, stop = map(build.integer_value, (loop.start, loop.stop))
    return None if start is None or stop is None else range(start, stop)
