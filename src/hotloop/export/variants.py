"""Compiles each site's variants ahead of time, and puts the choice among them in its key.

A variant is right for any trip counts but those in its key's `exact`, and for any multipliers but
those that its key names. So a few can cover every size, and a poor guess costs only speed.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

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
from hotloop.report.evaluation import Evaluator
from hotloop.report.survey import Place, Surveyor, Visit
from hotloop.runtime.native.layouts import SHORT_EXTENT, SMALL_EXTENT, SMALL_MULTIPLIER
from hotloop.signature import SiteKey, size_class

DECLINING = 0  # the number of a variant that leaves everything to the checked loops
MAX_SKINNY_AXES = 3
# By the number of open trip counts: one for data that fits in cache, and one for data that cannot.
_LARGE_AND_HUGE = {1: (1 << 13, 1 << 24), 2: (1 << 8, 1 << 12), 3: (1 << 8, 1 << 10)}
_HUGE_FROM = {1: 1 << 20, 2: 1 << 9, 3: 1 << 8}

Known = Sequence[int | None]  # the values in a site's key, where they are known


class _Choice(NamedTuple):
    """A key, and the greatest or least trip counts for which it is preferred to later ones."""

    key: SiteKey
    at_most: Mapping[int, int] = {}
    above: Mapping[int, int] = {}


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
                spare = [(n, _Choice(c.key)) for n, c in numbered if c.above and n not in without]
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
        yield from _by_size(typical, sure, likely)
        for multipliers in (usual, certain[count:]):
            yield list(_by_size(typical, sure, multipliers))[-1]


def _by_size(typical: Known, sure: Known, multipliers: Known) -> Iterator[_Choice]:
    """Choices for the trip counts that have no typical value. The last takes any."""
    axes = [n for n, count in enumerate(typical) if count is None]

    def key(usual: int, others: Mapping[int, int]) -> SiteKey:
        counts = [others.get(n, usual) if x is None else x for n, x in enumerate(typical)]
        return _key(counts, sure, multipliers)

    if not axes:
        yield _Choice(key(0, {}))
        return
    large, huge = _LARGE_AND_HUGE[min(len(axes), 3)]
    for most in (SHORT_EXTENT, SMALL_EXTENT):
        yield _Choice(key(most, {}), dict.fromkeys(axes, most))
    if 1 < len(axes) <= MAX_SKINNY_AXES:
        for most in (1, SHORT_EXTENT):
            yield from (_Choice(key(large, {axis: most}), {axis: most}) for axis in axes)
    yield _Choice(key(huge, {}), above=dict.fromkeys(axes, _HUGE_FROM[min(len(axes), 3)]))
    yield _Choice(key(large, {}))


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
