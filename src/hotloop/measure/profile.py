"""A profile: where the time of a kernel's calls went, beside where the model expected it to."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, Literal, NamedTuple

from hotloop.measure.forecast import Forecast
from hotloop.measure.timers import COVERED, Counter, Lines, Tally
from hotloop.report.tables import Table
from hotloop.report.text import aligned
from hotloop.report.wording import duration, plural

TIMER_SECONDS = 60e-9  # two readings of the clock
NOTABLE_SHARE = 0.03
REMAINDER = "not in any counter"


class Row(NamedTuple):
    """A phase belongs to the nest above it. Regions overlap nests."""

    name: str
    kind: Literal["nest", "phase", "region", "remainder"]
    seconds: float
    starts: int
    share: float  # of the whole time
    predicted_seconds: float | None = None

    @property
    def average_seconds(self) -> float:
        return self.seconds / max(self.starts, 1)


@dataclass(frozen=True, repr=False)
class Profile:
    name: str
    calls: int
    seconds: float  # by the clock on the wall, without compiling
    predicted_seconds: float | None
    rows: tuple[Row, ...]
    notes: tuple[str, ...]
    result: Any = field(default=None, compare=False)  # what the call returned

    def __getitem__(self, name: str) -> Row:
        """The first row of that name."""
        for row in self.rows:
            if row.name == name:
                return row
        raise KeyError(f"{name!r}: the rows are {', '.join(row.name for row in self.rows)}")

    def __repr__(self) -> str:
        heading = f"{self.name}: {duration(self.seconds)} in {plural(self.calls, 'call')}"
        if self.predicted_seconds:
            heading += f", predicted {duration(self.predicted_seconds)}"
        header = ["counter", "total", "starts", "average", "share", "predicted"]
        table = Table(header, [_cells(row) for row in self.rows], range(1, len(header)))
        return "\n".join([heading, *aligned(table), *self.notes])


def _cells(row: Row) -> list[str]:
    name = {"phase": f"  {row.name}", "region": f'counter "{row.name}"'}.get(row.kind, row.name)
    predicted = "" if row.predicted_seconds is None else duration(row.predicted_seconds)
    total, average = duration(row.seconds), duration(row.average_seconds)
    return [name, total, f"{row.starts:,}", average, f"{row.share:.1%}", predicted]


def summarise(
    function: FunctionType,
    total: Tally,
    tallies: Mapping[Counter, Tally],
    forecasts: Mapping[Forecast | None, int],
    inseparable: Collection[str],
    result: Any,
) -> Profile:
    """`forecasts` counts the calls that each one is for."""
    ran = {counter: tally for counter, tally in tallies.items() if tally.starts}
    summary = _Summary(function.__code__.co_filename, total, ran, forecasts)
    nests = [counter for counter in ran if counter.kind in ("nest", "declined")]
    rows = [row for nest in sorted(nests, key=summary.order) for row in summary.nest_rows(nest)]
    for loop in sorted((counter for counter in ran if counter.kind == "outer"), key=summary.order):
        rows.append(summary.rest_row(loop))
    named = [name for each in forecasts if each for name in each.regions]
    for name in dict.fromkeys([*named, *(c.name for c in ran if c.kind == "region")]):
        rows.append(summary.row(name, "region", summary.whole(Counter("region", name=name))))
    remainder = total.seconds - summary.tally(COVERED).seconds
    rows.append(summary.row(REMAINDER, "remainder", Tally(remainder, total.starts)))
    notes = tuple(dict.fromkeys(summary.notes(inseparable)))
    predicted = summary.predicted(COVERED)
    return Profile(
        function.__name__, total.starts, total.seconds, predicted, (*rows,), notes, result
    )


@dataclass
class _Summary:
    file: str
    total: Tally
    tallies: Mapping[Counter, Tally]
    forecasts: Mapping[Forecast | None, int]

    def tally(self, counter: Counter) -> Tally:
        return self.tallies.get(counter, Tally())

    def whole(self, counter: Counter) -> Tally:
        seconds, starts = self.tally(counter)
        return Tally(seconds + self.tally(counter._replace(kind="more")).seconds, starts)

    def predicted(self, counter: Counter) -> float | None:
        """None unless every call has a prediction."""
        only, *others = self.forecasts or [None]
        if only and not others and (each := only.seconds_per_start.get(counter)):
            return each * self.tally(Counter("nest", counter.nest)).starts
        parts = []
        for forecast, calls in self.forecasts.items():
            if forecast is None or (seconds := forecast.seconds.get(counter, 0)) is None:
                return None
            parts.append(seconds * calls)
        return sum(parts) or None

    def order(self, counter: Counter) -> tuple[bool, Lines]:
        assert counter.nest is not None
        return counter.nest.file != self.file, counter.nest

    def place(self, lines: Lines) -> str:
        numbers = ", ".join(map(str, lines.numbers))
        elsewhere = "" if lines.file == self.file else f" of {os.path.basename(lines.file)}"
        return f"line{'s' * (len(lines.numbers) > 1)} {numbers}{elsewhere}"

    def row(self, name: str, kind: Any, tally: Tally, predicted: float | None = None) -> Row:
        seconds = max(tally.seconds, 0)
        return Row(name, kind, seconds, tally.starts, self.share(seconds), predicted)

    def share(self, seconds: float) -> float:
        return seconds / max(self.total.seconds, 1e-9)

    def rest_row(self, loop: Counter) -> Row:
        assert loop.nest is not None
        whole, inner = self.tally(loop), self.tally(Counter("inner", loop.nest))
        rest = Tally(whole.seconds - inner.seconds, whole.starts)
        return self.row(f"rest of the loop at {self.place(loop.nest)}", "nest", rest)

    def nest_rows(self, nest: Counter) -> Iterator[Row]:
        lines, whole = nest.nest, self.tally(nest)
        assert lines is not None
        if nest.kind == "declined":
            yield self.row(f"loops at {self.place(lines)}, as written", "nest", whole)
            return
        whole, expected = self.whole(nest), self.predicted(nest)
        yield self.row(f"loops at {self.place(lines)}", "nest", whole, expected)
        packs, others = [], []
        for counter, tally in self.tallies.items():
            if counter.nest == lines and counter.kind == "pack":
                packs.append(self.row(counter.name, "phase", tally, self.predicted(counter)))
        if (merge := self.tally(Counter("merge", lines))).starts:
            others.append(self.row("merge", "phase", merge))
        parallel, tasks = (self.tally(Counter(kind, lines)) for kind in ("parallel", "tasks"))
        if parallel.starts and tasks.starts > parallel.starts:
            idle = Tally(parallel.seconds - tasks.seconds, parallel.starts)
            others.append(
                self.row(
                    "wait for threads", "phase", idle, self.predicted(Counter("parallel", lines))
                )
            )
        if packs or others:
            seconds = whole.seconds - sum(row.seconds for row in (*packs, *others))
            starts = max([tasks.starts, whole.starts, *(row.starts for row in packs)])
            expected = expected and expected - sum(
                row.predicted_seconds or 0 for row in (*packs, *others)
            )
            yield from (
                *packs,
                self.row("compute", "phase", Tally(seconds, starts), expected),
                *others,
            )

    def notes(self, inseparable: Collection[str]) -> Iterator[str]:
        by_line: dict[tuple[str, int], float] = defaultdict(float)
        for counter, tally in self.tallies.items():
            if counter.nest and counter.kind in ("nest", "more", "declined"):
                for number in counter.nest.numbers:
                    by_line[counter.nest.file, number] += tally.seconds
            if counter.kind == "declined" and counter.nest:
                yield (
                    f"The loops at {self.place(counter.nest)} ran as written, with every check: "
                    "their arrays overlap, or a subscript may be out of range."
                )
            if counter.kind == "region" and counter.name in inseparable:
                yield f'Counter "{counter.name}" includes other code that shares its loops.'
        for forecast in filter(None, self.forecasts):
            for redone in forecast.redone:
                seconds = max(by_line[redone.at.file, number] for number in redone.lines)
                if redone.counter:
                    seconds = self.tally(redone.counter).seconds
                if self.share(seconds) >= NOTABLE_SHARE:
                    at, loop = (self.place(Lines.of([at])) for at in (redone.at, redone.loop))
                    yield (
                        f"Redone work: {redone.work or 'the loop'} at {at} gives the same values "
                        f"in every iteration of the loop at {loop}. {redone.advice}"
                    )
        timer_seconds = TIMER_SECONDS * sum(
            t.starts for c, t in self.tallies.items() if c.kind not in ("covered", "inner")
        )
        if self.share(timer_seconds) > 0.1:
            yield f"The timers themselves take about {duration(timer_seconds)} of this."
