"""Show or clear the cache of compiled code."""

import argparse
from pathlib import Path

from hotloop import tuned


def add_arguments(parser: argparse.ArgumentParser) -> None:
    hint = "delete the compiled code; tuned plans and measured speeds are kept"
    parser.add_argument("--clear", action="store_true", help=hint)


def run(options: argparse.Namespace) -> None:
    from hotloop.runtime import cache  # it imports NumPy, which `--help` need not wait for

    folder = Path(cache.folder())
    entries = cache.entries() if folder.is_dir() else []
    size_mb = sum(size for _, size, _ in entries) / 1e6
    contents = f"{len(entries):,} file{'s' * (len(entries) != 1)}, {size_mb:.1f} MB"
    if options.clear and entries:
        cache.prune(0)
    print(
        f"{'Deleted compiled code' if options.clear else 'Compiled code'} in {folder}: {contents}"
    )
    if names := sorted(path.stem for path in tuned.folder().glob("*.json")):
        print(f"Tuned plans are kept in {tuned.folder()}: {', '.join(names)}")
