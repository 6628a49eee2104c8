"""Reads the small text files in which Linux describes the system. Any of them may be missing."""


def text(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().decode(errors="surrogateescape").strip()
    except OSError:
        return ""


def number(word: str) -> int:
    """A count such as `64` or a size such as `48K`; 0 for anything else."""
    unit = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}.get(word[-1:], 1)
    digits = word if unit == 1 else word[:-1]
    return int(digits) * unit if digits.isdecimal() else 0


def cpu_list(path: str) -> list[int]:
    """The CPUs in a file that holds a list such as `0-3,8`."""
    spans = [span.split("-") for span in text(path).split(",") if span]
    return [cpu for span in spans for cpu in range(number(span[0]), number(span[-1]) + 1)]
