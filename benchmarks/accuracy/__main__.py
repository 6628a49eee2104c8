"""Compares the model with cache simulators, or with the clock."""

import argparse
import json
from pathlib import Path

from benchmarks.accuracy import simulated, timed
from benchmarks.accuracy.cases import summary
from benchmarks.accuracy.kernels import SUBJECTS
from hotloop.machine import current, usable_cpus

SUITES = {"traffic": (simulated, 0.05, 0.20), "time": (timed, 0.15, 0.35)}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    add = parser.add_argument
    add("suite", choices=SUITES, help="traffic needs cc, valgrind and pycachesim")
    add("--kernels", nargs="+", choices=SUBJECTS, metavar="NAME", help="default: all of them")
    add("--threads", nargs="+", type=int, default=sorted({1, min(usable_cpus(), current().cores)}))
    add("--seed", type=int, default=0, help="picks the sizes")
    add("--save", type=Path, metavar="FILE", help="append the observations to this file")
    add("--load", type=Path, metavar="FILE", help="score saved observations instead of new ones")
    add("--worst", type=int, default=10, metavar="N", help="how many of the largest errors to list")
    options = parser.parse_args()

    suite, *targets = SUITES[options.suite]
    if options.load:
        records = [json.loads(line) for line in options.load.read_text().splitlines()]
    else:
        records = list(suite.observe(options))
    if options.save:
        with options.save.open("a") as file:
            file.writelines(json.dumps(record) + "\n" for record in records)
    groups = {}
    for record, error in suite.errors(records):
        groups.setdefault(record["group"], {})[tuple(record["case"])] = error
    for title, errors in groups.items():
        print(summary(title, errors, *targets))
        for case in sorted(errors, key=lambda case: -abs(errors[case]))[: options.worst]:
            print(f"  {errors[case]:+8.0%}  {' '.join(map(str, case))}")


if __name__ == "__main__":
    main()
