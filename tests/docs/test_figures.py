"""Speed figures stand on the benchmarks page. The charts and the README only repeat them."""

import pytest

from benchmarks import charts

PAGE = """\
![Sums](images/sums.svg)

| suite | work | one thread | two |
|---|---|---|---|
| `sums` | long & short | 4.00 (0.50) | |
"""


def test_the_charts_and_the_readme_agree_with_the_page():
    files = charts.derived()
    stale = [p.name for p, text in files.items() if not p.exists() or p.read_text("utf-8") != text]
    assert not stale, "run python -m benchmarks.charts"
    assert set((charts.ROOT / "docs/images").glob("*.svg")) <= files.keys()


def test_a_figure_reaches_the_chart_and_the_readme(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / charts.PAGE).write_text(PAGE)
    (tmp_path / charts.README).write_text("| adding | `sums` | 9 | 9 |\n")
    readme, chart = charts.derived(tmp_path).values()
    assert readme == "| adding | `sums` | 4.0 | |\n"
    assert ">4.0</text>" in chart and "long &amp; short" in chart and "worst one" in chart


def test_a_cell_with_more_than_a_figure_is_refused():
    with pytest.raises(ValueError, match="sums"):
        list(charts.tables(PAGE.replace("4.00 (0.50)", "4.00 or 5.00")))
