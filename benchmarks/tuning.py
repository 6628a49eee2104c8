"""How much `tune` gains over the model's own plans, at sizes from L1 to memory."""

import argparse
import os
import tempfile
from statistics import geometric_mean

import numpy as np

import hotloop
from benchmarks.accuracy.kernels import SUBJECTS
from benchmarks.timing import best_in_turns

TARGET = 1.05
MOST_OPERATIONS = 4e9


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tuning", description=__doc__)
    add = parser.add_argument
    add("--kernels", nargs="+", choices=SUBJECTS, metavar="NAME", help="default: all of them")
    add("--threads", type=int, default=hotloop.get_num_threads())
    add("--budget", type=float, default=10, metavar="SECONDS", help="for each case")
    options = parser.parse_args()

    hotloop.set_num_threads(options.threads)
    gains = {}
    for name in options.kernels or SUBJECTS:
        for level, n in sizes(SUBJECTS[name]):
            with tempfile.TemporaryDirectory() as folder:
                os.environ["HOTLOOP_DATA_DIR"] = folder
                gain, tuning = measure(SUBJECTS[name], n, options.budget)
            gains[name, level] = gain
            winners = "; ".join(trial.plan for trial in tuning.trials if trial.is_chosen)
            case = f"{name} {n} ({level})"
            print(f"{case:36} {gain:5.2f} {len(tuning.trials) + 1:3} plans  {winners}", flush=True)
    mean, worst = geometric_mean(gains.values()), max(gains, key=gains.get)
    print(
        f"untuned over tuned time: {len(gains)} cases, geometric mean {mean:.3f} "
        f"(target {TARGET}), worst {gains[worst]:.2f} on {' in '.join(worst)}: "
        f"{'met' if mean <= TARGET else 'MISSED'}"
    )


def sizes(subject):
    caches = hotloop.machine.current().caches
    targets = {cache.name: 0.4 * cache.size_bytes for cache in caches}
    for level, data_bytes in (targets | {"memory": 3 * caches[-1].size_bytes}).items():
        n = subject.size_for(data_bytes)
        if not subject.operations or subject.operations(n) <= MOST_OPERATIONS:
            yield level, n


def measure(subject, n, budget_seconds):
    """The winner is timed afresh, since the race that chose it favours it."""
    args = [np.full(shape, 0.5) for shape in subject.shapes(n)]
    untuned, tuned = hotloop.kernel(subject.function), hotloop.kernel(subject.function)
    untuned(*args)
    tuning = tuned.tune(*args, budget_seconds=budget_seconds, progress=False)
    if tuning.path is None:
        return 1.0, tuning
    before, after = best_in_turns([lambda: untuned(*args), lambda: tuned(*args)], 5)
    return before / after, tuning


if __name__ == "__main__":
    main()
