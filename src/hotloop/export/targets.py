"""The machine that a target's triple and a CPU's name stand for."""

from typing import NamedTuple

from hotloop import machine
from hotloop.machine import Machine, MachineError, Target


class _Level(NamedTuple):
    """CPUs with the same instructions. Plans are made for the preset, with `changes`."""

    cpus: str
    features: str
    preset: str
    changes: tuple[tuple[str, int], ...] = ()


_AVX2 = "+avx,+avx2,+fma"
_AVX512 = f"{_AVX2},+avx512f,+avx512vl,+avx512bw,+avx512dq"
_RV64GC = "+m,+a,+f,+d,+c"
# The first CPU of each architecture is its default.
_LEVELS = {
    "x86_64": (
        _Level("x86-64-v3 haswell broadwell skylake znver1 znver2 znver3", _AVX2, "zen3"),
        _Level("alderlake raptorlake meteorlake", f"{_AVX2},+avxvnni", "zen3"),
        _Level("x86-64-v4 skylake-avx512", _AVX512, "skylake-avx512"),
        _Level(
            "cascadelake icelake-client icelake-server tigerlake sapphirerapids emeraldrapids "
            "graniterapids znver4 znver5",
            f"{_AVX512},+avx512vnni",
            "skylake-avx512",
        ),
        _Level("sandybridge ivybridge", "+avx", "sandybridge"),
        _Level("x86-64 x86-64-v2", "+sse2", "sandybridge", (("vector_bytes", 16),)),
    ),
    "aarch64": (
        _Level("generic cortex-a53 cortex-a72", "+neon", "neoverse-n1"),
        _Level(
            "cortex-a55 cortex-a76 cortex-a78 neoverse-n1 neoverse-n2 neoverse-v1 neoverse-v2 "
            "ampere1 apple-m1 apple-m2 apple-m3 apple-m4",
            "+neon,+dotprod,-sve",
            "neoverse-n1",
        ),
    ),
    "riscv64": (
        # Without vector instructions, each lane takes one of the 32 scalar registers.
        _Level("rv64gc", _RV64GC, "neoverse-n1", (("vector_registers", 12),)),
        _Level("rv64gcv", f"{_RV64GC},+v", "neoverse-n1"),
    ),
}
_SHORT_NAMES = {
    "avx2": ("x86_64", "x86-64-v3"),
    "avx512": ("x86_64", "x86-64-v4"),
    "neon": ("aarch64", "generic"),
}
_SYNONYMS = {"arm64": "aarch64", "amd64": "x86_64", "riscv64gc": "riscv64"}
_SYSTEMS = {
    **dict.fromkeys(("linux", "linux-gnu"), "unknown-linux-gnu"),
    "linux-musl": "unknown-linux-musl",
    **dict.fromkeys(("darwin", "macos", "macosx"), "apple-macosx11.0"),
    **dict.fromkeys(("elf", "none-elf"), "unknown-none-elf"),
}


def resolve(target: str | None, cpu: str | None) -> Machine:
    """With neither, or with a target of "host", the machine that kernels are compiled for."""
    if target in (None, "host") and cpu in (None, "native"):
        return machine.current()
    architecture, system, usual_cpu = _parsed(target or "host")
    levels = _LEVELS[architecture]
    name = cpu or usual_cpu or levels[0].cpus.split()[0]
    level = next((level for level in levels if name in level.cpus.split()), None)
    if level is None:
        known = ", ".join(each for level in levels for each in level.cpus.split())
        raise MachineError(f"{name!r} is not a known {architecture} CPU: give one of {known}")
    llvm_name = "generic-rv64" if architecture == "riscv64" else name
    chosen = Target(f"{architecture}-{system}", llvm_name, level.features)
    changes = {"name": name, "target": chosen, **dict(level.changes)}
    return machine.resolve(level.preset)._replace(**changes)  # type: ignore[arg-type]


def platform_of(target: Target) -> tuple[str, str]:
    """The architecture, and the rest of the triple as `resolve` spells it."""
    architecture, _, rest = target.triple.partition("-")
    for vendor in ("unknown-", "pc-"):
        rest = rest.removeprefix(vendor)
    if rest.startswith("apple-"):
        rest = rest.removeprefix("apple-").rstrip("0123456789.")
    return _SYNONYMS.get(architecture, architecture), _SYSTEMS.get(rest, rest)


def _parsed(target: str) -> tuple[str, str, str | None]:
    host_architecture, host_system = platform_of(machine.detected().target)
    if target == "host":
        return host_architecture, host_system, None
    if target in _SHORT_NAMES:
        architecture, cpu = _SHORT_NAMES[target]
        return architecture, host_system, cpu
    architecture, system = platform_of(Target(str(target), "", ""))
    system = system or _SYSTEMS["linux"]
    is_riscv_on_mac = architecture == "riscv64" and system.startswith("apple")
    if architecture not in _LEVELS or system not in _SYSTEMS.values() or is_riscv_on_mac:
        raise MachineError(
            f"{target!r} is not a known target: give host, {', '.join(_SHORT_NAMES)}, or a triple "
            f"of {', '.join(_LEVELS)} with linux-gnu, linux-musl, apple-darwin or none-elf, "
            "such as aarch64-linux-gnu"
        )
    return architecture, system, None
