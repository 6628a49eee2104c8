"""Draws the charts of docs/benchmarks.md from its tables, and copies the README's figures from it.

A line `![title](images/NAME.svg)` on that page gets a chart of the next table. A table's `one
thread` (or `ratio`) and `two` columns hold `mean (worst)`, `mean` or nothing.
"""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hotloop.report.svg import Markup, Scale, dot, line, tag, text

ROOT = Path(__file__).parents[1]
PAGE, README = Path("docs/benchmarks.md"), Path("README.md")
SERIES = {"one thread": "one", "ratio": "one", "two": "two", "two threads": "two"}

WIDTH, LEFT, RIGHT = 760, 318, 712
TOP, ROW_HEIGHT, FOOT = 62, 38, 46
MOST_LABEL_CHARACTERS = 50
TICKS = (0.1, 0.2, 0.5, 0.7, 1, 1.5, 2, 3, 5, 10, 20, 50, 100, 200, 500)
STYLE = """
svg { --paper: #ffffff; --ink: #1f2328; --quiet: #59636e; --grid: #d8dee4;
      --one: #0969da; --two: #bc4c00; font: 12px system-ui, sans-serif; }
@media (prefers-color-scheme: dark) {
  svg { --paper: #161b22; --ink: #e6edf3; --quiet: #9da7b3; --grid: #30363d;
        --one: #58a6ff; --two: #f0883e; } }
rect { fill: var(--paper); stroke: var(--grid); }
text { fill: var(--ink); }
.title { font-size: 15px; font-weight: 600; } .suite { font-weight: 600; }
.quiet { fill: var(--quiet); font-size: 11px; }
.grid { stroke: var(--grid); } .even { stroke: var(--ink); }
.one { --series: var(--one); } .two { --series: var(--two); }
polyline.one, polyline.two { stroke: var(--series); stroke-width: 2; }
circle, text.one, text.two { fill: var(--series); font-size: 11px; }
text.one, text.two { stroke: var(--paper); stroke-width: 4; paint-order: stroke; }
circle.worst { fill: var(--paper); stroke: var(--series); stroke-width: 1.5; }
"""


class Figure(NamedTuple):
    mean: float
    worst: float | None


class Row(NamedTuple):
    suite: str
    work: str
    figures: dict[str, Figure]  # by series


def cells(row: str) -> list[str]:
    return [cell.strip() for cell in row.strip().strip("|").split("|")]


def tables(page: str) -> Iterator[tuple[int, list[Row]]]:
    """Those of speeds, each with its position in the page."""
    for found in re.finditer(r"(?:^\|.*\n)+", page, re.MULTILINE):
        header, _, *body = map(cells, found[0].splitlines())
        if header[0] == "suite" and SERIES.keys() & header:
            yield found.start(), [_row(header, each) for each in body]


def _row(header: list[str], row: list[str]) -> Row:
    figures = {}
    for title, cell in zip(header, row, strict=True):
        if title in SERIES and cell:
            found = re.fullmatch(r"([\d.]+)(?: \(([\d.]+)\))?", cell)
            if not found:
                raise ValueError(f"{PAGE}: {row[0]} has {cell!r}, not `mean (worst)` or `mean`")
            figures[SERIES[title]] = Figure(float(found[1]), found[2] and float(found[2]))
    return Row(row[0].strip("`* "), row[1].replace("`", ""), figures)


def chart(title: str, rows: list[Row]) -> str:
    ratios = [ratio for row in rows for f in row.figures.values() for ratio in f if ratio]
    scale = Scale.around([0.8, 2, *ratios], LEFT, RIGHT, margin=1.1)
    bottom = TOP + ROW_HEIGHT * len(rows)
    height = bottom + FOOT
    parts = [
        tag("title", title),
        tag("style", Markup(STYLE)),
        tag("rect", x=0.5, y=0.5, width=WIDTH - 1, height=height - 1, rx=6),
        text(16, 26, title, class_="title"),
        *_legend(rows),
    ]
    for tick in (tick for tick in TICKS if scale.low <= tick <= scale.high):
        at = scale(tick)
        parts.append(line([(at, TOP), (at, bottom)], "even" if tick == 1 else "grid"))
        parts.append(text(at, bottom + 16, f"{tick:g}", "middle"))
    caption = "times as fast as the best peer, on a log scale"
    parts.append(text((LEFT + RIGHT) / 2, bottom + 35, caption, "middle", "quiet"))
    for number, row in enumerate(rows):
        parts += _drawn_row(row, TOP + ROW_HEIGHT * number, scale)
    size = {"width": str(WIDTH), "height": str(height), "viewBox": f"0 0 {WIDTH} {height}"}
    content = Markup("\n".join(["", *parts, ""]))
    return tag("svg", content, xmlns="http://www.w3.org/2000/svg", role="img", **size) + "\n"


def _legend(rows: list[Row]) -> Iterator[Markup]:
    yield text(16, 46, "filled: geometric mean; hollow: worst case", class_="quiet")
    shown = {series for row in rows for series in row.figures}
    for x, series, label in ((LEFT + 6, "one", "one thread"), (LEFT + 106, "two", "two threads")):
        if series in shown:
            yield from (dot(x, 42, series, radius=4.5), text(x + 10, 46, label))


def _drawn_row(row: Row, top: float, scale: Scale) -> Iterator[Markup]:
    work = textwrap.shorten(row.work.split(";")[0], MOST_LABEL_CHARACTERS, placeholder=" ...")
    yield line([(16, top), (WIDTH - 16, top)], "grid")
    yield text(16, top + 16, row.suite, class_="suite")
    yield text(16, top + 30, work, class_="quiet")
    for number, (series, (mean, worst)) in enumerate(row.figures.items(), 1):
        y = top + ROW_HEIGHT * number / (len(row.figures) + 1)
        if worst:
            yield line([(scale(worst), y), (scale(mean), y)], series)
            yield dot(scale(worst), y, f"worst {series}", radius=3.5)
        yield dot(scale(mean), y, series, radius=4.5)
        yield text(scale(mean) + 9, y + 4, headline(mean), class_=series)


def headline(ratio: float) -> str:
    return f"{ratio:.{0 if ratio >= 10 else 1 if ratio >= 2 else 2}f}"


def with_figures(readme: str, rows: list[Row]) -> str:
    """A row that ends in a suite's name and two figures gets those of that suite's first row."""
    first = {row.suite: row for row in reversed(rows)}

    def copied(found: re.Match[str]) -> str:
        if found[1] not in first:
            raise ValueError(f"{README} names the suite {found[1]}, which {PAGE} lacks")
        figures = (first[found[1]].figures.get(series) for series in ("one", "two"))
        numbers = "".join(f" {headline(figure.mean)} |" if figure else " |" for figure in figures)
        return f"| `{found[1]}` |{numbers}"

    return re.sub(r"\| `([\w -]+)` \|(?:[\d. ]+\|){2}$", copied, readme, flags=re.MULTILINE)


def derived(root: Path = ROOT) -> dict[Path, str]:
    """What each file that depends on the page should hold."""
    page = (root / PAGE).read_text("utf-8")
    found = list(tables(page))
    every = [row for _, rows in found for row in rows]
    files = {root / README: with_figures((root / README).read_text("utf-8"), every)}
    for image in re.finditer(r"^!\[(.*)\]\((.*\.svg)\)$", page, re.MULTILINE):
        rows = next((rows for start, rows in found if start > image.start()), None)
        if rows is None:
            raise ValueError(f"{PAGE}: no table of speeds follows {image[2]}")
        files[root / PAGE.parent / image[2]] = chart(image[1], rows)
    return files


if __name__ == "__main__":
    for path, content in derived().items():
        path.write_text(content, "utf-8")
        print(path.relative_to(ROOT))
