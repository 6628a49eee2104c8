"""Times hotloop beside its peers, and prints each figure beside its target."""

import argparse
import os


def main():
    # These hold OpenBLAS to an older CPU's kernels, and are read when NumPy is imported.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)

    from benchmarks import harness, loops
    from benchmarks.suites import SUITES
    from hotloop.machine import usable_cpus

    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="suites:\n" + "\n".join(f"  {name:9} {s.title}" for name, s in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="default: all of them")
    add("--threads", type=int, help="for every library (default: one, then all)")
    add("--dtype", choices=("float32", "float64"), help="default: both")
    add("--quick", action="store_true", help="fewer cases and rounds")
    add("--case", default="", metavar="TEXT", help="only stencils and the like with it in the name")
    add("--seed", type=int, default=0, help="for random shapes and values")
    add("--shape", action="append", metavar="MxNxK", help="instead of the suite's own; repeatable")
    spellings = (*loops.PRODUCTS, "gemm")
    add("--loop", choices=spellings, default="zeroed", help="how the product is written")
    add("--kernel", action="append", metavar="NAME", help="of NPBench; repeatable (default: all)")
    add("--preset", choices=("S", "M", "L", "paper"), default="S", help="NPBench's sizes")
    args = parser.parse_args()

    for name in args.suites:
        if name not in SUITES:
            parser.error(f"no suite {name!r}: choose from {', '.join(SUITES)}")
    if args.threads is not None and not 1 <= args.threads <= usable_cpus():
        parser.error(f"--threads must be from 1 to {usable_cpus()}")
    shapes = [shape.split("x") for shape in args.shape or ()]
    if not all(len(s) == 3 and all(n.isdecimal() and int(n) for n in s) for s in shapes):
        parser.error("--shape takes three positive sizes, such as 64x48x32")

    print(harness.describe_setup())
    summaries = []
    for name in args.suites or SUITES:
        suite = SUITES[name]
        counts = sorted({1, usable_cpus()}) if suite.threaded else [usable_cpus()]
        counts = [1] if suite.has_serial_peer else [args.threads] if args.threads else counts
        for threads in counts:
            options = harness.Options(
                threads=threads,
                dtypes=(args.dtype,) if args.dtype else ("float32", "float64"),
                quick=args.quick,
                seed=args.seed,
                shapes=[tuple(map(int, shape)) for shape in shapes],
                loop=args.loop,
                kernels=tuple(args.kernel or ()),
                preset=args.preset,
                case=args.case,
            )
            summaries.append(harness.run(name, suite, options))
    if len(summaries) > 1:
        print("", *summaries, sep="\n")


if __name__ == "__main__":
    main()
