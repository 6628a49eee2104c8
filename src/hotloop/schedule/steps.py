"""The steps of a tiled loop: its full width, and the narrower ones that finish its range."""

from math import ceil
from typing import NamedTuple

from hotloop.machine.description import Machine
from hotloop.plan.tree import Step


class Length(NamedTuple):
    """An axis's trip count over the calls that a plan will serve."""

    least: int
    typical: float
    most: int

    @property
    def exact(self) -> int | None:
        return self.most if self.least == self.most else None


def power_of_two_above(value: float) -> int:
    return 1 << max(ceil(value) - 1, 0).bit_length()


def lanes_for(machine: Machine, element_bytes: int, length: Length) -> int:
    """A full vector, or the narrowest that holds the whole axis."""
    return min(machine.vector_bytes // element_bytes, power_of_two_above(length.most))


def even(copies: int, units: int) -> int:
    """The fewest copies that cover `units` in as few steps as `copies` would."""
    return ceil(units / ceil(units / copies))


def unrolled(copies: int, length: Length) -> tuple[Step, ...]:
    if length.exact:
        copies = even(copies, length.exact)
        counts = [copies, length.exact % copies, 1]
    elif length.most <= 4:
        counts = list(range(min(copies, length.most), 0, -1))
    else:
        counts = [copies, 4 if copies > 6 else 0, 2 if copies > 2 else 0, 1]
    return tuple(Step(count) for count in dict.fromkeys(counts) if count)


def unmasked(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """For what is loaded soon after it is stored. A load waits for a masked store to finish, and
    for any that it does not lie within."""
    copies, lanes, _ = steps[0]
    halves = (Step(1, lanes >> halvings) for halvings in range(lanes.bit_length()))
    return tuple(dict.fromkeys((Step(copies, lanes), *halves)))


def vectorised(
    machine: Machine, copies: int, lanes: int, length: Length, is_heavy: bool
) -> tuple[Step, ...]:
    """`is_heavy` says that each step runs inner loops, so that an idle lane or register is dear,
    and the cost of a mask is not."""
    if lanes == 1:
        return unrolled(copies, length)
    masked = machine.has_masks or (is_heavy and machine.vector_bytes >= 32)
    narrower = [copies // 2] if is_heavy else []
    if length.exact and length.exact % lanes == 0:  # a mask would always be full, yet not free
        whole = unrolled(copies, Length(*[length.exact // lanes] * 3))
        return (*(Step(step.copies, lanes) for step in whole), Step(1, lanes * masked or 1, masked))
    if length.exact:
        vectors = max(ceil(length.exact / lanes) if masked else length.exact // lanes, 1)
        copies = even(copies, vectors)
        narrower = [vectors % copies]
    free_masks = machine.has_masks and (is_heavy or length.exact is not None)
    steps = [Step(count, lanes, free_masks) for count in (copies, *narrower) if count > 1]
    if masked:
        steps += [Step(1, lanes)] * (copies == 1 and not machine.has_masks) + [Step(1, lanes, True)]
    else:
        halves = [Step(1, lanes // 2)] * (lanes > 2 and (is_heavy or length.most <= 16))
        steps += [Step(1, lanes), *halves, Step(1)]
    return tuple(dict.fromkeys(steps))
