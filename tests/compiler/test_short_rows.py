"""Short rows: walked as one where they lie end to end, or as fields of interleaved records."""

import random

import numpy as np
import pytest
import random_records
from harness import compiling, defined, threads
from test_random_nests import EXAMPLES, printing, seeded

import hotloop
from hotloop.schedule.search import schedule
from shrinking import drawn


def brighten(image, out):
    out[:] = image * 3 + 1


def total(image, out):
    return np.sum(image * out)


def with_bias(image, out):
    out[:] = image + image[0, 0]


@pytest.mark.parametrize("function", [brighten, total, with_bias])
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_any_layout_gives_numpys_result(machine_shape, guarded, function, dtype):
    kernel = hotloop.kernel(function)
    values = np.random.default_rng(0).integers(0, 4, (3, 301, 5)).astype(dtype)
    for view in (np.s_[:], np.s_[:, :, :3], np.s_[:, 1:], np.s_[:, ::-1], np.s_[:, :0]):
        if function is with_bias and not values[view].size:
            continue
        ours, theirs = guarded(np.ones_like(values)), np.ones_like(values)
        image = guarded(values)
        assert kernel(image[view], ours[view]) == function(values[view], theirs[view])
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("function", [brighten, total])
def test_rows_are_joined(function):
    image = hotloop.ArraySpec((480, 640, 3), "f4")
    assert "_joined" in hotloop.kernel(function).source("loops", image, image)


def swap_fields(points, out):
    for i in range(points.shape[0]):
        out[i, 0] = points[i, 2] - points[i, 1]
        if points[i, 0] > 1:
            out[i, 1] = points[i, 0]


def all_fields(points, out):
    for i in range(points.shape[0]):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        out[i, 0] = y
        out[i, 1] = z
        out[i, 2] = x + out[i, 0]


def as_complex(points, out):
    out.view("c8")[:] += points.view("c8") * 2j


def fields_in_stages(points, out):
    out[:, 0] *= points[:, 1]
    out[:, 1] += out[:, 0]
    out[:, 0] -= out[:, -2]
    out[:, 1] *= out[:, 0]


def rows_by_index(points, out):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = points[int(points[i, 0]) - 1, j] * 2


@pytest.mark.parametrize(
    "function", [swap_fields, all_fields, as_complex, fields_in_stages, rows_by_index]
)
def test_interleaved_fields(machine_shape, guarded, function):
    kernel = hotloop.kernel(function)
    for length in (0, 3, 15, 16, 17, 100, 333):
        for fields in (4, 6) if function is as_complex else (3, 4, 9):
            values = np.random.default_rng(0).integers(0, 4, (length, fields)).astype("f4")
            ours, theirs = guarded(values + 1), values + 1
            kernel(guarded(values), ours)
            function(values, theirs)
            np.testing.assert_array_equal(ours, theirs)


def test_complex_parts_stay_in_registers_between_statements(machine_shape, guarded):
    def iterate(z, c):
        z *= z
        z += c
        return z.real > z.imag

    kernel = hotloop.kernel(iterate)
    for length in (3, 17, 333):
        values = np.random.default_rng(0).integers(-4, 4, (length, 2)) @ [1, 1j]
        ours, theirs = guarded(values), values.copy()
        np.testing.assert_array_equal(
            kernel(ours, guarded(values + 1)), iterate(theirs, values + 1)
        )
        np.testing.assert_array_equal(ours, theirs)
    assert "held z" in kernel.source("loops", ours, values)


def product(a, b, c):
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            c[i, j] = 0
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_a_lone_column_is_told_from_other_layouts(machine_shape, guarded, dtype):
    kernel = hotloop.kernel(product)
    values = guarded(np.random.default_rng(0).integers(0, 4, 903).astype(dtype))
    a, windows = values.reshape(3, 301), np.lib.stride_tricks.sliding_window_view(values[600:], 3)
    for b in (values[602:, None], values[::3, None], values[:301][::-1, None], windows, a.T):
        c = guarded(np.ones((3, b.shape[1]), dtype))
        kernel(a, b, c)
        np.testing.assert_array_equal(c, a @ b)


def test_a_lone_column_is_read_in_whole_vectors():
    specs = (hotloop.ArraySpec(shape, "f4") for shape in ((1, 5000), (5000, 1), (1, 1)))
    code = hotloop.kernel(product).source("llvm", *specs)
    assert "gather" not in code
    assert " x float>" in code


def weighted(points, out):
    for i in range(points.shape[0]):
        for j in range(points.shape[1]):
            out[i, j] = points[i, j] * points[i, 0]


def running_sums(points, out):
    for i in range(points.shape[0]):
        total = points.dtype.type(0)
        for j in range(points.shape[1]):
            total += points[i, j]
            out[i, j] = total


@pytest.mark.parametrize("width", [3, 5])
@pytest.mark.parametrize("function", [weighted, running_sums])
def test_a_hot_shape_reads_and_writes_whole_vectors(monkeypatch, function, width):
    monkeypatch.setenv("HOTLOOP_MACHINE", "skylake-avx512")
    points = np.ones((100_000, width), "f4")
    with compiling(hot_at_once=True) as variants:
        hotloop.kernel(function)(points, points.copy())
    code = variants[-1].llvm()
    assert "gather" not in code
    assert "scatter" not in code
    assert "store <16 x float>" in code


def records(rng):
    writer, dtype = random_records.Writer(rng), rng.choice(random_records.DTYPES)
    function, edge = defined(drawn(writer.source())), rng.choice(("start", "end"))
    with compiling(printing(schedule), hot_at_once=True), np.errstate(all="ignore"):
        kernel = hotloop.kernel(function)
        for n in (rng.randint(2, 40), rng.randint(130, 500)):
            paddings = [rng.choice((0, 0, 0, 0, 0, 1, 2)) for _ in range(3)]
            print(setting := (n, writer.width, dtype, paddings, edge))
            theirs, their_wholes = random_records.arguments(*setting)
            function(*theirs)
            for count in (1, 3):  # the second call gets code for its shape
                ours, our_wholes = random_records.arguments(*setting)
                with threads(count):
                    kernel(*ours)
                for pair in zip(ours + our_wholes, theirs + their_wholes, strict=True):
                    is_exact = np.abs(pair[1]) < 2**20  # a recurrence may outgrow that
                    np.testing.assert_array_equal(*(np.where(is_exact, x, 0) for x in pair))


@pytest.mark.filterwarnings("ignore:this .* has type u?int")
@seeded(EXAMPLES)
def test_random_records(machine_shape, seed):
    records(random.Random(f"{machine_shape.name} {seed}"))
