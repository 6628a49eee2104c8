"""Show or clear the cache of compiled code."""

import argparse
from pathlib import Path

from hotloop import tuned
from hotloop.runtime import cache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    hint = "delete the compiled code; tuned plans and measured speeds are kept"
    parser.add_argument("--clear", action="store_true", help=hint)


def run(options: argparse.Namespace) -> None:
    from hotloop.report.wording import plural

    folder = Path(cache.folder())
    entries = cache.entries() if folder.is_dir() else []
    contents = f"{plural(len(entries), 'file')}, {sum(size for _, size, _ in entries) / 1e6:.1f} MB"
    if options.clear and entries:
        cache.prune(0)
    print(
        f"{'Deleted compiled code' if options.clear else 'Compiled code'} in {folder}: {contents}"
    )
    if names := sorted(path.stem for path in tuned.folder().glob("*.json")):
        print(f"Tuned plans are kept in {tuned.folder()}: {', '.join(names)}")
