"""The fenced blocks of a page, and how shown output is compared with real output.

python   is run, in one namespace for the page.
output   is what the block before it prints. `HOTLOOP_UPDATE_DOCS=1` rewrites it.
sample   is the same, but holds measured times, so it is never rewritten.
others   have their `hotloop` commands run.
"""

import difflib
import re
from typing import NamedTuple

ELLIPSIS = "..."
_LIMITS = r"\w+ (bandwidth|overhead|issue|chain)|loads|stores|arithmetic|multiplies|divides"
_PLAN_DETAILS = (
    r"^ *(blocked|tiled|prefetched|reordered):.*"
    r"|((?<=  vectorised:)|(?<=  threaded:)|(?<=tile \w:)).*"
)
_UNITS = r"[pnum]?s|min|[KMGT]iB|[kMGT]?B|[kMGT]"
_NUMBER = rf"-?\d[\d,.]*(e[-+]?\d+)?( ({_UNITS})\b)?"


class Block(NamedTuple):
    language: str
    text: str
    line: int
    span: tuple[int, int]  # of the text within the page


def blocks_of(page):
    for found in re.finditer(r"^```(\w*)\n(.*?)^```$", page, re.MULTILINE | re.DOTALL):
        yield Block(found[1], found[2], page.count("\n", 0, found.start()) + 1, found.span(2))


def outline(text):
    """Without what tuning and the host change: figures, limits, details of plans, and spacing."""
    words = " ".join(re.sub(_PLAN_DETAILS, "", text, flags=re.MULTILINE).split())
    return re.sub(f"{_LIMITS}|{_NUMBER}", "#", words)


def first_missing(shown, printed):
    """The shown lines must all be printed, in that order. Others may be printed between them."""
    whole, position = outline(printed), 0
    for line in shown.splitlines():
        wanted = outline(line.removesuffix(ELLIPSIS))
        position = whole.find(wanted, position)
        if position < 0:
            return line
        position += len(wanted)
    return None


def updated(shown, printed):
    """All that was printed; or for an excerpt, each line's closest match."""
    if ELLIPSIS not in map(str.strip, shown.splitlines()):
        return printed.rstrip() + "\n"
    lines, left = [], printed.expandtabs().splitlines()
    for line in shown.splitlines():
        closest = difflib.get_close_matches(line, left, 1, cutoff=0.7)
        if closest and not line.endswith(ELLIPSIS):
            line, left = closest[0], left[left.index(closest[0]) + 1 :]
        lines.append(line + "\n")
    return "".join(lines)
