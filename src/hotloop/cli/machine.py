"""Describe this machine, measure its speeds, and remember them for predictions."""

import argparse
from pathlib import Path

from hotloop.machine import Machine, detected, files, rates
from hotloop.machine.rates import Rates


def add_arguments(parser: argparse.ArgumentParser) -> None:
    hint = "also write the description, to edit or to pass to --machine"
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.toml", help=hint)


def run(options: argparse.Namespace) -> None:
    from hotloop.measure.speeds import measure

    host = detected()
    if options.output:
        files.save(host, options.output)
    measured = measure()
    print(*_lines(host, measured), sep="\n")
    print(f"Remembered in {rates.remember(host, measured)}")


def _lines(host: Machine, measured: Rates) -> list[str]:
    from hotloop.report.tables import Table
    from hotloop.report.text import aligned
    from hotloop.report.wording import plural, room

    sizes = [room(cache.size_bytes) for cache in host.caches] + [""]
    rows = [
        [bandwidth.level, size, *(f"{rate / 1e9:.1f}" for rate in bandwidth[1:])]
        for bandwidth, size in zip(measured.bandwidths, sizes, strict=True)
    ]
    header = ["GB/s", "size", "read, one core", "all cores", "copy, one core", "all cores"]
    cores = plural(host.cores, "core")
    if measured.threads < host.cores:
        cores += f" ({measured.threads} usable)"
    return [
        f"{host.name}: {cores} at {measured.frequency_ghz:.2f} GHz, "
        f"{host.vector_bytes * 8}-bit vectors{' with FMA' * host.has_fma}",
        f"float64 peak: {measured.flops_one_core / 1e9:.1f} GFLOP/s on one core, "
        f"{measured.flops_all_cores / 1e9:.1f} on all",
        "",
        *aligned(Table(header, rows, range(1, len(header)))),
        "",
    ]
