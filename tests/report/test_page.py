"""The web page, in Chromium with no network."""

import pytest
from playwright.sync_api import sync_playwright

import hotloop
from hotloop import ArraySpec


def smooth(a, b):
    for i in range(1, a.shape[0] - 1):  # <em>not markup</em> & so on
        for j in range(1, a.shape[1] - 1):
            b[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + b[i, j - 1])


smooth.__name__ = "</title><em>smooth</em>"


@pytest.fixture(scope="module")
def opened(tmp_path_factory, find_program):
    """The page, and the address of everything that it asked for."""
    chromium = find_program("chromium", "chromium-browser", "google-chrome")
    machine = hotloop.machine.resolve("sandybridge")._replace(name='"><em>box</em>')
    arrays = ArraySpec((3000, 3000)), ArraySpec((3000, 3000))
    path = tmp_path_factory.mktemp("pages") / "report.html"
    hotloop.kernel(smooth).explain(*arrays, machine=machine).save(path)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page, requests = browser.new_page(offline=True), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        yield page, [url for url in requests if url != path.as_uri()]
        browser.close()


def test_it_needs_nothing_else(opened):
    assert opened[1] == []


@pytest.mark.parametrize("figure", ["roofline", "traffic", "sweep", "graph"])
def test_each_plot_is_drawn_within_its_frame(opened, figure):
    plot = opened[0].locator(f"figure.{figure} svg")
    frame = plot.bounding_box()
    assert frame["width"] > 300 and frame["height"] > 150
    shapes = plot.locator("circle, rect, text").all()
    assert len(shapes) > 8
    for box in filter(None, (shape.bounding_box() for shape in shapes)):
        assert frame["x"] - 2 <= box["x"] <= frame["x"] + frame["width"] - box["width"] + 2
        assert frame["y"] - 2 <= box["y"] <= frame["y"] + frame["height"] - box["height"] + 2


def test_cliffs_are_marked(opened):
    assert {"L1: pencils", "L3: all"} <= set(opened[0].locator(".mark text").all_text_contents())


def test_notes_stand_beside_their_source(opened):
    row = opened[0].locator(".source tr", has_text="for i in range")
    assert "limited by" in row.inner_text()


def test_names_and_source_stay_text(opened):
    page = opened[0]
    assert page.locator("em").count() == 0
    assert page.locator("h1").inner_text() == smooth.__name__
    assert "<em>not markup</em> & so on" in page.locator(".source").inner_text()


@pytest.mark.parametrize("width", [380, 1280])
def test_it_fits_the_window(opened, width):
    page = opened[0]
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
