"""Quantities and lists as a reader wants them."""

from collections.abc import Sequence

UNKNOWN = "unknown"


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def scaled(value: float | None, units: Sequence[str], base: float = 1000) -> str:
    """Three digits, and the largest unit that leaves at least one."""
    if value is None:
        return UNKNOWN
    number, power = float(value), 0
    while abs(number) >= 999.5 and power < len(units) - 1:
        number, power = number / base, power + 1
    digits = f"{number:.0f}" if 999.5 <= abs(number) < 1e5 else f"{number:.3g}".replace("e+0", "e")
    return f"{digits} {units[power]}".rstrip()


def duration(seconds: float | None) -> str:
    for unit, unit_seconds in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds is not None and seconds >= 2 * unit_seconds:
            return scaled(seconds / unit_seconds, (unit,))
    return scaled(None if seconds is None else seconds * 1e12, ("ps", "ns", "us", "ms", "s"))


def volume(size_bytes: float | None) -> str:
    """Traffic is decimal, like bandwidths."""
    return scaled(size_bytes, ("B", "kB", "MB", "GB", "TB", "PB", "EB"))


def room(size_bytes: float | None) -> str:
    """Working sets are binary, like caches."""
    return scaled(size_bytes, ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"), 1024)


def amount(count: float | None) -> str:
    return scaled(count, ("", "k", "M", "G", "T", "P", "E"))


def factor(ratio: float) -> str:
    return scaled(ratio, ("",))


def plural(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'s' * (count != 1)}"
