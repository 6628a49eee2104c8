"""Random time loops and pipelines, as source text."""

from itertools import product
from typing import NamedTuple

AXES, SIZES = "ijk", "nmp"
WEIGHTS = (0.1, 0.3, -0.2, 0.15, -0.35)


class Program(NamedTuple):
    source: str
    rank: int
    arrays: int
    least_side: int
    has_sums: bool = False  # they may be regrouped, so it needs whole numbers to be exact


def _shifted(name, offset):
    return f"{name} {'+-'[offset < 0]} {abs(offset)}" if offset else name


def _slice(before, after):
    return f"{before or ''}:{-after or ''}"


def _indented(lines, depth=1):
    return ["    " * depth + line for line in lines]


def _function(parameters, rank, lines):
    head = [f"def stencil({parameters}):", f"    {', '.join(SIZES[:rank])}, = a.shape"]
    return "\n".join([*head, *_indented(lines), ""])


class _Sweeps:
    def __init__(self, rng, rank, spellings=("loops", "slices", "either")):
        self.rng, self.rank = rng, rank
        self.spelling = rng.choice(spellings)
        self.order = rng.choice((1, 1, 1, 2, 3) if rank < 3 else (1, 1, 2))

    def neighbours(self, array):
        steps = range(-self.order, self.order + 1)
        offsets = list(product(steps, repeat=self.rank))
        if self.rng.random() < 0.5:
            offsets = [offset for offset in offsets if offset.count(0) >= self.rank - 1]
        chosen = self.rng.sample(offsets, min(len(offsets), self.rng.randint(2, 5)))
        return [(array, offset) for offset in chosen]

    def sweep(self, target, source, *pointwise, operator="="):
        """Sets as much of `target` as the neighbours allow, or all but an even border."""
        rng, centre = self.rng, (0,) * self.rank
        terms = self.neighbours(source) + [(array, centre) for array in pointwise]
        columns = zip(centre, *(offset for _, offset in terms), strict=True)
        margins = [(-min(column), max(column)) for column in columns]
        if rng.random() < 0.6:
            margins = [(self.order, self.order)] * self.rank
        is_looped = self.spelling == "loops" or (self.spelling == "either" and rng.random() < 0.5)

        def element(array, offset):
            if is_looped:
                subscripts = map(_shifted, AXES, offset)
            else:
                pairs = zip(margins, offset, strict=True)
                subscripts = (_slice(before + d, after - d) for (before, after), d in pairs)
            return f"{array}[{', '.join(subscripts)}]"

        value = " + ".join(f"{rng.choice(WEIGHTS)} * {element(*term)}" for term in terms)
        lines = [f"{element(target, centre)} {operator} {value}"]
        for axis in reversed(range(self.rank * is_looped)):
            before, after = margins[axis]
            header = f"for {AXES[axis]} in range({before}, {_shifted(SIZES[axis], -after)}):"
            lines = [header, *_indented(lines)]
        return lines

    def boundary(self, array):
        """Often nothing."""
        if self.rng.random() < 0.65:
            return []
        axis = self.rng.randrange(self.rank)
        first, second, penultimate, last = (f"{array}[{':, ' * axis}{n}]" for n in (0, 1, -2, -1))
        return self.rng.choice(
            [
                [f"{first} = 1.5"],
                [f"{last} = t"],
                [f"{first} = {second}", f"{last} = {penultimate}"],
                [f"{first} = {penultimate}", f"{last} = {second}"],
                [f"{array}[{', '.join(f'{size} // 2' for size in SIZES[: self.rank])}] = t"],
            ]
        )


def _step(scheme, s):
    """The statements of one time step."""
    match scheme:
        case "in_turn":
            return s.sweep("b", "a") + s.boundary("b") + s.sweep("a", "b") + s.boundary("a")
        case "swapped":
            return [*s.sweep("b", "a"), *s.boundary("b"), "a, b = b, a"]
        case "rotated":
            return [*s.sweep("c", "b", "a"), *s.boundary("c"), "a, b, c = b, c, a"]
        case "copied_back":
            return [*s.sweep("b", "a"), *s.boundary("b"), "a[:] = b"]
        case "copied":
            return ["old = a.copy()", *s.sweep("a", "old"), *s.boundary("a")]
        case "temporary":
            flux = ["flux = np.zeros_like(a)", *s.sweep("flux", "a", "b")]
            return flux + s.sweep("a", "flux", operator="+=") + s.boundary("a")
        case "fields":
            electric = s.sweep("b", "a", operator="-=") + s.sweep("c", "a", operator="+=")
            return s.boundary("b") + electric + s.sweep("a", "b", "c", operator="-=")
        case "in_place":
            return s.sweep("a", "a", "b") + s.boundary("a")


SCHEMES = (
    *("in_turn", "swapped", "rotated", "copied_back"),
    *("copied", "temporary", "fields", "in_place"),
)


def time_loop(rng, scheme, rank):
    step = _step(scheme, _Sweeps(rng, rank))
    header = rng.choice(("for t in range(steps):", "for t in range(1, steps + 1):"))
    lines = [header, *_indented(step), *rng.choice(([], ["return a"]))]
    return Program(_function("a, b, c, steps", rank, lines), rank, 3, least_side=2)


def pipeline(rng, rank):
    """Each stage reads the one before it, and perhaps an earlier one."""
    losses = {"a": (0,) * rank, "b": (0,) * rank}  # how much shorter than `a`, along each axis
    lines, last, has_sums = [], "a", False

    def window(name, loss):
        spare = [wanted - lost for wanted, lost in zip(loss, losses[name], strict=True)]
        starts = [rng.randint(0, count) for count in spare]
        subscripts = (_slice(start, n - start) for start, n in zip(starts, spare, strict=True))
        return f"{name}[{', '.join(subscripts)}]"

    for name in (f"s{number}" for number in range(rng.randint(2, 4))):
        kinds = ["halo", "halo", "halo", "padded", *["broadcast", "rows"] * (rank > 1)]
        kind, loss = rng.choice(kinds), losses[last]
        if kind == "halo":
            loss = tuple(lost + rng.choice((0, 1, 2, 2, 3)) for lost in loss)
            sources = [last, last, *rng.choices(list(losses), k=rng.randint(0, 2))]
            terms = (f"{rng.choice((2, 3, -1))} * {window(each, loss)}" for each in sources)
            lines.append(f"{name} = {' + '.join(terms)}")
        elif kind == "padded":
            inner = tuple(lost + 2 for lost in loss)
            value = f"{window(last, inner)} - 3 * {window(last, inner)}"
            lines.append(f"{name} = np.zeros_like({last})")
            lines.append(f"{name}[{', '.join(['1:-1'] * rank)}] {rng.choice(('=', '+='))} {value}")
        elif kind == "broadcast":
            line = rng.choice(("[0]", "[..., :1]"))
            lines.append(f"{name} = {last} * {window('b', loss)}{line}")
        else:
            reduction, axis = rng.choice(("sum", "max")), rng.choice((-1, -1, -1, 0))
            lines.append(f"{name} = {last} - {last}.{reduction}(axis={axis}, keepdims=True)")
            has_sums |= reduction == "sum"
        losses[name], last = loss, name
    ending = rng.choice(
        [
            *[f"return {last}"] * 3,
            f"return s0, {last}",
            f"{window('a', losses[last])} = {last}",
            f"return {last}.sum()",
            f"return {last}.sum(axis=-1)",
        ]
    )
    source = _function("a, b", rank, [*lines, ending])
    return Program(source, rank, 2, max(losses[last]) + 2, has_sums or ".sum" in ending)
