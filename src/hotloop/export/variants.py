"""Compiles each site's variants ahead of time, and puts the choice among them in its key.

A variant is right for any trip counts but those in its key's `exact`, and for any multipliers but
those that its key names. So a few can cover every size, and a poor guess costs only speed.
"""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, combinations, pairwise
from typing import NamedTuple

from hotloop.compiler import Compilation, Variant
from hotloop.export.parameters import Parameters
from hotloop.export.slots import has_requests
from hotloop.ir import build, walk
from hotloop.ir.nodes import (
    Assign,
    Body,
    Exit,
    Expr,
    For,
    Forever,
    If,
    Position,
    Raise,
    RunVariant,
    Scope,
    Stmt,
    Var,
)
from hotloop.ir.types import F64, I64
from hotloop.regions.sites import Site
from hotloop.report.evaluation import Evaluator
from hotloop.report.findings import Visit
from hotloop.report.survey import Place, Surveyor
from hotloop.signature import SHORT_EXTENT, SMALL_EXTENT, SMALL_MULTIPLIER, SiteKey, size_class

DECLINING = 0  # the number of a variant that leaves everything to the checked loops
TINY_EXTENT = 4
MAX_SKINNY_AXES = 3
MAX_FINELY_PLANNED_SITES = 6  # a longer kernel gets fewer plans, or it would take minutes
# By how many open trip counts are long: what each is taken to be, from data that fits in the
# nearer caches to data that fits in none.
_LONG_COUNTS = {
    1: (1 << 10, 1 << 12, 1 << 15, 1 << 24),
    2: (1 << 8, 1 << 10, 1 << 12),
    3: (1 << 8, 1 << 9, 1 << 10),
}

Known = Sequence[int | None]  # the values in a site's key, where they are known


class _Choice(NamedTuple):
    """A key, and the greatest or least trip counts for which it is preferred to later ones.

    Those of the `long` axes must have a product above `least_points`.
    """

    key: SiteKey
    at_most: Mapping[int, int] = {}
    above: Mapping[int, int] = {}
    long: Sequence[int] = ()
    least_points: float = 0


class _Keys(NamedTuple):
    """What is known of each site's key: from the sizes that are taken for granted; with the numbers
    that were given too; and with typical values for the other open sizes."""

    certain: Mapping[int, Known]
    given: Mapping[int, Known]
    guessed: Mapping[int, Known]

    def of(self, call: RunVariant) -> tuple[Known, Known, Known]:
        certain = self.certain.get(call.site, [None] * len(call.key))
        given = self.given.get(call.site, certain)
        return certain, given, self.guessed.get(call.site, given)


class Variants:
    """`listed` holds them by number, from one. A site's key becomes one of those numbers."""

    def __init__(self, compilation: Compilation, parameters: Parameters) -> None:
        self.listed: list[Variant] = []
        self.unscheduled: set[Position | None] = set()  # sites that lost the variant they need most
        self.choices: dict[int, list[int]] = {}  # the variants that each resolved site may run
        self._labels = itertools.count()
        self._compilation = compilation
        self._numbers: dict[str, int] = {}
        self._general = _keys(compilation, parameters, {})
        self._usual = [_keys(compilation, parameters, sizes) for sizes in parameters.usual]

    def resolved(self, body: Body, without: Collection[int], is_main: bool) -> Body:
        """`without` has the numbers of variants that must not be used."""
        code: list[Stmt] = []
        for original in body:
            stmt = walk.map_bodies(original, lambda inner: self.resolved(inner, without, is_main))
            code += (
                self._chosen(stmt, without, is_main) if isinstance(stmt, RunVariant) else (stmt,)
            )
        return tuple(code)

    def _chosen(self, call: RunVariant, without: Collection[int], is_main: bool) -> Body:
        """Small calls are tested for first, and skip the other tests."""
        numbered = [(self._number(call.site, c.key), c) for c in self._choices(call, is_main)]
        if numbered and numbered[-1][0] in without:
            # A plan for large sizes works in blocks, so it may need no more than it can tell.
            large = [(n, c) for n, c in numbered if c.above or (c.long and not c.at_most)]
            spare = [(n, _Choice(c.key)) for n, c in large if n not in without]
            numbered += spare
            if not spare:
                self.unscheduled.add(call.at)
        tests: list[tuple[int, Expr]] = []
        for number, choice in numbered:
            if number not in without and not (tests and tests[-1][1] == build.TRUE):
                tests.append((number, _serves(choice, call.key)))
        last = tests.pop()[0] if tests and tests[-1][1] == build.TRUE else DECLINING
        while tests and tests[-1][0] == last:
            tests.pop()
        self.choices[call.site] = list(dict.fromkeys([*(number for number, _ in tests), last]))
        call = replace(call, shortcut=() if has_requests(call.shortcut) else call.shortcut)
        if not tests:
            return (replace(call, key=(build.const(last),)),)
        chosen = Var(f"$choice {next(self._labels)}", I64)
        arms = (
            build.when(test, (Assign(chosen, build.const(n)), Exit(chosen.name)))
            for n, test in tests
        )
        choosing = Scope(chosen.name, (*chain(*arms), Assign(chosen, build.const(last))))
        return choosing, replace(call, key=(chosen,))

    def _number(self, site: int, key: SiteKey) -> int:
        variant = self._compilation.variant(site, key)
        if variant.identity not in self._numbers:
            self.listed.append(variant)
            self._numbers[variant.identity] = len(self.listed)
        return self._numbers[variant.identity]

    def _choices(self, call: RunVariant, is_main: bool) -> Iterator[_Choice]:
        """The first that serves a call is taken."""
        site = self._compilation.sites[call.site]
        if site.is_fallback:
            yield _Choice(SiteKey(()))
            return
        if is_main and call.site not in self._general.certain:
            return  # the fixed sizes lead elsewhere
        general, count = self._general.of(call), site.shape.extents
        is_fine = len(self._compilation.sites) <= MAX_FINELY_PLANNED_SITES
        for keys in self._usual:
            known = keys.of(call)
            if call.site in keys.certain and known[0] != general[0]:
                is_fine_too = is_fine and len(set(_leaders(site, known[1][:count]).values())) < 2
                bounds = _class_bounds(known[0][:count])
                for choice in _for_most_calls(site, *known, is_fine_too):
                    at_most, above = bounds[0] | {**choice.at_most}, bounds[1] | {**choice.above}
                    yield choice._replace(at_most=at_most, above=above)
        yield from _for_most_calls(site, *general, is_fine)
        certain, given, _ = general
        typical = _typical(certain[:count], given[:count])
        for multipliers in (_plain_multipliers(site, certain), certain[count:]):
            *_, last = _by_size(site, typical, certain[:count], multipliers, is_fine)
            yield last


def _keys(compilation: Compilation, parameters: Parameters, sizes: Mapping[Var, float]) -> _Keys:
    arrays = parameters.inputs.arrays
    written = {array.data for array in walk.arrays_written(compilation.program.main.body)}
    given = {**parameters.examples, **sizes}
    evaluators = (
        _compiled_in(parameters, sizes),
        Evaluator(dict(given), arrays, written),
        Evaluator(parameters.guesses | given, arrays, written),
    )
    return _Keys(*(_followed(compilation, parameters, each).keys for each in evaluators))


def _for_most_calls(
    site: Site, certain: Known, given: Known, guessed: Known, is_fine: bool
) -> Iterator[_Choice]:
    """For the calls whose multipliers are as guessed."""
    count = site.shape.extents
    sure, hinted = certain[:count], given[:count]
    if None not in given and given != certain:
        yield _Choice(_key(hinted, hinted, given[count:]), *_class_bounds(hinted))
    pairs = zip(guessed[count:], _plain_multipliers(site, certain), strict=True)
    likely = [plain if guess is None else guess for guess, plain in pairs]
    yield from _by_size(site, _typical(sure, hinted), sure, likely, is_fine)


def _typical(sure: Known, hinted: Known) -> Known:
    """Trip counts that numbers set, such as time steps, are taken to be like the example's."""
    return hinted if None in hinted else sure


def _plain_multipliers(site: Site, certain: Known) -> Known:
    """Where they are not known, steps of one and no gaps between trip counts."""
    steps, multipliers = len(site.region.general.symbols.multipliers), certain[site.shape.extents :]
    return [int(n < steps) if value is None else value for n, value in enumerate(multipliers)]


def _class_bounds(counts: Known) -> tuple[dict[int, int], dict[int, int]]:
    """A choice's `at_most` and `above`, for trip counts in the classes of those that are known."""
    classes = {n: size_class(count) for n, count in enumerate(counts) if count is not None}
    at_most = {n: most for n, (_, most) in classes.items()}
    return at_most, {n: least - 1 for n, (least, _) in classes.items()}


def _leaders(site: Site, typical: Known) -> dict[int, int]:
    """For each trip count without a typical value, the first that walks the same array axis."""
    leaders = {n: n for n, count in enumerate(typical) if count is None}
    sizes = site.region.sizes
    gaps = {form.terms for gap in sizes.gaps for form in (gap, -gap)}
    for one, other in combinations(leaders, 2):
        if (sizes.extents[one] - sizes.extents[other]).terms in gaps:
            kept, lost = sorted((leaders[one], leaders[other]))
            leaders = {n: kept if leader == lost else leader for n, leader in leaders.items()}
    return leaders


def _by_size(
    site: Site, typical: Known, sure: Known, multipliers: Known, is_fine: bool
) -> Iterator[_Choice]:
    """Choices for the trip counts that have no typical value. The last takes any."""
    leaders = _leaders(site, typical)
    axes = sorted(set(leaders.values()))

    def key(usual: int, short: Mapping[int, int]) -> SiteKey:
        counts = [short.get(leaders[n], usual) if x is None else x for n, x in enumerate(typical)]
        return _key(counts, sure, multipliers)

    def with_short(short: Mapping[int, int]) -> Iterator[_Choice]:
        long = [axis for axis in axes if axis not in short]
        counts = _LONG_COUNTS[min(len(long), 3)] if long else (0,)
        if long and not is_fine:
            counts = counts[:1] if short else (counts[0], counts[-1])
        for larger, smaller in pairwise(reversed(counts)):
            between = (larger * smaller) ** (len(long) / 2)
            yield _Choice(key(larger, short), short, long=long, least_points=between)
        yield _Choice(key(counts[0], short), short)

    bounds = (TINY_EXTENT, SHORT_EXTENT, SMALL_EXTENT) if is_fine else (SHORT_EXTENT, SMALL_EXTENT)
    for most in bounds if axes else ():
        yield from with_short(dict.fromkeys(axes, most))
    if 1 < len(axes) <= MAX_SKINNY_AXES:
        shorts = [{axis: 1} for axis in axes]
        for size in reversed(range(1, len(axes))) if is_fine else (1,):
            for most in bounds if is_fine else (SHORT_EXTENT,):
                shorts += [dict.fromkeys(some, most) for some in combinations(axes, size)]
        for short in shorts:
            yield from with_short(short)
    yield from with_short({})


def _key(counts: Known, sure: Known, multipliers: Known) -> SiteKey:
    """What the runtime settles on for a shape that has run hot."""
    exact = tuple(None if n is None or n > SMALL_EXTENT else max(n, 0) for n in sure)
    small = (None if n is None or abs(n) > SMALL_MULTIPLIER else n for n in multipliers)
    has_small_extent = any(n is not None and n > 1 for n in exact)
    classes = tuple(size_class(n or 0) for n in counts)
    return SiteKey(classes, tuple(small), exact if has_small_extent else None)


def _serves(choice: _Choice, values: Sequence[Expr]) -> Expr:
    key = choice.key
    required = (*(key.exact or [None] * len(key.classes)), *key.multipliers)
    tests = [build.op("eq", x, n) for x, n in zip(values, required, strict=True) if n is not None]
    tests += [build.op("le", values[axis], n) for axis, n in choice.at_most.items()]
    tests += [build.op("gt", values[axis], n) for axis, n in choice.above.items()]
    if choice.long:
        points = build.fold("mul", [build.cast(values[axis], F64) for axis in choice.long])
        tests.append(build.op("gt", points, build.const(choice.least_points, F64)))
    return build.all_of(tests)


def fixed_values(compilation: Compilation, parameters: Parameters) -> Mapping[Var, float]:
    """Those that the kernel's variables end with on every call."""
    return _followed(compilation, parameters, _compiled_in(parameters, {})).value.values


def _compiled_in(parameters: Parameters, sizes: Mapping[Var, float]) -> Evaluator:
    constants = {each.var: parameters.inputs.arrays[each.var] for each in parameters.embedded}
    return Evaluator(dict(sizes), constants, ())


def _followed(compilation: Compilation, parameters: Parameters, value: Evaluator) -> "_KeyReader":
    reader = _KeyReader(compilation, value, {})
    reader.keys = {}
    reader.body((*parameters.setup, *compilation.functions[0].body), Place(None))
    return reader


class _KeyReader(Surveyor):
    """Notes what is known of the key of each site that can be reached.

    It keeps to what holds on every iteration of a loop, and goes on past any error, since guessed
    sizes need not fit each other.
    """

    keys: dict[int, Known]

    def branch(self, stmt: If, place: Place) -> Exit | Raise | None:
        if stmt.then and isinstance(stmt.then[-1], Raise):
            return self.body(stmt.otherwise, place)
        return super().branch(stmt, place)

    def loop(self, loop: For | Forever, place: Place) -> None:
        steady = self.steady(loop, place)
        self.value.values = dict(steady)
        if not place.is_trial:
            self.body(loop.body, place)
        self.value.values = steady

    def site(self, call: RunVariant, place: Place) -> Visit:
        values = map(self.value, call.key)
        self.keys[call.site] = [None if value is None else int(value) for value in values]
        return Visit((), None, False)
