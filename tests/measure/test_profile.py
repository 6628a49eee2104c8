"""Counts and the sums that must add up. No test depends on how long anything takes."""

import os
import subprocess
import sys

import numpy as np
import pytest

import hotloop
from hotloop.measure.timers import Timers

rng = np.random.default_rng(0)


def product(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def marked(a, b):
    with hotloop.counter("double"):
        for i in range(a.shape[0]):
            b[i] = 2 * a[i]
    with hotloop.counter("add"):
        for i in range(a.shape[0]):
            b[i] += 1


def unmarked(a, b):
    for i in range(a.shape[0]):
        b[i] = 2 * a[i]
    for i in range(a.shape[0]):
        b[i] += 1


def assert_adds_up(profile):
    nests = [row for row in profile.rows if row.kind == "nest"]
    phases = [row for row in profile.rows if row.kind == "phase"]
    assert sum(row.share for row in nests) + profile.rows[-1].share == pytest.approx(1, abs=0.02)
    assert sum(row.seconds for row in phases) == pytest.approx(nests[0].seconds)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_product_is_one_call_in_phases(threads, count):
    threads(count)
    a, b, c = (rng.random((600, 600), np.float32) for _ in range(3))
    expected, kernel = c.copy(), hotloop.kernel(product)
    kernel(a, b, expected)
    profile = kernel.profile(a, b, c)
    assert np.array_equal(c, expected)  # the same bits, so the same plan
    nest = profile[f"loops at line {product.__code__.co_firstlineno + 1}"]
    assert nest.starts == profile.calls == 1
    assert all(row.predicted_seconds > 0 for row in (nest, profile["pack b"], profile["compute"]))
    assert_adds_up(profile)
    assert all(word in str(profile) for word in ("counter", "total", "starts", "average", "share"))
    assert kernel.profile(a, b, c).rows[0].starts == 1


def test_a_prepared_layer_is_profiled_like_any_kernel():
    layer, x = hotloop.Conv2d(rng.random((8, 3, 3, 4), np.float32)), np.ones((1, 9, 9, 4), "f4")
    assert np.array_equal(layer.profile(x).result, layer(x))


def test_a_threaded_sum_has_a_merge(threads):
    threads(2)
    profile = hotloop.kernel(lambda a: a.sum()).profile(np.ones(1 << 21))
    assert profile.result == 1 << 21 and profile["merge"].starts == 1
    assert_adds_up(profile)


def test_counters_change_no_code_and_the_plain_function_runs():
    a, b = np.ones(1000), np.ones(1000)
    texts = [hotloop.kernel(f).source("asm", a, b) for f in (marked, unmarked)]
    assert texts[0] == texts[1].replace("unmarked", "marked")
    assert "hotloop_clock" not in texts[0]
    assert hotloop.kernel(marked).check(a, b).ok


def test_fused_regions_say_so():
    profile = hotloop.kernel(marked).profile(np.ones(1000), np.ones(1000))
    assert profile["double"].starts == profile["add"].starts == 1
    assert sum("includes other code" in note for note in profile.notes) == 2


def test_regions_count_their_starts_through_calls_and_exits():
    def halve(a):
        for i in range(a.shape[0]):
            a[i] /= 2

    def settle(a):
        with hotloop.counter("all"):
            while True:
                with hotloop.counter("step"):
                    halve(a)
                    if a[0] < 1:
                        break
        if a[0] > 1:
            with hotloop.counter("never"):
                a[0] = 0

    profile = hotloop.kernel(settle).profile(np.full(500, 100.0))
    assert [profile[name].starts for name in ("all", "step", "never")] == [1, 7, 0]
    assert profile.rows[0].starts == 7 and profile.predicted_seconds is None
    assert profile.rows[0].seconds <= profile["step"].seconds <= profile["all"].seconds
    assert profile["all"].share + profile.rows[-1].share == pytest.approx(1, abs=0.02)


def test_a_region_in_a_time_loop_starts_once_a_step():
    def relax(a, b, steps):
        for _ in range(steps):
            with hotloop.counter("there"):
                b[1:-1] = a[:-2] + a[2:]
            with hotloop.counter("back"):
                a[1:-1] = b[:-2] - b[2:]

    profile = hotloop.kernel(relax).profile(np.ones(1000), np.ones(1000), 10)
    assert profile["there"].starts == profile["back"].starts == 10


def test_a_short_inner_loop_runs_the_code_of_a_plain_call(monkeypatch):
    def decay(y, steps):
        for _ in range(steps):
            for i in range(len(y)):
                with hotloop.counter("inner"):
                    y[i] *= 0.5
            if y[0] < 0:
                break

    def refuse(*_):
        raise AssertionError("a plain call of this size loads no variant")

    monkeypatch.setattr("hotloop.measure.profiler._Instrumented._variant_code", refuse)
    y = np.ones(40)
    profile = hotloop.kernel(decay).profile(y, 7)
    assert profile.rows[0].starts == profile["inner"].starts == 7
    assert (y == 0.5**7).all()


def test_a_nest_in_a_while_loop_is_predicted_from_its_starts():
    def halve(x):
        while x[0] > 1:
            x *= 0.5

    kernel, x = hotloop.kernel(halve), np.full(5000, 32.0)
    once = kernel.explain(x).nests[-1].once().seconds
    profile = kernel.profile(x)
    assert profile.predicted_seconds is None
    assert profile.rows[0].predicted_seconds == pytest.approx(5 * once)


def row_spreads(a, out):
    for row in range(len(a)):
        ordered = np.sort(a[row])
        with hotloop.counter("tail"):
            out[row] = ordered[100:].sum()


def test_a_loop_that_threads_share_keeps_them_and_adds_up(threads, monkeypatch):
    threads(2)
    kernel, seen = hotloop.kernel(row_spreads), {}
    a, out = np.random.default_rng(0).random((400, 3000)), np.zeros(400)
    take = Timers.take
    monkeypatch.setattr(Timers, "take", lambda self: seen.update(take(self)) or seen.items())
    profile = kernel.profile(a, out)
    assert max(tally.starts for counter, tally in seen.items() if counter.kind == "busy") > 1
    np.testing.assert_allclose(out, np.sort(a)[:, 100:].sum(axis=1))
    assert profile["tail"].starts == 400
    assert any(row.name.startswith("rest of the loop at line") for row in profile.rows)
    shares = (row.share for row in profile.rows if row.kind in ("nest", "remainder"))
    assert sum(shares) == pytest.approx(1, abs=0.02)


def test_a_recursive_function_counts_its_time_once():
    def fill(a, depth):
        with hotloop.counter("fill"):
            for i in range(a.shape[0]):
                a[i] += 1
            if depth:
                fill(a, depth - 1)

    a = np.zeros(100_000)
    profile = hotloop.kernel(lambda a: fill(a, 30)).profile(a)
    assert a[0] == profile.rows[0].starts == 31 and profile["fill"].share <= 1


def test_loops_that_run_as_written_are_listed():
    def search(a):
        for i in range(a.shape[0]):
            if a[i] > 0:
                return i
        return -1

    profile = hotloop.kernel(search).profile(np.arange(-50, 50))
    assert profile.result == 51 and profile.rows[0][1:4:2] == ("nest", 1)


def test_an_exception_passes_through_and_leaves_no_trace():
    kernel = hotloop.kernel(unmarked)
    with pytest.raises(IndexError):
        kernel.profile(np.ones(100), np.ones(50))
    assert kernel.profile(np.ones(100), np.ones(100)).calls == 1


def steady(a, w, steps):
    for _ in range(steps):
        e = np.exp(w)
        a[0] += e[int(a[0]) % 5]


def steady_term(a, w, steps):
    for _ in range(steps):
        for i in range(1, a.shape[0]):
            a[i] = a[i - 1] * np.sin(w[i])


def steady_operand(a, w, steps):
    h, m = a.reshape(1000, 250), w.reshape(500, 500)[::2, ::2]
    for _ in range(steps):
        h = np.tanh(h @ m)
    return h


def drifting(a, w, steps):
    for _ in range(steps):
        e = np.exp(w)
        w[0] = e[1] / 9


def accumulating(a, w, steps):
    for _ in range(steps):
        for i in range(a.shape[0]):
            a[i] += w[i]


@pytest.mark.parametrize(
    ("function", "work"),
    [
        (steady, "the loop"),
        (steady_term, "sin"),
        (steady_operand, '"pack'),
        (drifting, None),
        (accumulating, None),
    ],
)
def test_redone_work(function, work, monkeypatch):
    monkeypatch.setattr("hotloop.measure.profile.NOTABLE_SHARE", 0)
    profile = hotloop.kernel(function).profile(rng.random(250_000), rng.random(250_000), 3)
    notes = [note for note in profile.notes if note.startswith("Redone")]
    assert [note.startswith(f"Redone work: {work}") for note in notes] == [True] * bool(work)


def test_a_counter_needs_a_constant_name():
    def numbered(a):
        with hotloop.counter(a[0]):
            a[0] = 1

    with pytest.raises(hotloop.CompileError, match="one name"):
        hotloop.kernel(numbered)(np.ones(1))


@pytest.mark.skipif(sys.platform != "linux", reason="perf is Linux's")
def test_perf_map_names_code_that_is_mapped(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, hotloop, numpy as np\n"
        "@hotloop.kernel\n"
        "def double(a):\n"
        "    a *= 2\n"
        "double(np.ones(1 << 20))\n"
        "path = f'/tmp/perf-{os.getpid()}.map'\n"
        "print(open(path).read(), open('/proc/self/maps').read(), sep='---')\n"
        "os.unlink(path)\n"
    )
    environment = dict(os.environ, HOTLOOP_PERF_MAP="1")
    output = subprocess.check_output([sys.executable, script], env=environment, text=True)
    names, maps = (part.strip().splitlines() for part in output.split("---", 1))
    spans = [line.split()[0].split("-") for line in maps if line.split()[1][2] == "x"]
    assert {line.split()[2] for line in names} == {"hotloop::double", "hotloop::double:4"}
    for start, size, _ in map(str.split, names):
        end = int(start, 16) + int(size, 16)
        assert any(int(low, 16) <= int(start, 16) < end <= int(high, 16) for low, high in spans)
