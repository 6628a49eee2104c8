"""What a report says was done, and why the rest was not."""

import inspect
import json

import numpy as np
import pytest

import hotloop
from benchmarks.accuracy import kernels
from benchmarks.accuracy.kernels import SUBJECTS
from hotloop import ArraySpec

VECTOR = ArraySpec(10**6)


def explain(function, *args, math="default"):
    return hotloop.kernel(function, math=math).explain(*args, machine="zen3")


def notes(report):
    return {note.topic: note for nest in report.nests for note in nest.notes}


def line_with(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(number for number, line in enumerate(lines) if text in line)


def test_a_large_product():
    report = explain(kernels.product, *(ArraySpec((2000, 2000), "f4") for _ in range(3)))
    assert {"threaded", "blocked", "packed", "tiled", "vectorised"} <= set(notes(report))
    assert notes(report)["packed"].text.startswith("b[k, j]")
    assert {"compute", "pack b"} <= set(report.planned.phases)
    assert sum(report.nests[0].phases.values()) == pytest.approx(report.nests[0].planned.seconds)
    assert 64 << 10 < report.what_if(threads=1).workspace_bytes < 16 << 20
    assert str(report).startswith("product: ")
    assert "limited by multiplies" in str(report).splitlines()[0]


def test_each_nest_of_the_source_is_reported_and_they_add_up():
    report = explain(kernels.heat_steps, ArraySpec((3000, 3000)), ArraySpec((3000, 3000)))
    first = line_with(kernels.heat_steps, "for i")
    assert [nest.line for nest in report.nests] == [first, first + 3]
    assert "time-tiled" in notes(report)
    for view in ("written", "planned"):
        whole, parts = getattr(report, view), [getattr(nest, view) for nest in report.nests]
        assert sum(part.seconds for part in parts) == pytest.approx(whole.seconds, rel=1e-4)
        arrays = [getattr(array, view) for nest in report.nests for array in nest.arrays]
        assert sum(array.total["L2"] for array in arrays) == pytest.approx(whole.traffic["L2"])


def test_a_dependence_is_named_with_its_line():
    note = notes(explain(kernels.running_sum, VECTOR, ArraySpec(10**6)))["not vectorised"]
    assert note.line == line_with(kernels.running_sum, "y[i] =")
    assert "y[i - 1] is the element y[i] of the previous iteration of i" in note.text
    assert note.advice


def test_exact_math_is_named_when_it_is_in_the_way():
    arguments = kernels.total, VECTOR, ArraySpec(1)
    assert 'math="exact"' in notes(explain(*arguments, math="exact"))["not vectorised"].text
    assert "vectorised" in notes(explain(*arguments))


def test_a_scatter_is_named():
    def histogram(h, idx):
        for i in range(len(idx)):
            h[idx[i]] += 1

    report = explain(histogram, ArraySpec(100), ArraySpec(10**6, "i8"))
    assert "h[idx[i]] may be the same element" in notes(report)["not threaded"].text


def test_arguments_that_send_the_call_to_the_checked_loops():
    a = np.zeros(1000)
    report = explain(kernels.smooth, a[1:], a[:-1])
    assert "overlap in memory" in notes(report)["not scheduled"].text
    assert report.planned == report.written
    assert (
        "leaves its array" in notes(explain(kernels.smooth, a, np.zeros(10)))["not scheduled"].text
    )
    assert "not scheduled" not in notes(explain(kernels.smooth, a[:500], a[500:]))


def test_an_error_that_the_shapes_cause_is_foreseen():
    def product(a, b):
        return a @ b

    text = str(explain(product, ArraySpec((3, 4)), ArraySpec((5, 6))))
    with pytest.raises(ValueError) as raised:
        hotloop.kernel(product)(np.ones((3, 4)), np.ones((5, 6)))
    assert f"raise ValueError ({raised.value})" in " ".join(text.split())
    assert "limited by" not in text


def test_a_subscript_is_spelled_as_in_the_source():
    def histogram(h, x):
        for i in range(len(x)):
            h[int(x[i] * 10.0)] += 1

    assert "h[int(x[i] * 10.0)]" in notes(explain(histogram, VECTOR, VECTOR))["not threaded"].text


def test_a_sweep_in_place_is_told_of_its_dependence():
    def relax(a):
        for i in range(1, a.shape[0]):
            for j in range(1, a.shape[1]):
                a[i, j] = a[i - 1, j] + a[i, j - 1]

    found = notes(explain(relax, ArraySpec((3000, 3000))))
    assert "a[i, j - 1] is the element a[i, j]" in found["not vectorised"].text
    assert found["skewed"].text == "j, by i" and "fused" not in found


def test_only_the_loop_that_ends_early_is_blamed():
    def first_negative(a, out):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                total = 0.0
                for k in range(a.shape[2]):
                    total += a[i, j, k]
                if total < 0:
                    out[i] = j
                    break

    report = explain(first_negative, ArraySpec((1000, 1000, 8)), VECTOR)
    blamed = [note for nest in report.nests for note in nest.notes if not note.is_done]
    assert {note.line for note in blamed} == {line_with(first_negative, "for j")}
    assert all("break" in note.advice for note in blamed)


def test_a_fused_nest_keeps_its_own_names_and_lines():
    def doubled(a, b, c):
        for first in range(len(a)):
            b[first] = 2 * a[first]
        for second in range(len(a)):
            c[second] = 2 * b[second]

    *_, nest = explain(doubled, *(ArraySpec(10**8) for _ in range(3))).nests
    said = {note.topic: note.text for note in nest.notes}
    assert said["threaded"].startswith("over second")
    assert said["fused"].endswith(f"lines {nest.line - 2} and {nest.line}")


def test_a_narrow_gather_is_named_and_a_plain_sum_is_not_blamed():
    def scores(weights, letters, out):
        for i in range(len(out)):
            for k in range(len(weights)):
                out[i] += weights[letters[i + k]]

    report = explain(scores, ArraySpec(20, "i1"), ArraySpec(10**6, "i8"), ArraySpec(10**5))
    assert "cannot gather weights[letters[" in notes(report)["not vectorised"].text


def test_a_scratch_array_is_named():
    def pairs(x, d, out):
        for i in range(len(x)):
            for k in range(len(d)):
                d[k] = x[i, k]
            for k in range(len(d)):
                out[i] += d[k] * d[len(d) - 1 - k]

    report = explain(pairs, ArraySpec((10**5, 100)), ArraySpec(100), ArraySpec(10**5))
    assert "uses the same elements of d" in notes(report)["not threaded"].text

    def as_advised(x, out):
        for i in range(len(x)):
            d = np.empty(x.shape[1])
            for k in range(len(d)):
                d[k] = x[i, k]
            for k in range(len(d)):
                out[i] += d[k] * d[len(d) - 1 - k]

    assert "threaded" in notes(explain(as_advised, ArraySpec((10**5, 100)), ArraySpec(10**5)))


def test_a_size_that_depends_on_data_is_not_taken_to_fail_the_guard():
    def counted(values):
        counts = np.zeros(values[-1] + 1)
        for i in range(len(values)):
            counts[values[i]] += 1
        return counts

    assert "not scheduled" not in notes(explain(counted, ArraySpec(10**6, "i8")))


def test_a_loop_of_unknown_length_is_reported_once():
    def halving(x):
        n = len(x)
        while n > 1:
            n //= 2
            for i in range(n):
                x[i] *= 0.5

    lines = [nest.line for nest in explain(halving, VECTOR).nests]
    assert lines.count(line_with(halving, "for i")) == 1


def test_a_loop_that_sorts_is_said_to_be_threaded():
    def spreads(a, out):
        for row in range(len(a)):
            out[row] = np.sort(a[row])[10:].sum()

    report = explain(spreads, ArraySpec((5000, 300)), ArraySpec(5000))
    assert notes(report)["threaded"].text.endswith(f"line {line_with(spreads, 'for row')}")
    assert "not threaded" not in notes(report)
    four, one = (report.what_if(threads=n).nests[-1].planned for n in (4, 1))
    assert four.seconds == pytest.approx(one.seconds / 4) and four.flops == one.flops


def test_vectors_that_help_a_serial_loop_are_told_of():
    def compound(x, y):
        for i in range(1, len(x)):
            y[i] = y[i - 1] * 0.5 + np.exp(x[i])

    assert "looked ahead" in notes(explain(compound, VECTOR, ArraySpec(10**6)))
    assert "looked ahead" not in notes(explain(kernels.running_sum, VECTOR, ArraySpec(10**6)))


def test_no_advice_is_given_on_a_library_functions_loops():
    def middle(a):
        return np.median(a)

    report = explain(middle, VECTOR)
    assert not any(note.advice for nest in report.nests for note in nest.notes)
    paragraphs = str(report).split("\n\n")
    assert len(set(paragraphs)) == len(paragraphs)


def eliminate(a):
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])


@pytest.mark.parametrize("n", [9, 300, 301])
def test_flops_of_a_factorisation_with_slices_are_exact(n):
    flops = explain(eliminate, ArraySpec((n, n))).planned.flops
    squares = sum(k * k for k in range(n))
    expected = squares, squares, n * (n - 1) / 2
    assert (flops.adds, flops.multiplies, flops.divides) == pytest.approx(expected, rel=1e-9)


def test_sizes_are_followed_through_rebinding():
    def shrink(u, steps):
        for _ in range(steps):
            u = u[1:] + u[:-1]
        return u * 2

    def halve(u):
        for _ in range(8):
            u = u[::2] + u[1::2]
        return u

    for steps in (5, 500):
        flops = explain(shrink, ArraySpec(1000), steps).planned.flops
        assert flops.adds == pytest.approx(sum(range(1000 - steps, 1000)))
        assert flops.multiplies == 1000 - steps
    assert explain(halve, ArraySpec(1024)).planned.flops.adds == 1020


@pytest.mark.parametrize("steps", [20, 100, 110, 10**6])
def test_loops_behind_a_test_of_the_counter_are_counted_as_often_as_they_run(steps):
    def decay(u, steps):
        for t in range(steps):
            u = u * 0.5
            if t % 10 == 0:
                print((u / 3).sum())

    flops = explain(decay, ArraySpec(1000), steps).planned.flops
    assert flops.multiplies == pytest.approx(1000 * steps)
    assert flops.divides == pytest.approx(100 * steps)


def test_a_size_is_unknown_after_a_loop_that_may_end_early():
    def shrink(u):
        for _ in range(10):
            u = u[1:] + u[:-1]
            if u[0] > 1:
                break
        return u * 2

    assert explain(shrink, ArraySpec(1000)).nests[-1].planned.flops.multiplies is None


def test_vectors_that_hold_several_short_rows():
    def push(v, f, m):
        for i in range(v.shape[0]):
            for d in range(v.shape[1]):
                v[i, d] += f[i, d] / m[i]

    points = ArraySpec((20000, 3), "f4")
    arguments = points, ArraySpec((20000, 3), "f4"), ArraySpec(20000, "f4")
    found = notes(hotloop.kernel(push).explain(*arguments, machine="skylake-avx512"))
    assert "d, 16 lanes, through several rows of i" in found["vectorised"].text
    assert "tiled" not in found


def test_making_small_arrays_takes_time():
    def decay(u):
        for _ in range(1000):
            u = u * 0.5
        return u

    assert explain(decay, ArraySpec(16)).planned.bottleneck == "allocation"


def test_sizes_that_change_between_runs_are_marked():
    def shrinking(a):
        for k in range(len(a)):
            print(a[k:].sum())

    report = explain(shrinking, ArraySpec(10**4))
    assert "5000 midway, run 10000 times" in str(report)
    assert not explain(kernels.smooth, VECTOR, ArraySpec(10**6)).nests[0].varies


def until_small(x):
    while x[0] > 1e-3:
        for i in range(len(x)):
            x[i] *= 0.5


def search(x):
    for i in range(len(x)):
        if x[i] == 0:
            return i
    return -1


def ragged(x):
    for i in range(len(x)):
        for _ in range(int(x[i])):
            x[i] *= 0.5


def sometimes(x):
    if x[0] > 0:
        for i in range(len(x)):
            x[i] *= 0.5


@pytest.mark.parametrize("function", [until_small, search, ragged, sometimes])
def test_trip_counts_that_depend_on_data_are_unknown(function, tmp_path):
    report = explain(function, VECTOR)
    for estimate in (report.written, report.planned):
        assert estimate.seconds is estimate.flops.total is estimate.traffic["L1"] is None
    assert "unknown time" in str(report).splitlines()[0]
    for suffix in ("json", "html", "xlsx"):
        report.save(tmp_path / f"report.{suffix}")
    assert json.loads((tmp_path / "report.json").read_text())["planned"]["seconds"] is None


def test_one_run_is_known_even_where_the_number_of_runs_is_not():
    nest = explain(until_small, VECTOR).nests[-1]
    assert nest.calls is None
    assert nest.once().flops.multiplies == 10**6


def test_names_are_the_authors():
    def numbered(u, u_2):
        for _ in range(3):
            for i in range(1, len(u)):
                u_2[i] = u[i - 1]

    (nest,) = explain(numbered, VECTOR, ArraySpec(10**6)).nests
    assert {array.name for array in nest.arrays} == {"u", "u_2"}


@pytest.mark.parametrize("name", SUBJECTS)
def test_every_output_at_empty_and_enormous_sizes(name):
    kernel, subject = hotloop.kernel(SUBJECTS[name].function), SUBJECTS[name]
    for n in (0, subject.size_for(2**44)):
        report = kernel.explain(*map(ArraySpec, subject.shapes(n)), machine="skylake-avx512")
        lines = str(report).splitlines()
        assert len(lines) <= 40 and max(map(len, lines)) <= 100
        assert report.details().startswith(lines[0])
        assert report._repr_html_().startswith('<div class="hotloop">')
        saved = json.loads(json.dumps(report.to_dict(), allow_nan=False))
        assert saved["written"]["traffic"] == report.written.traffic
        assert saved["planned"]["seconds"] == report.planned.seconds > 0


def test_a_loop_too_large_to_analyse_says_so(monkeypatch):
    def relax(steps, a, b):
        for _ in range(steps):
            b[1:-1] = a[2:] + a[:-2]
            a[1:-1] = b[2:] + b[:-2]

    assert "too many statements" not in str(hotloop.kernel(relax).explain(10, VECTOR, VECTOR))
    monkeypatch.setattr("hotloop.regions.choosing.MAX_LOOPS", 2)
    report = hotloop.kernel(relax).explain(10, VECTOR, VECTOR)
    assert any("too many statements" in note.text for note in report.nests[0].notes)
