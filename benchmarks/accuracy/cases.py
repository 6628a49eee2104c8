"""The sizes that the model is tried at, and how its errors are summed up."""

import random
from math import log2
from statistics import median, quantiles

from benchmarks.accuracy.kernels import SUBJECTS


def cases(names, caches, seed, beyond, most_operations):
    """For each kernel and cache, a size well inside it and one within a third of its capacity;
    one `beyond` times the last cache; and two powers of two."""
    for name in names or SUBJECTS:
        subject, rng = SUBJECTS[name], random.Random(f"{name} {seed}")
        capacities = [cache.size_bytes for cache in caches]
        targets = [size * rng.uniform(0.2, 0.5) for size in capacities]
        targets += [size * rng.uniform(0.75, 1.33) for size in capacities]
        targets.append(capacities[-1] * beyond * rng.uniform(0.8, 1.2))
        sizes = [subject.size_for(target) for target in targets]
        sizes += [2 ** round(log2(size)) for size in rng.sample(sizes, 2)]
        for n in sorted(set(sizes)):
            is_affordable = not subject.operations or subject.operations(n) <= most_operations
            if is_affordable and subject.data_bytes(n) <= 2 * targets[-1]:
                yield name, n


def summary(title, errors, median_target, tail_target):
    """`errors` maps each case to predicted over observed, less one."""
    sizes = [abs(error) for error in errors.values()]
    middle, tail = median(sizes), quantiles(sizes, n=10, method="inclusive")[-1]
    verdict = "met" if middle <= median_target and tail <= tail_target else "MISSED"
    return (
        f"{title}: {len(sizes)} figures on {len({case[0] for case in errors})} kernels, "
        f"median error {middle:.1%} (target {median_target:.0%}), "
        f"nine in ten within {tail:.1%} (target {tail_target:.0%}): {verdict}"
    )
