"""A report's pictures. Each function returns a sentence instead where there is nothing to draw."""

from __future__ import annotations

from math import ceil
from typing import TYPE_CHECKING

from hotloop.model.cost import reading_bytes_per_cycle, sources
from hotloop.report import svg, tables
from hotloop.report.estimates import Estimate, add, ratio, times
from hotloop.report.questions import QuestionError
from hotloop.report.regions import VIEWS
from hotloop.report.svg import BOTTOM, LEFT, RIGHT, TOP, WIDTH, Axis, Markup, Scale, tag
from hotloop.report.tables import VIEW_TITLES
from hotloop.report.wording import amount, duration, volume

if TYPE_CHECKING:
    from hotloop.report.explanation import Report

DEPENDS_ON_DATA = "This depends on data, so there is nothing to draw."
_VIEW_KEYS = [(VIEW_TITLES[view], view) for view in VIEWS]
ROW_HEIGHT = 44
BOX_HALF_WIDTH = 62


def _instead(sentence: str) -> Markup:
    return tag("p", sentence, class_="quiet")


def roofline(report: Report) -> Markup:
    """A roof for each source of lines, and a dot for each that the loops draw on."""
    if not report.planned.flops_per_second:
        is_known = report.planned.seconds is not None
        return _instead("The kernel does no floating-point work." if is_known else DEPENDS_ON_DATA)
    machine, threads = report.machine, ceil(report.planned.threads)
    peak = tables.peak_flops_per_second(report) / 1e9
    slopes = [rate * machine.frequency_ghz for rate in reading_bytes_per_cycle(machine, threads)]
    points = [
        (view, level, (estimate.flops.total or 0) / size, (estimate.flops_per_second or 0) / 1e9)
        for view, estimate in zip(VIEWS, (report.written, report.planned), strict=True)
        for level, size in enumerate(estimate.traffic.values())
        if size
    ]
    ridges = [peak / slope for slope in slopes]
    x = Scale.around([min(ridges) / 16, *ridges, *(p[2] for p in points)], LEFT, RIGHT, 2.5)
    rates = [
        (estimate.flops_per_second or 0) / 1e9 for estimate in (report.written, report.planned)
    ]
    y = Scale.around([peak, peak / 30, *filter(None, rates)], BOTTOM, TOP, 1.8)
    parts = svg.frame(Axis(x, "flops per byte", amount), Axis(y, "GFLOP/s", amount))
    names = sources(machine)
    for level, slope in enumerate(slopes):
        first = max(x.low, y.low / slope)
        roof = [(x(first), y(first * slope)), (x(ridges[level]), y(peak))]
        parts.append(svg.line(roof, f"roof level{level}"))
    parts.append(svg.line([(x(min(ridges)), y(peak)), (RIGHT, y(peak))], "roof"))
    parts.append(svg.text(RIGHT, y(peak) - 6, f"peak {amount(peak)}", "end"))
    for view, rate in zip(VIEWS, rates, strict=True):
        places = [x(point[2]) for point in points if point[0] == view] or [LEFT, RIGHT]
        parts.append(svg.line([(min(places), y(rate)), (max(places), y(rate))], "cliff"))
        label = f"{VIEW_TITLES[view]} {amount(rate)}"
        below = 20 if view == VIEWS[0] or rate > peak / 2 else -11
        middle = min(max((min(places) + max(places)) / 2, LEFT + 50), RIGHT - 50)
        parts.append(svg.text(middle, y(rate) + below, label, "middle", "strong"))
    for view, level, intensity, rate in points:
        tip = f"{VIEW_TITLES[view]}: {intensity:.3g} flops per byte from {names[level]}"
        radius = 7 - 1.2 * level  # so that dots in one place all show
        parts.append(svg.dot(x(intensity), y(rate), f"solid level{level}", tip, radius))
    keys = [
        (f"{n} {amount(s)} GB/s", f"solid level{i}")
        for i, (n, s) in enumerate(zip(names, slopes, strict=True))
    ]
    return svg.picture("Roofline", parts, svg.legend(keys))


def traffic(report: Report) -> Markup:
    if report.planned.seconds is None:
        return _instead(DEPENDS_ON_DATA)
    estimates: dict[str, Estimate] = {view: getattr(report, view) for view in VIEWS}
    caches = report.machine.caches
    band = (svg.HEIGHT - TOP) / len(caches)
    most = max(size or 0 for each in estimates.values() for size in each.traffic.values()) or 1
    left, room = LEFT + 34, RIGHT - LEFT - 100
    parts = svg.legend([*_VIEW_KEYS, ("paler: written back", "written pale")])
    for level, (cache, source) in enumerate(zip(caches, sources(report.machine), strict=True)):
        middle = TOP + band * (level + 0.5)
        parts.append(
            svg.text(left - 8, middle + 4, f"{cache.name} \u2194 {source}", "end", "strong")
        )
        for top, (view, estimate) in zip((middle - 28, middle + 2), estimates.items(), strict=True):
            x: float = left
            for way, shade in (("loaded", ""), ("stored", " pale")):
                size = getattr(estimate, way)[cache.name]
                tip = tag("title", f"{VIEW_TITLES[view]}: {volume(size)} {way}")
                width = room * size / most
                parts.append(
                    tag("rect", tip, x=x, y=top, width=width, height=26, class_=view + shade)
                )
                x += width
            parts.append(svg.text(x + 6, top + 17, volume(estimate.traffic[cache.name])))
    parts.append(svg.line([(left, TOP), (left, svg.HEIGHT - 4)], "axis"))
    return svg.picture("Traffic per level", parts)


def time_against_size(report: Report) -> Markup:
    if report.planned.seconds is None:
        return _instead(DEPENDS_ON_DATA)
    try:
        sweep = report.sweep()
    except QuestionError:
        return _instead("The arguments have no size to vary.")
    curves: dict[str, list[tuple[int, float, Estimate]]] = {view: [] for view in VIEWS}
    for size, each in zip(sweep.sizes, sweep.reports, strict=True):
        iterations = add(times(nest.iterations, nest.calls) for nest in each.sampled_nests)
        for view, curve in curves.items():
            if seconds := ratio(getattr(each, view).seconds, iterations):
                curve.append((size, seconds, getattr(each, view)))
    if len(curves[VIEWS[0]]) < 2:
        return _instead("The loops run at this size only.")
    x = Scale.around(sweep.sizes, LEFT, RIGHT, 1.05)
    y = Scale.around((point[1] for curve in curves.values() for point in curve), BOTTOM, TOP + 26)
    title = ", ".join(sweep.names[:3]) + ", ..." * (len(sweep.names) > 3)
    parts = svg.frame(Axis(x, title, amount), Axis(y, "time per iteration", duration))
    ends = [0.0] * 3  # of the last label on each row
    for cliff in sweep.cliffs:
        label = f"{cliff.cache}: {cliff.reuse.removeprefix('between ').replace('calls', 'all')}"
        at, row = x(cliff.size), next((n for n, end in enumerate(ends) if end < x(cliff.size)), 0)
        ends[row] = at + 8 + 6 * len(label)
        tip = tag("title", f"Reuse {cliff.reuse} outgrows {cliff.cache} at {cliff.size:,.0f}")
        words = svg.text(at + 4, TOP + 9 + 13 * row, label)
        if ends[row] > WIDTH:
            words = svg.text(at - 4, TOP + 9 + 13 * row, label, "end")
        line = svg.line([(at, TOP + 13 * row), (at, BOTTOM)], "cliff")  # below earlier labels
        parts.append(tag("g", tip, line, words, class_="mark"))
    for view, curve in curves.items():
        parts.append(svg.line([(x(size), y(time)) for size, time, _ in curve], f"curve {view}"))
        for size, time, estimate in curve:
            radius = 5.5 if size == sweep.now else 2
            parts.append(svg.dot(x(size), y(time), view, f"{size:,}: {estimate}", radius))
    keys = svg.legend([*_VIEW_KEYS])
    return svg.picture(
        "Time against size", parts, keys, svg.text(RIGHT, 17, "large dots: this call", "end")
    )


def graph(report: Report) -> Markup:
    """Arrays that are only read, then the nests in order, then the arrays that they write."""
    uses = [(nest, array) for nest in report.nests for array in nest.arrays]
    if not uses:
        return _instead("No arrays are followed through loops.")
    written = list(dict.fromkeys(array.name for _, array in uses if array.access != "read"))
    read = list(dict.fromkeys(array.name for _, array in uses if array.name not in written))
    height = max(max(len(read), len(report.nests), len(written)) * ROW_HEIGHT + 20, svg.HEIGHT)
    gap = WIDTH / 2 - BOX_HALF_WIDTH - 4
    middle = WIDTH / 2 + gap / 2 * (bool(read) - bool(written))
    sides = middle - gap, middle + gap

    def spread(count: int) -> list[float]:
        return [height * (n + 0.5) / count for n in range(count)]

    places = {
        name: (x, y)
        for names, x in zip((read, written), sides, strict=True)
        for name, y in zip(names, spread(len(names)), strict=True)
    }
    rows = dict(zip(report.nests, spread(len(report.nests)), strict=True))
    parts = []
    for nest, array in uses:
        x, y = places[array.name]
        inward = BOX_HALF_WIDTH if x < middle else -BOX_HALF_WIDTH
        at_array, at_nest = (x + inward, y), (middle - inward, rows[nest])
        tip = tables.array_text(array)
        shift = 7 * (array.name in written)
        if array.access != "written":
            parts.append(_arrow(at_array, at_nest, shift, "reads", tip))
        if array.access != "read":
            parts.append(_arrow(at_nest, at_array, -shift, "writes", tip))
    by_size = sorted((array for _, array in uses), key=lambda array: array.touched_bytes or 0)
    sizes = {array.name: array.touched_bytes for array in by_size}  # the most that a nest touches
    parts += [_box(*places[name], name, volume(sizes[name]), "array") for name in places]
    for nest, y in rows.items():
        parts.append(_box(middle, y, tables.place(nest), duration(nest.planned.seconds), "nest"))
    return svg.picture("Nests and arrays", parts, height=height)


def _arrow(
    start: tuple[float, float], end: tuple[float, float], shift: float, class_: str, tip: str
) -> Markup:
    (x0, y0), (x1, y1) = (start[0], start[1] + shift), (end[0], end[1] + shift)
    middle, back = (x0 + x1) / 2, 8 if x1 < x0 else -8
    curve = (
        f"M{x0:.0f} {y0:.0f}C{middle:.0f} {y0:.0f} {middle:.0f} {y1:.0f} {x1 + back:.0f} {y1:.0f}"
    )
    head = f"M{x1:.0f} {y1:.0f}l{back} -4v8z"
    shapes = tag("path", d=curve, class_="edge"), tag("path", d=head)
    return tag("g", tag("title", tip), *shapes, class_=class_)


def _box(x: float, y: float, name: str, detail: str, class_: str) -> Markup:
    shape = tag(
        "rect",
        x=x - BOX_HALF_WIDTH,
        y=y - 19,
        width=2 * BOX_HALF_WIDTH,
        height=38,
        rx=19 if class_ == "array" else 5,
    )
    label = name if len(name) <= 17 else "\u2026" + name[-16:]
    words = svg.text(x, y - 2, label, "middle", "strong"), svg.text(x, y + 12, detail, "middle")
    return tag("g", tag("title", name), shape, *words, class_=class_)
