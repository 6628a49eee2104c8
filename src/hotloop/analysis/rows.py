"""Recovers the axes of a flat array: `a[i*n + j]` becomes `[i, j]` of a view with rows of `n`.

The guard keeps each new subscript within its axis. So every element lies in the flat array, and
in one that is written, different subscripts are different elements.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

from hotloop.analysis import conditions
from hotloop.analysis.affine import Affine, parse
from hotloop.analysis.symbols import Symbols
from hotloop.ir import build, walk
from hotloop.ir.nodes import Array, Const, Expr, For, Load, Op, Var

MIN_CONSTANT_ROW = 17  # a smaller factor is more likely a stride, or the size of a record

Factors = tuple[Affine, ...]  # a product of values that the nest does not change
Terms = list[tuple[Factors, Affine]]  # a sum, of each product times a form in the counters


class _Access(NamedTuple):
    load: Load
    position: Expr
    loops: Mapping[Var, For]  # those around it that have affine bounds
    is_sure: bool  # to run in each of their iterations


def multiplies_unknowns(expr: Expr) -> bool:
    products = (x for x in walk.subexpressions(expr) if isinstance(x, Op) and x.name == "mul")
    return any(not any(isinstance(arg, Const) for arg in product.args) for product in products)


class Rows:
    """Is told of a nest's loops, tests and accesses, and then proposes views."""

    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self.loops: dict[Var, For] = {}
        self._accesses: dict[Array, list[_Access]] = {}
        self._limits: list[Expr] = []
        self.is_mixed = False  # a written array is walked both by rows and from end to end

    @contextmanager
    def inside(self, loop: For) -> Iterator[None]:
        outside = self.loops
        self._limits.append(loop.stop)
        known = {*self.symbols.definitions, *self.loops}
        if loop.var in self.symbols.counters and conditions.loop_constraints(loop, known):
            self.loops = {**self.loops, loop.var: loop}
        yield
        self.loops = outside

    def note_test(self, test: Expr) -> None:
        for part in walk.subexpressions(test):
            if conditions.comparison(part, self.symbols):
                self._limits += walk.operands(part)[1:]

    def note(self, load: Load, index: Expr, is_sure: bool) -> None:
        access = _Access(load, build.unchecked(index), self.loops, is_sure)
        self._accesses.setdefault(load.array, []).append(access)

    def views(self) -> dict[Expr, Expr]:
        """The access that replaces each flat one."""
        found: dict[Expr, Expr] = {}
        for array, accesses in self._accesses.items():
            is_movable = any(name.startswith("temporary ") for name in array.storage)
            if is_movable:
                continue
            if any(multiplies_unknowns(each.position) for each in accesses):
                found |= self._view(array, accesses)
            elif any(len(each.loops) > 1 for each in accesses):
                found |= self._constant_view(array, accesses)
        return found

    def _constant_view(self, array: Array, accesses: list[_Access]) -> dict[Expr, Expr]:
        """These subscripts are affine anyway, so only rows that are sure to fit are taken."""
        constants = map(build.integer_value, walk.subexpressions(*(x.position for x in accesses)))
        if all(abs(value or 0) < 2 for value in constants):
            return {}
        forms = [parse(self.symbols.rewrite(each.position, True), each.loops) for each in accesses]
        pairs = [(each, form) for each, form in zip(accesses, forms, strict=True) if form]
        sizes = {abs(c) for _, form in pairs if form.terms[1:] for _, c in form.terms}
        steps = [1, *sorted(size for size in sizes if size >= MIN_CONSTANT_ROW)]
        if len(steps) < 2 or len(pairs) < len(forms) or any(b % a for a, b in pairwise(steps)):
            return {}
        lengths = [outer // inner for inner, outer in pairwise(steps)]
        strides = [tuple(map(Affine.of, lengths[:n])) for n in reversed(range(len(steps)))]
        return self._replacements(
            array, strides, [(x, _digits(x, form, lengths)) for x, form in pairs]
        )

    def _view(self, array: Array, accesses: list[_Access]) -> dict[Expr, Expr]:
        is_written = bool(array.storage & self.symbols.written)
        sums = [(each, self._terms(each.position, each.loops)) for each in accesses]
        parsed = [
            (access, [self._specialised(*term) for term in terms])
            for access, terms in sums
            if terms is not None and (is_written or any(x and form.terms for x, form in terms))
        ]
        moving = (factors for _, terms in parsed for factors, form in terms if form.terms)
        strides = sorted({(), *moving}, key=len, reverse=True)
        if is_written and len(parsed) < len(accesses):
            return {}
        if all(self._value(factor) is not None for factor in strides[0]):
            return {}  # it is affine as it stands
        has_two_axes = any(len({x for x, form in terms if form.terms}) > 1 for _, terms in parsed)
        if not has_two_axes and not any(map(self._is_extent, strides[0])):
            return {}  # a slice's step, or the 0 or 1 of broadcasting
        if any(_quotient(outer, inner) is None for outer, inner in pairwise(strides)):
            return {}
        split = [(access, self._subscripts(terms, strides)) for access, terms in parsed]
        by_rows = [pair for pair in split if not self._sweeps(*pair, strides[-2])]
        if is_written and len(by_rows) < len(split):
            self.is_mixed = True
            return {}
        return self._replacements(array, strides, by_rows)

    def _sweeps(self, access: _Access, forms: list[Affine] | None, row: Factors) -> bool:
        """Whether it runs on from one row into the next, as a loop over the whole array does."""
        if forms is None or any(form.terms for form in forms[:-1]):
            return False
        stops = [loop.stop for var, loop in access.loops.items() if forms[-1].coefficient(var)]
        return any(not any(x.uses(walk.variables(stop)) for x in row) for stop in stops)

    def _replacements(
        self, array: Array, strides: list[Factors], split: list[tuple[_Access, list[Affine] | None]]
    ) -> dict[Expr, Expr]:
        whole = [(access, forms) for access, forms in split if forms is not None]
        if not whole or len(whole) < len(split):
            return {}
        view = self._array(array, strides, [(each, forms[-1]) for each, forms in whole])
        if view is None:
            return {}
        return {access.load: _element(view, forms) for access, forms in whole}

    def _array(
        self, flat: Array, strides: list[Factors], columns: list[tuple[_Access, Affine]]
    ) -> Array | None:
        is_written = bool(flat.storage & self.symbols.written)
        steps = [_product(factors) for factors in strides]
        width = row = steps[-2]
        tests = [build.op("lt", factor.expr(), 1) for factor in strides[0]]
        # Rows that are further apart than they are long may overlap, or end with the array.
        ends = [[_extreme(*column, sign) for column in columns] for sign in (-1, 1)]
        if not all(map(self._is_extent, strides[-2])) and all(ends[0] + ends[1]):
            low, high = (
                build.fold(name, dict.fromkeys(form.expr() for form in forms if form))
                for name, forms in zip(("min", "max"), ends, strict=True)
            )
            width = build.add(high, 1)
            tests += [build.op("ge", build.sub(high, low), row)] * is_written
        last_start = build.sub(flat.shape[0], build.add(build.sub(steps[0], row), width))
        count = build.add(build.op("floordiv", last_start, steps[0]), 1)
        middle = (_product(_quotient(*pair) or ()) for pair in pairwise(strides[:-1]))
        byte_steps = (build.mul(step, flat.strides[0]) for step in steps)
        wanted = [count, *middle, width, *byte_steps]
        named = [value for value in map(self.symbols.named, wanted) if value is not None]
        if len(named) < len(wanted) or not all(map(self.symbols.rule_out, tests)):
            return None
        return flat._replace(shape=tuple(named[: len(steps)]), strides=tuple(named[len(steps) :]))

    def _form(self, expr: Expr, counters: Iterable[Var] = ()) -> Affine | None:
        narrowed = self.symbols.rewrite(build.cast(expr, build.ZERO.type), is_position=True)
        return parse(narrowed, {*self.symbols.definitions, *counters})

    def _terms(self, expr: Expr, counters: Mapping[Var, For]) -> Terms | None:
        name = expr.name if isinstance(expr, Op) and expr.type.is_signed else ""
        args = walk.operands(expr)
        if expr.type.bits < 64 or name not in ("add", "sub", "neg", "mul", "cast"):
            form = self._form(expr, counters) if expr.type.is_integer else None
            return self._leaf(form) if form else None
        if name == "mul":
            fixed, moving = sorted(args, key=self._counts)
            factors = self._factors(fixed)
            scaled = self._factors(moving) if not self._counts(moving) else None
            terms = [scaled] if scaled else self._terms(moving, counters)
            if factors is None or terms is None:
                return None
            return [
                (_sorted((*own, *factors[0])), form * factors[1].constant) for own, form in terms
            ]
        if not args[0].type.is_integer:
            return None
        parts = [terms for arg in args if (terms := self._terms(arg, counters)) is not None]
        if len(parts) < len(args):
            return None
        if name in ("sub", "neg"):
            parts[-1] = [(factors, -form) for factors, form in parts[-1]]
        return [term for terms in parts for term in terms]

    def _leaf(self, form: Affine) -> Terms:
        terms: Terms = []
        for var in form.variables:
            if var in self.symbols.definitions and (found := self._factors(var)):
                terms.append((found[0], found[1] * form.coefficient(var)))
                form = form.without(var)
        return [*terms, ((), form)]

    def _counts(self, expr: Expr) -> bool:
        return any(var in self.symbols.counters for var in walk.variables(expr))

    def _factors(self, expr: Expr) -> tuple[Factors, Affine] | None:
        """An invariant value as a product, with its constant apart."""
        definition = self.symbols.definitions.get(expr, expr) if isinstance(expr, Var) else expr
        if isinstance(definition, Op) and definition.name == "mul" and expr.type.bits == 64:
            one, other = map(self._factors, definition.args)
            return one and other and (_sorted(one[0] + other[0]), one[1] * other[1].constant)
        form = self._form(expr)
        if form is None or not form.terms:
            return ((), form) if form else None
        is_lone = form == Affine.of(form.variables[0]) and form.variables[0] != expr
        return self._factors(form.variables[0]) if is_lone else ((form,), Affine.of(1))

    def _is_extent(self, factor: Affine) -> bool:
        return factor.uses(walk.variables(*self._limits))

    def _value(self, factor: Affine) -> int | None:
        value = factor.substituted(self.symbols.known)
        return None if value.terms else value.constant

    def _specialised(self, factors: Factors, form: Affine) -> tuple[Factors, Affine]:
        """A small factor that is no axis's length, such as a stride, joins the form."""
        kept = []
        for factor in factors:
            is_stride = bool(form.terms) and not self._is_extent(factor)
            self.symbols.multipliers.update(dict.fromkeys(factor.variables * is_stride))
            if is_stride and (value := self._value(factor)) is not None:
                form *= value
            else:
                kept.append(factor)
        return tuple(kept), form

    def _subscripts(self, terms: Terms, strides: list[Factors]) -> list[Affine] | None:
        forms = [Affine()] * len(strides)
        for factors, form in terms:
            quotients = enumerate(_quotient(factors, stride) for stride in strides)
            axis, rest = next((axis, rest) for axis, rest in quotients if rest is not None)
            if len(factors) == 1 and not form.terms:
                axis, rest = -1, factors
            scaled = self._form(build.mul(_product(rest), form.constant)) if rest else form
            if scaled is None:
                return None
            forms[axis] += scaled
        if len(strides[-2]) == 1:
            # `k - (n + 2)` has a row's length in pieces, and `i*n + n - 1 - j` stays in its row.
            (row,), column = strides[-2], forms[-1]
            var, coefficient = row.terms[0]
            rows = column.coefficient(var) // coefficient
            is_reversed = any(c < 0 and v in self.symbols.counters for v, c in column.terms)
            left = column - row * rows
            rows -= is_reversed or (not left.terms and left.constant < 0)
            if column.uses([var]) or not column.terms:
                forms[-2:] = forms[-2] + rows, column - row * rows
        return forms if all(form.is_modest for form in forms) else None


def _sorted(factors: Iterable[Affine]) -> Factors:
    return tuple(sorted(factors, key=lambda factor: (factor.terms, factor.constant)))


def _product(factors: Factors) -> Expr:
    return build.fold("mul", [build.ONE, *(factor.expr() for factor in factors)])


def _quotient(whole: Factors, part: Factors) -> Factors | None:
    rest = Counter(whole) - Counter(part)
    return _sorted(rest.elements()) if rest.total() == len(whole) - len(part) else None


def _extreme(access: _Access, form: Affine, sign: int) -> Affine | None:
    """The form's largest value within the loops, or for a negative sign its smallest."""
    for var, loop in reversed(list(access.loops.items())):
        if coefficient := form.coefficient(var):
            end = parse(build.sub(loop.stop, 1) if coefficient * sign > 0 else loop.start)
            if end is None:
                return None
            form = form.substituted({var: end})
    return form if access.is_sure else None


def _digits(access: _Access, form: Affine, lengths: list[int]) -> list[Affine] | None:
    """A subscript for each axis, if each is sure to stay within its length."""
    found: list[Affine] = []
    for length in lengths:
        digit = Affine(tuple(term for term in form.terms if term[1] % length), form.constant)
        low, high = (_extreme(access, digit, sign) for sign in (-1, 1))
        if low is None or high is None or low.terms or high.terms:
            return None
        carry = low.constant // length
        if high.constant // length != carry:
            return None
        found.insert(0, digit + -carry * length)
        form = Affine(tuple((var, c // length) for var, c in (form - digit).terms), carry)
    return [form, *found]


def _element(view: Array, forms: list[Affine]) -> Load:
    pairs = enumerate(zip(forms, view.shape, strict=True))
    return Load(view, tuple(build.strict_index(form.expr(), size, n) for n, (form, size) in pairs))
