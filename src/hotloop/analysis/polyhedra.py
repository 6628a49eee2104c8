"""Systems of affine constraints, by Fourier-Motzkin elimination with integer tightening.

Bounds checks, dependences and loop bounds all come from this one procedure. It errs one way only:
a projection may hold points that no integer solution reaches, and never loses one. So "empty" and
"implied" are proofs, and a system that grows too large just loses constraints.
"""

from collections.abc import Collection, Iterable
from functools import lru_cache
from math import gcd, inf

from hotloop.analysis.affine import Affine, Terms
from hotloop.ir.nodes import Var
from hotloop.ir.types import I64

System = tuple[Affine, ...]
EMPTY: System = (Affine((), -1),)
MAX_CONSTRAINTS = 200

_VALUE = Var("", I64)


def tightened(constraint: Affine) -> Affine:
    """Divides through by the coefficients' common factor: 2x >= 1 is x >= 1."""
    divisor = 0
    for _, c in constraint.terms:
        if (divisor := gcd(divisor, c)) == 1:
            return constraint
    if not divisor:
        return constraint
    terms = tuple((var, c // divisor) for var, c in constraint.terms)
    return Affine(terms, constraint.constant // divisor)


def system(constraints: Iterable[Affine]) -> System:
    """Keeps the tightest of parallel constraints, and drops those that always hold."""
    tightest: dict[Terms, Affine] = {}
    for constraint in map(tightened, constraints):
        if not constraint.terms:
            if constraint.constant < 0:
                return EMPTY
        elif constraint.constant < tightest.setdefault(constraint.terms, constraint).constant:
            tightest[constraint.terms] = constraint
    return tuple(tightest.values())


def equal(a: Affine, b: Affine) -> System:
    return (a - b, b - a)


def variables(constraints: Iterable[Affine]) -> set[Var]:
    return {var for constraint in constraints for var, _ in constraint.terms}


def eliminate(constraints: Iterable[Affine], unwanted: Collection[Var]) -> System:
    """What the constraints say about the other variables."""
    return _eliminate(system(constraints), frozenset(unwanted))


@lru_cache(maxsize=4096)
def _eliminate(constraints: System, unwanted: frozenset[Var]) -> System:
    while True:
        counts: dict[Var, list[int]] = {}
        for constraint in constraints:
            for var, c in constraint.terms:
                if var in unwanted:
                    counts.setdefault(var, [0, 0])[c < 0] += 1
        if not counts:
            return constraints
        one_sided = {var for var, sides in counts.items() if 0 in sides}
        if one_sided:
            constraints = tuple(c for c in constraints if not c.uses(one_sided))
        else:
            cheapest = min(counts, key=lambda var: counts[var][0] * counts[var][1])
            constraints = _eliminate_one(constraints, cheapest)


def _eliminate_one(constraints: System, var: Var) -> System:
    weighted = [(constraint, constraint.coefficient(var)) for constraint in constraints]
    kept = [constraint for constraint, c in weighted if c == 0]
    lower = [(constraint, c) for constraint, c in weighted if c > 0]
    upper = {constraint: -c for constraint, c in weighted if c < 0}
    for low, c in lower:
        if c == 1 and -low in upper:  # an equality, which gives the variable's value
            rest = (other.plus_multiple(low, -k) for other, k in weighted if k)
            return system((*kept, *rest))
    combined = ((low * b).plus_multiple(high, a) for low, a in lower for high, b in upper.items())
    return system((*kept, *(c for c in combined if c.is_modest)))[:MAX_CONSTRAINTS]


def is_empty(constraints: Iterable[Affine]) -> bool:
    simplified = system(constraints)
    return _eliminate(simplified, frozenset(variables(simplified))) == EMPTY


def implies(known: Collection[Affine], claim: Affine) -> bool:
    if any(fact.terms == claim.terms and fact.constant <= claim.constant for fact in known):
        return True
    return is_empty((*known, claim.negation()))


def irredundant(constraints: Iterable[Affine], known: Collection[Affine] = ()) -> System:
    """Drops each constraint that the others imply, given `known`; later ones go first."""
    kept = list(constraints)
    for candidate in reversed(kept[:]):
        others = [c for c in kept if c is not candidate]
        if implies((*known, *others), candidate):
            kept = others
    return tuple(kept)


@lru_cache(maxsize=4096)
def extremes(constraints: System, form: Affine) -> tuple[float, float]:
    """The least and greatest values of `form`, infinite where unbounded. An empty system may give
    (inf, -inf)."""
    if form in constraints and -form in constraints:
        return 0, 0
    whole = (*constraints, *equal(Affine.of(_VALUE), form))
    bounds = eliminate(whole, variables(whole) - {_VALUE})
    if bounds == EMPTY:
        return inf, -inf
    low = max((-c.constant for c in bounds if c.coefficient(_VALUE) > 0), default=-inf)
    high = min((c.constant for c in bounds if c.coefficient(_VALUE) < 0), default=inf)
    return (low, high) if low <= high else (inf, -inf)
