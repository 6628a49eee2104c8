"""Moves the clearing of a sum's target out of the way of groups that could share a pass."""

from hotloop.model.problem import Problem
from hotloop.schedule.groups import Group, united
from hotloop.schedule.pipelines import is_compute_bound


def sets_up(first: Group, second: Group) -> bool:
    """Whether the first only starts off what the second accumulates, as `c[i, j] = 0` does."""
    written = {access.variable for access in first.accesses}
    summed = {access.variable for access in second.accesses if access.merge}
    return first.is_flat and written <= summed


def with_set_ups_early(whole: Group, parts: list[Group], problem: Problem) -> list[Group]:
    """Parts a sum from the clearing of its target, if that lets it share a pass over a large array
    with its neighbour on either side."""

    def share_much(one: Group, other: Group) -> bool:
        large_bytes = problem.machine.caches[1].size_bytes
        return any(problem.size_bytes(array) > large_bytes for array in one.arrays & other.arrays)

    def swap(n: int) -> bool:
        """Lets part `n` and the next trade places, unless one depends on the other."""
        one, other = parts[n : n + 2]
        if len(united(whole, (one, other)).dependences) > len(one.dependences + other.dependences):
            return False
        parts[n : n + 2] = other, one
        return True

    for n in range(len(parts) - 2):
        first, second, third = parts[n : n + 3]
        if sets_up(second, third) and first.arrays.isdisjoint(second.arrays):
            # It passes every part that hands a large array to the one behind it.
            place = n
            while place >= 0 and share_much(parts[place], parts[place + 2]) and swap(place):
                place -= 1
        elif sets_up(first, second) and first.arrays.isdisjoint(third.arrays):
            if not any(map(is_compute_bound, (second, third))) and share_much(second, third):
                swap(n + 1)
    return parts
