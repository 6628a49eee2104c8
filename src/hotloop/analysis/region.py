"""A region is a run of loops that is scheduled as a whole; a nest is its analysis."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from hotloop.analysis import affine, checks, dependences, polyhedra, scalars, sizes
from hotloop.analysis.affine import Affine
from hotloop.analysis.dependences import Dependence
from hotloop.analysis.normalise import Normalised, normalise
from hotloop.analysis.records import Records, record_lengths, with_record_lengths
from hotloop.analysis.registers import with_small_arrays_in_variables
from hotloop.analysis.statements import Statement, extract, split_at_pivots
from hotloop.analysis.temporaries import Temporary, local_arrays, without_allocations
from hotloop.analysis.words import with_word_loads
from hotloop.ir import build, walk
from hotloop.ir.nodes import Array, Assign, Body, Expr, For, Forever, Stmt, Store, Var


@dataclass(frozen=True, eq=False)
class Nest:
    """After `prelude`, unless `refused` or a hazard holds, the statements and `postlude` do what
    the region does."""

    prelude: Body
    refused: Expr
    hazards: checks.Hazards
    statements: tuple[Statement, ...]
    dependences: tuple[Dependence, ...]
    postlude: Body
    extents: tuple[Affine, ...]
    symbols: frozenset[Var]
    shapes: frozenset[Var]
    temporaries: Mapping[Array, Temporary]
    is_one_of_many: bool = False  # in its function

    def sample(self, trip_counts: Iterable[int]) -> dict[Var, int]:
        """Values for the symbols that give each extent that trip count. Like an array's extent, a
        limit that only border tests mention is taken to be ample."""
        terms = {term for s in self.statements for each in s.domain for term in each.terms}
        limits = {var for var, slope in terms if slope > 0} - {v for v, slope in terms if slope < 0}
        ample = self.shapes | (limits & self.symbols) - polyhedra.variables(self.extents)
        return sizes.sample(zip(self.extents, trip_counts, strict=False), self.symbols, ample)


class Region:
    """`read_elsewhere` holds the variables that the rest of the function reads, and `earlier`
    the plain sums that it has named."""

    def __init__(
        self, body: Body, read_elsewhere: Collection[Var], earlier: Mapping[Var, Expr]
    ) -> None:
        self.body = body
        self.is_one_of_many = False
        self.at = next((stmt.at for stmt in body if isinstance(stmt, For)), None)
        self._loops, self.temporaries = without_allocations(
            body, local_arrays(body, read_elsewhere)
        )
        changing = set(walk.variables_set(body))
        self.earlier = {var: value for var, value in earlier.items() if var not in changing}
        inputs = scalars.exposed(body)
        self.results = tuple(
            v for v in walk.variables_set(body) if v in read_elsewhere or v in inputs
        )
        shapes = walk.variables(*(size for array in walk.arrays(body) for size in array.shape))
        self.shapes = frozenset(shapes)
        self._inputs = (*inputs, *self.results, *shapes)
        self._nests: dict[tuple[int | None, ...], Nest] = {}

    @cached_property
    def general(self) -> Normalised:
        return normalise(self._loops, self.results, {}, self.earlier)

    @cached_property
    def args(self) -> tuple[Var, ...]:
        form = self.general
        # A symbol can stand for itself, and come from a sum that was named before the region.
        given = [var for var, value in form.symbols.definitions.items() if var == value]
        return tuple(dict.fromkeys((*self._inputs, *scalars.exposed(form.prelude), *given)))

    @cached_property
    def sizes(self) -> sizes.Sizes:
        return sizes.measure(self.general.body, self.general.symbols)

    @cached_property
    def is_regular(self) -> bool:
        return all(map(self.is_regular_loop, self.general.body))

    def is_regular_loop(self, stmt: Stmt) -> bool:
        """Whether it and every loop within it have affine bounds."""
        loops = (s for s in walk.statements((stmt,)) if isinstance(s, (For, Forever)))
        return all(isinstance(loop, For) and loop.var in self.sizes.counted for loop in loops)

    @cached_property
    def _record_lengths(self) -> dict[Var, Records]:
        return record_lengths(self.general.body, self.general.symbols)

    @cached_property
    def _remade(self) -> list[Array]:
        """The temporaries that a loop makes in each iteration."""
        return [array for array, temporary in self.temporaries.items() if temporary.loops]

    @cached_property
    def _short_sizes(self) -> list[Var]:
        """Where these are small, such temporaries are kept in variables."""
        sizes = walk.variables(*(size for array in self._remade for size in array.shape))
        return [var for var in sizes if var in self.general.symbols.definitions]

    @cached_property
    def key_prelude(self) -> Body:
        """Sets the variables of the trip counts and the multipliers."""
        lengths = (Assign(var, records.length()) for var, records in self._record_lengths.items())
        return (*self.general.prelude, *lengths)

    @cached_property
    def multipliers(self) -> tuple[Affine, ...]:
        """The values that are compiled in when they are small."""
        scales = (*self.general.symbols.multipliers, *self._record_lengths, *self._short_sizes)
        return (*map(Affine.of, dict.fromkeys(scales)), *self.sizes.gaps)

    def nest(self, values: Sequence[int | None]) -> Nest:
        """The analysis for calls on which the multipliers have these values."""
        key = tuple(values)
        if key not in self._nests:
            pairs = zip(self.multipliers, key, strict=True)
            self._nests[key] = self._analyse(affine.solve(m - v for m, v in pairs if v is not None))
        return self._nests[key]

    def _analyse(self, known: Mapping[Var, Affine]) -> Nest:
        specialises = any(var in known for var in self.general.symbols.multipliers)
        form = (
            normalise(self._loops, self.results, known, self.earlier)
            if specialises
            else self.general
        )
        form.symbols.known = known
        recovered = (size for array in walk.arrays(form.body) for size in array.shape)
        shapes = self.shapes.union(walk.variables(*recovered))
        symbols = frozenset((*form.symbols.definitions, *shapes))
        extents = tuple(extent.substituted(known) for extent in self.sizes.extents)
        typical = sizes.sample(((e, sizes.TYPICAL_EXTENT) for e in extents), symbols, shapes)
        # Of several loops, one may well be empty, such as the one for a remainder.
        loops = sum(isinstance(stmt, For) for stmt in walk.statements(form.body))
        is_one_nest = loops == walk.depth(form.body, (For,))
        filled = (e for e in extents if e.terms and (is_one_nest or shapes >= set(e.variables)))
        hazards = checks.Hazards(symbols, tuple(extent - 1 for extent in filled))
        if self._remade:
            # A loop that never runs must not ask for its temporaries' memory.
            hazards.found.update({(-extent,): None for extent in extents})
        for clamp in form.clamps:
            hazards.forbid(c.substituted(known) for c in clamp)
        body = walk.rewrite(form.body, affine.substitution(known))
        body = with_record_lengths(body, self._record_lengths, known)
        body = checks.remove_checks(body, form.symbols, hazards, typical)
        body = with_small_arrays_in_variables(body, self._remade, form.live_out, known)
        body = scalars.without_dead_assignments(body, form.live_out)
        statements, found = _with_true_reductions(
            split_at_pivots(extract(with_word_loads(body), form.symbols, form.live_out))
        )
        refused = build.op(
            "or", build.op("not", build.all_of(form.assumptions)), checks.overlap(body)
        )
        return Nest(
            form.prelude,
            refused,
            hazards,
            statements,
            found,
            form.postlude,
            extents,
            symbols,
            shapes,
            self.temporaries,
            self.is_one_of_many,
        )


def _with_true_reductions(
    statements: tuple[Statement, ...],
) -> tuple[tuple[Statement, ...], tuple[Dependence, ...]]:
    """Takes the freedom to regroup away from each `+=` that is not a reduction after all."""
    found = dependences.find(statements)

    def checked(statement: Statement, stmt: Stmt) -> Stmt:
        if isinstance(stmt, (Assign, Store)) and stmt.regroup:
            return replace(stmt, regroup=_reduces(statement, stmt, statements, found))
        return walk.map_bodies(stmt, lambda body: tuple(checked(statement, s) for s in body))

    revised = tuple(replace(s, body=tuple(checked(s, stmt) for stmt in s.body)) for s in statements)
    freed = {(s.number, a.reference) for s in revised for a in s.accesses if a.merge}
    return revised, tuple(
        replace(
            d,
            loose=d.loose
            and (d.source, d.source_reference) in freed
            and (d.target, d.target_reference) in freed,
        )
        for d in found
    )


def _reduces(
    statement: Statement,
    update: Assign | Store,
    statements: Sequence[Statement],
    found: Iterable[Dependence],
) -> bool:
    access = next((a for a in statement.accesses if a.reference == update.target and a.merge), None)
    subscripts = [s for s in access.subscripts if s is not None] if access else []
    if access is None or len(subscripts) < len(access.subscripts):
        return False
    reducing = [
        loop for loop in statement.loops if not any(s.coefficient(loop) for s in subscripts)
    ]
    if not reducing:
        return False
    inside = [other.number for other in statements if reducing[-1] in other.loops]
    end = (statement.number, update.target)
    rivals = [
        d
        for d in dependences.among(found, inside)
        if not d.loose and end in ((d.source, d.source_reference), (d.target, d.target_reference))
    ]
    return not dependences.within(rivals, *statement.loops[: statement.loops.index(reducing[-1])])
