"""Compiles each site's variants ahead of time, and puts the choice among them in its key.

A variant is right for any trip counts but those in its key's `exact`, and for any multipliers but
those that its key names. So a few can cover every size, and a poor guess costs only speed.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, pairwise
from typing import NamedTuple

from hotloop.analysis.sizes import Sizes
from hotloop.compiler import Compilation, Variant
from hotloop.export.parameters import Parameters
from hotloop.export.slots import has_requests
from hotloop.ir import build, walk
from hotloop.ir.nodes import (
    Body,
    Exit,
    Expr,
    For,
    Forever,
    If,
    Position,
    Raise,
    RunVariant,
    Stmt,
    Var,
)
from hotloop.ir.types import F64
from hotloop.report.evaluation import Evaluator
from hotloop.report.survey import Place, Surveyor, Visit
from hotloop.signature import SHORT_EXTENT, SMALL_EXTENT, SMALL_MULTIPLIER, SiteKey, size_class

DECLINING = 0  # the number of a variant that leaves everything to the checked loops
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


class Variants:
    """`listed` holds them by number, from one. A site's key becomes one of those numbers."""

    def __init__(self, compilation: Compilation, parameters: Parameters) -> None:
        self.listed: list[Variant] = []
        self.unscheduled: set[Position | None] = set()  # sites that lost the variant they need most
        self._compilation = compilation
        self._numbers: dict[str, int] = {}
        given = parameters.examples
        arrays = parameters.inputs.arrays
        written = {array.data for array in walk.arrays_written(compilation.program.main.body)}
        self._certain = _followed(compilation, parameters).keys
        self._given, self._guessed = (
            _followed(compilation, parameters, Evaluator(dict(values), arrays, written)).keys
            for values in (given, given | parameters.guesses)
        )

    def resolved(self, body: Body, without: Collection[int], is_main: bool) -> Body:
        """`without` has the numbers of variants that must not be used."""

        def resolve(original: Stmt) -> Stmt:
            stmt = walk.map_bodies(original, lambda inner: tuple(map(resolve, inner)))
            if not isinstance(stmt, RunVariant):
                return stmt
            numbered = [(self._number(stmt.site, c.key), c) for c in self._choices(stmt, is_main)]
            if numbered and numbered[-1][0] in without:
                # A plan for large sizes works in blocks, so it may need no more than it can tell.
                large = [(n, c) for n, c in numbered if c.above or (c.long and not c.at_most)]
                spare = [(n, _Choice(c.key)) for n, c in large if n not in without]
                numbered += spare
                if not spare:
                    self.unscheduled.add(stmt.at)
            chosen: Expr = build.const(DECLINING)
            for number, choice in reversed(numbered):
                if number not in without and chosen != build.const(number):
                    chosen = build.select(_serves(choice, stmt.key), build.const(number), chosen)
            shortcut = () if has_requests(stmt.shortcut) else stmt.shortcut
            return replace(stmt, key=(chosen,), shortcut=shortcut)

        return tuple(map(resolve, body))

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
        if is_main and call.site not in self._certain:
            return  # the fixed sizes lead elsewhere
        unknown = [None] * len(call.key)
        certain = self._certain.get(call.site, unknown)
        given = self._given.get(call.site, certain)
        guessed = self._guessed.get(call.site, given)
        count = site.shape.extents
        sure, hinted = certain[:count], given[:count]
        if None not in given and given != certain:
            classes = tuple(size_class(n or 0) for n in hinted)
            at_most = {n: high for n, (_, high) in enumerate(classes)}
            above = {n: low - 1 for n, (low, _) in enumerate(classes)}
            yield _Choice(_key(hinted, hinted, given[count:]), at_most, above)
        # Trip counts that numbers set, such as time steps, are taken to be like the example's.
        typical = hinted if None in hinted else sure
        strides = len(site.region.general.symbols.multipliers)
        usual = [
            int(n < strides) if value is None else value for n, value in enumerate(certain[count:])
        ]
        likely = [b if a is None else a for a, b in zip(guessed[count:], usual, strict=True)]
        is_fine = len(self._compilation.sites) <= MAX_FINELY_PLANNED_SITES
        leaders = _leaders(site.region.sizes, typical)
        yield from _by_size(typical, sure, likely, leaders, is_fine)
        for multipliers in (usual, certain[count:]):
            yield list(_by_size(typical, sure, multipliers, leaders, is_fine))[-1]


def _leaders(sizes: Sizes, typical: Known) -> dict[int, int]:
    """For each trip count without a typical value, the first that walks the same array axis."""
    leaders = {n: n for n, count in enumerate(typical) if count is None}
    gaps = {form.terms for gap in sizes.gaps for form in (gap, -gap)}
    for one, other in combinations(leaders, 2):
        if (sizes.extents[one] - sizes.extents[other]).terms in gaps:
            kept, lost = sorted((leaders[one], leaders[other]))
            leaders = {n: kept if leader == lost else leader for n, leader in leaders.items()}
    return leaders


def _by_size(
    typical: Known, sure: Known, multipliers: Known, leaders: Mapping[int, int], is_fine: bool
) -> Iterator[_Choice]:
    """Choices for the trip counts that have no typical value. The last takes any."""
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

    for most in (SHORT_EXTENT, SMALL_EXTENT) if axes else ():
        yield from with_short(dict.fromkeys(axes, most))
    if 1 < len(axes) <= MAX_SKINNY_AXES:
        shorts = [{axis: most} for most in (1, SHORT_EXTENT) for axis in axes]
        for size in reversed(range(1, len(axes))) if is_fine else ():
            shorts += [dict.fromkeys(some, SMALL_EXTENT) for some in combinations(axes, size)]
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
    return _followed(compilation, parameters).value.values


def _followed(
    compilation: Compilation, parameters: Parameters, value: Evaluator | None = None
) -> "_KeyReader":
    """By default, with only what is compiled in."""
    constants = {each.var: parameters.inputs.arrays[each.var] for each in parameters.embedded}
    reader = _KeyReader(compilation, value or Evaluator({}, constants, ()), {})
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
