"""Traffic of the loops as written, against Cachegrind and pycachesim."""

import subprocess
import tempfile
from array import array
from collections import Counter
from pathlib import Path

import hotloop
from benchmarks.accuracy import c_source
from benchmarks.accuracy.cases import cases
from benchmarks.accuracy.kernels import SUBJECTS

LINE_BYTES = 64
CACHES = [(8 << 10, 8), (32 << 10, 8), (128 << 10, 16)]  # small, to keep simulation short
NEGLIGIBLE = 0.02  # of the data; where model and simulator both stay below it, nothing is scored
STRAY_LINES = 16  # nor below this: Cachegrind also sees the stack and the constants


def machine():
    preset = hotloop.machine.resolve("sandybridge")
    pairs = zip(preset.caches, CACHES, strict=True)
    return preset._replace(caches=tuple(c._replace(size_bytes=n, ways=w) for c, (n, w) in pairs))


def observe(options):
    """Yields a record for each case, simulator, cache and direction."""
    chosen = list(cases(options.kernels, machine().caches, options.seed, 4, 4e6))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "cases.c").write_text(c_source.program(chosen))
        for output, flags in (("plain", ["-O1", "-g"]), ("traced", ["-DTRACE"])):
            command = ["cc", *flags, "cases.c", "-o", output, "-lm"]
            subprocess.run(command, cwd=folder, check=True)
        levels = range(len(CACHES))
        misses = [_cachegrind(folder, level, 3) - _cachegrind(folder, level, 2) for level in levels]
        for number, (kernel, n) in enumerate(chosen):
            for level, moved in enumerate(_pycachesim(folder, number)):
                found = {("pycachesim", way): size for way, size in moved.items()}
                found["Cachegrind", "loaded"] = misses[level][f"case_{number}"] * LINE_BYTES
                for (oracle, way), size in found.items():
                    yield {
                        "group": f"{oracle}, {way}",
                        "case": [kernel, n, f"L{level + 1}", way],
                        "observed": size,
                    }


def errors(records):
    kernels = {name: hotloop.kernel(subject.function) for name, subject in SUBJECTS.items()}
    estimates = {}
    for record in records:
        name, n, cache, way = record["case"]
        if (name, n) not in estimates:
            arguments = map(hotloop.ArraySpec, SUBJECTS[name].shapes(n))
            estimates[name, n] = kernels[name].explain(*arguments, machine=machine()).written
        predicted = getattr(estimates[name, n], way)[cache]
        floor = max(NEGLIGIBLE * SUBJECTS[name].data_bytes(n), STRAY_LINES * LINE_BYTES)
        if max(predicted, record["observed"]) > floor:
            yield record, (predicted - record["observed"]) / max(record["observed"], floor)


def _cachegrind(folder, level, calls):
    """Read and write misses by function. It has two levels, so each cache is tried as the last."""
    first, last = (f"{size},{ways},{LINE_BYTES}" for size, ways in (CACHES[0], CACHES[level or 1]))
    options = ["--cache-sim=yes", f"--D1={first}", f"--LL={last}", "--cachegrind-out-file=counts"]
    command = ["valgrind", "--tool=cachegrind", *options, "./plain", str(calls)]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    wanted = ("DLmr", "DLmw") if level else ("D1mr", "D1mw")
    misses = Counter()
    for line in (folder / "counts").read_text().splitlines():
        if line.startswith("events:"):
            events = line.split()[1:]
        elif line.startswith("fn="):
            function = line[3:]
        elif line[:1].isdigit():
            counts = dict(zip(events, map(int, line.split()[1:]), strict=False))
            misses[function] += sum(counts.get(e, 0) for e in wanted)
    return misses


def _pycachesim(folder, number):
    """Bytes in and out of each cache, on the last of three calls."""
    import cachesim

    output = subprocess.run(
        ["./traced", "1", str(number)], cwd=folder, check=True, capture_output=True
    )
    memory, levels = cachesim.MainMemory(), []
    for size, ways in reversed(CACHES):
        outer = levels[0] if levels else None
        sets = size // ways // LINE_BYTES
        levels.insert(
            0, cachesim.Cache("", sets, ways, LINE_BYTES, load_from=outer, store_to=outer)
        )
    memory.load_to(levels[-1])
    memory.store_from(levels[-1])
    simulator = cachesim.CacheSimulator(levels[0], memory)
    load, store = levels[0].backend.load, levels[0].backend.store
    for _ in range(3):
        simulator.reset_stats()
        for word in array("i", output.stdout):
            load(
                word & ~1, 8
            )  # before a store too, whose hits pycachesim leaves out of its LRU order
            if word & 1:
                store(word & ~1, 8)
    counts = (level.backend for level in levels)
    return [
        {"loaded": c.MISS_count * LINE_BYTES, "stored": c.EVICT_count * LINE_BYTES} for c in counts
    ]
