"""Gathers the native runtime into two LLVM modules: one to optimise, and one not to."""

from pathlib import Path

from hotloop.runtime.native import (
    calls,
    counters,
    entry,
    flatten,
    memory,
    results,
    variants,
    workers,
)
from hotloop.runtime.native.translate import translate


def runtime_llvm(triple: str) -> tuple[str, str]:
    architecture = "x86_64" if triple.startswith("x86_64") else "aarch64"
    prelude = Path(__file__).with_name(f"{architecture}.ll").read_text()
    return translate([entry, flatten, results, variants, calls, memory, workers, counters], prelude)
