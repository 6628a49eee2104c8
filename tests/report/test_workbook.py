"""The spreadsheet, recalculated by LibreOffice, against the figures from Python."""

import subprocess
import sys
from dataclasses import replace

import openpyxl
import pytest

import hotloop
from benchmarks.accuracy import kernels
from hotloop import ArraySpec

MACHINE = hotloop.machine.resolve("sandybridge")
SMALL_L2 = MACHINE._replace(
    caches=(MACHINE.caches[0], MACHINE.caches[1]._replace(size_bytes=65536), MACHINE.caches[2])
)
LARGE_L3 = MACHINE._replace(
    caches=(*MACHINE.caches[:2], MACHINE.caches[2]._replace(size_bytes=2**30))
)


def explain(function, shape, count, machine=MACHINE):
    return hotloop.kernel(function).explain(
        *(ArraySpec(shape) for _ in range(count)), machine=machine
    )


def cases():
    """A report, changes to its parameters, and the report that they should turn it into."""
    star = explain(kernels.star7, (100, 300, 200), 2)
    passes = explain(kernels.two_passes, (3000, 3000), 3)
    product = explain(kernels.product, (1500, 1500), 3)
    steps = explain(kernels.heat_steps, (3000, 3000), 2)

    return {
        "unchanged": (passes, {}, passes),
        "small cache": (passes, {"L2 size": 65536}, replace(passes, machine=SMALL_L2)),
        "large cache": (steps, {"L3 size": 2**30}, replace(steps, machine=LARGE_L3)),
        "blocks": (star, {"block j": 20}, star.what_if(blocks={"j": 20})),
        "planned block": (
            product,
            {"block k": 48},
            product.what_if(blocks={"k": 48}),
        ),
        "run": (
            star,
            {"threads": 2, "streaming stores": 1},
            star.what_if(threads=2, streaming_stores=True),
        ),
        "size": (passes, {"a.shape[0]": 2100}, explain(kernels.two_passes, (2100, 2100), 3)),
    }


@pytest.fixture(scope="module")
def recalculated(tmp_path_factory, find_program):
    office, folder = find_program("soffice", "libreoffice"), tmp_path_factory.mktemp("workbooks")
    every = cases()
    for name, (report, changes, _) in every.items():
        report.save(folder / f"{name}.xlsx")
        book = openpyxl.load_workbook(folder / f"{name}.xlsx")  # which drops the saved values
        for label, cell, *_ in book["Parameters"].iter_rows():
            cell.value = changes.get(str(label.value).split(",")[0], cell.value)
        book.save(folder / f"{name}.xlsx")
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    command = [office, profile, "--headless", "--convert-to", "xlsx", "--outdir", "out"]
    subprocess.run(
        [*command, *(f"{name}.xlsx" for name in every)], cwd=folder, check=True, timeout=200
    )
    return {
        name: (openpyxl.load_workbook(folder / "out" / f"{name}.xlsx", data_only=True), *case[::2])
        for name, case in every.items()
    }


def records(sheet):
    """Each row as a dictionary, by the header above it."""
    header = None
    for row in sheet.iter_rows(min_row=3, values_only=True):
        if row[0] is None or header is None:
            header = row if row[0] else None
        else:
            yield dict(zip(header, row, strict=True))


@pytest.mark.parametrize(
    "name", ["unchanged", "small cache", "large cache", "blocks", "planned block", "run", "size"]
)
def test_recalculating_gives_pythons_figures(recalculated, name):
    book, before, after = recalculated[name]
    assert (name == "unchanged") == (
        before.planned == after.planned and before.written == after.written
    )
    rows = list(records(book["Loops"]))
    expected = [getattr(x, view) for view in ("written", "planned") for x in (*after.nests, after)]
    for row, estimate in zip(rows, expected, strict=True):
        assert row["seconds"] == pytest.approx(estimate.seconds, rel=1e-6)
        assert row["flops"] == pytest.approx(estimate.flops.total)
        for level, size in estimate.traffic.items():
            assert row[f"{level} traffic"] == pytest.approx(size, rel=1e-6, abs=1e-3)
    totals = [
        row["L2 traffic"]
        for sheet in book
        if sheet.title.startswith("Array")
        for row in records(sheet)
        if row["nest"] == "total" and row["view"] == "planned"
    ]
    assert sum(totals) == pytest.approx(after.planned.traffic["L2"])
    values = (value for sheet in book for row in sheet.values for value in row)
    assert not any(isinstance(value, str) and value.startswith("#") for value in values)


def test_a_fused_block_stops_fitting_a_smaller_cache(recalculated):
    for name in ("unchanged", "small cache"):
        book, before, after = recalculated[name]
        fused = after.fused([int(side) for side in before.fused().block])
        shown = {r["cache"]: r["traffic"] for r in records(book["Fused block"]) if "cache" in r}
        assert shown["L3"] == pytest.approx(fused.traffic["L3"])
        assert (shown["L2"] == "does not fit") == (name == "small cache") != fused.fits["L2"]


def test_names_stay_text(tmp_path):
    def kernel(TRUE, true, a_name_that_is_longer_than_a_sheet_may_have):
        for i in range(len(true)):
            TRUE[i] = true[i] + a_name_that_is_longer_than_a_sheet_may_have[i]

    kernel.__name__ = "=1+1"
    first, *others = MACHINE.caches
    machine = MACHINE._replace(name="=2+2", caches=(first._replace(name='=A1&"'), *others))
    explain(kernel, 1000, 3, machine).save(tmp_path / "report.xlsx")
    book = openpyxl.load_workbook(tmp_path / "report.xlsx")
    assert len([name for name in book.sheetnames if name.startswith("Array")]) == 3
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    named = [cell for cell in cells if str(cell.value).startswith(("=1+1", "=A1&", "TRUE"))]
    assert named and all(cell.data_type == "s" for cell in named)


def test_a_missing_library_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    with pytest.raises(hotloop.HotloopError, match=r'pip install "hotloop\[xlsx\]"'):
        explain(kernels.copy, 100, 2).save(tmp_path / "report.xlsx")
    assert not (tmp_path / "report.xlsx").exists()
