"""The little that plots need: elements with escaped text, and logarithmic axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from html import escape
from typing import NamedTuple

WIDTH, HEIGHT = 560, 330
LEFT, RIGHT, TOP, BOTTOM = 62, WIDTH - 14, 34, HEIGHT - 42
MOST_TICKS = 7


class Markup(str):
    """Text that is already HTML. Any other string is escaped on its way into an element."""


def tag(name: str, *children: str | Iterable[str], **attributes: str | float) -> Markup:
    """`class_` and `stroke_width` become `class` and `stroke-width`."""
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(_attribute(value))}"'
        for key, value in attributes.items()
    )
    return Markup(f"<{name}{pairs}>{joined(*children)}</{name}>")


def joined(*children: str | Iterable[str]) -> Markup:
    parts = (part for c in children for part in ([c] if isinstance(c, str) else c))
    return Markup("".join(part if isinstance(part, Markup) else escape(part) for part in parts))


def _attribute(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:.1f}"


def picture(label: str, *children: str | Iterable[str], height: float = HEIGHT) -> Markup:
    return tag("svg", *children, viewBox=f"0 0 {WIDTH} {height:.0f}", role="img", aria_label=label)


def text(x: float, y: float, words: str, anchor: str = "start", class_: str = "") -> Markup:
    return tag("text", words, x=x, y=y, text_anchor=anchor, class_=class_)


def line(points: Iterable[tuple[float, float]], class_: str) -> Markup:
    return tag("polyline", points=" ".join(f"{x:.1f},{y:.1f}" for x, y in points), class_=class_)


def dot(x: float, y: float, class_: str, tip: str = "", radius: float = 5.5) -> Markup:
    return tag("circle", tag("title", tip) if tip else "", cx=x, cy=y, r=radius, class_=class_)


def legend(entries: Iterable[tuple[str, str]]) -> list[Markup]:
    """Along the top; each entry is a label and the class of its dot."""
    parts, x = [], LEFT + 6.0
    for label, class_ in entries:
        parts += [dot(x, 13, class_, radius=4.5), text(x + 9, 17, label)]
        x += 28 + 6.2 * len(label)
    return parts


class Scale(NamedTuple):
    """Logarithmic, from `low` at `start` to `high` at `end`."""

    low: float
    high: float
    start: float
    end: float

    @staticmethod
    def around(values: Iterable[float], start: float, end: float, margin: float = 1.5) -> Scale:
        every = list(values)
        return Scale(min(every) / margin, max(every) * margin, start, end)

    def __call__(self, value: float) -> float:
        share = math.log(value / self.low) / math.log(self.high / self.low)
        return self.start + share * (self.end - self.start)

    @property
    def ticks(self) -> list[float]:
        powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
        for digits in ((1, 2, 5), (1, 3), (1,)):
            every = (digit * 10.0**power for power in powers for digit in digits)
            found = [tick for tick in every if self.low <= tick <= self.high]
            if len(found) <= MOST_TICKS:
                break
        return found[:: len(found) // (MOST_TICKS + 1) + 1]


class Axis(NamedTuple):
    scale: Scale
    title: str
    label: Callable[[float], str]


def frame(x: Axis, y: Axis) -> list[Markup]:
    parts = []
    for tick in x.scale.ticks:
        at = x.scale(tick)
        parts += [line([(at, TOP), (at, BOTTOM)], "grid")]
        parts += [text(at, BOTTOM + 15, x.label(tick), "middle")]
    for tick in y.scale.ticks:
        at = y.scale(tick)
        parts += [line([(LEFT, at), (RIGHT, at)], "grid")]
        parts += [text(LEFT - 6, at + 4, y.label(tick), "end")]
    upright = f"translate(12 {(TOP + BOTTOM) / 2}) rotate(-90)"
    return [
        *parts,
        line([(LEFT, TOP), (LEFT, BOTTOM), (RIGHT, BOTTOM)], "axis"),
        text((LEFT + RIGHT) / 2, HEIGHT - 7, x.title, "middle"),
        tag("text", y.title, transform=upright, text_anchor="middle"),
    ]
