import numpy as np
import pytest

import hotloop
from benchmarks.accuracy import kernels
from hotloop import ArraySpec
from hotloop.machine import rates

N = 4000
POINTS = (N - 2) ** 2


def explain(function, shape, count, machine="sandybridge"):
    return hotloop.kernel(function).explain(
        *(ArraySpec(shape) for _ in range(count)), machine=machine
    )


@pytest.fixture(scope="module")
def jacobi():
    return explain(kernels.jacobi5, (N, N), 2)


def twice(u, out):
    lap = np.zeros_like(u)
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            lap[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
    for i in range(2, u.shape[0] - 2):
        for j in range(2, u.shape[1] - 2):
            out[i, j] = lap[i - 1, j] + lap[i + 1, j] + lap[i, j - 1] + lap[i, j + 1]


def test_blocks_restore_a_layer_condition(jacobi):
    assert jacobi.written.traffic["L1"] == pytest.approx(40 * POINTS, rel=0.01)
    blocked = jacobi.what_if(blocks={"j": 500})
    assert blocked.written.traffic["L1"] == pytest.approx(24 * POINTS, rel=0.03)
    assert blocked.written.flops == jacobi.written.flops


def test_streaming_stores_skip_the_write_allocate(jacobi):
    written = jacobi.what_if(streaming_stores=True).written
    assert written.loaded["L3"] == pytest.approx(8 * POINTS, rel=0.01)
    assert written.stored["L3"] == pytest.approx(8 * POINTS, rel=0.01)


def test_nontemporal_loads_leave_room_for_what_is_reused():
    kernel = hotloop.kernel(kernels.matrix_vector)
    shapes = (2500, 2500), 2500, 2500  # a row and the vector overflow L1; the vector alone fits
    report = kernel.explain(*map(ArraySpec, shapes), machine="sandybridge")
    assert report.written.loaded["L1"] == pytest.approx(16 * 2500**2, rel=0.02)
    hinted = report.what_if(nontemporal_loads=True)
    assert hinted.written.loaded["L1"] == pytest.approx(8 * 2500**2, rel=0.02)


def test_threads_help_until_memory_is_saturated(jacobi):
    one, two, six, eight = (jacobi.what_if(threads=n).planned.seconds for n in (1, 2, 6, 8))
    assert one / two == pytest.approx(2, rel=0.05)
    assert six / eight < 1.2


def test_another_machine_gets_its_own_plan(jacobi):
    direct = explain(kernels.jacobi5, (N, N), 2, "neoverse-n1")
    assert str(jacobi.what_if(machine="neoverse-n1")) == str(direct) != str(jacobi)


def test_fused_blocks_overlap_and_drop_the_temporary():
    fused = explain(twice, (1004, 1004), 2).fused(50)
    assert {a.name: (a.role, a.halo[0]) for a in fused.arrays} == {
        "u": ("input", (2, 2)),
        "lap": ("temporary", (1, 1)),
        "out": ("output", (0, 0)),
    }
    assert fused.recomputed_flops == pytest.approx(400 * 3 * (52**2 - 50**2))
    assert fused.working_set_bytes == 8 * (54**2 + 52**2)
    assert fused.traffic == {
        "L1": None,
        **dict.fromkeys(("L2", "L3"), 400 * 8 * (54**2 + 2 * 50**2)),
    }
    assert "does not fit" in str(fused)


def test_an_argument_is_a_temporary_only_if_named():
    report = explain(kernels.two_passes, (500, 500), 3)
    assert report.fused(32, temporaries=["b"]).traffic["L2"] < 0.7 * report.fused(32).traffic["L2"]


def test_an_update_in_place_cannot_be_fused():
    with pytest.raises(hotloop.HotloopError, match="a is updated in place"):
        explain(kernels.seidel, (500, 500), 1).fused()


def test_halo_exchange():
    report = explain(kernels.star7, (130, 130, 130), 2)
    exchange = report.halo_exchange(8, bytes_per_second=1e9, latency_seconds=1e-6)
    assert (exchange.nodes, exchange.messages, exchange.bytes) == ((2, 2, 2), 6, 6 * 8 * 64**2)
    assert exchange.seconds == pytest.approx(6e-6 + exchange.bytes / 1e9)
    assert report.halo_exchange((4, 1, 1)).bytes == 2 * 8 * 128**2
    assert explain(kernels.heat_steps, (102, 102), 2).halo_exchange(4).messages == 4 * 2 * 4


def test_a_sweep_equals_fresh_reports_and_finds_the_cliffs(jacobi):
    (swept,) = jacobi.sweep([700]).planned
    assert swept == explain(kernels.jacobi5, (700, 700), 2).planned
    cliffs = {(cliff.cache, cliff.reuse): cliff.size for cliff in jacobi.sweep().cliffs}
    assert cliffs["L1", "between pencils"] == pytest.approx(32768 / 32, rel=0.02)
    assert cliffs["L3", "between calls"] == pytest.approx((20 * 2**20 / 16) ** 0.5, rel=0.02)


def test_measured_rates_change_the_time_but_not_the_plan(monkeypatch):
    before = explain(kernels.total, 10**8, 2).what_if(threads=1)
    speeds = {"L1": 90e9, "L2": 50e9, "L3": 25e9, "memory": 3e9}
    bandwidths = tuple(rates.Bandwidth(name, s, 2 * s, s / 1.5, s) for name, s in speeds.items())
    monkeypatch.setattr(rates, "for_machine", lambda _: rates.Rates(3.0, 8, 1e10, 8e10, bandwidths))
    after = explain(kernels.total, 10**8, 2).what_if(threads=1)
    assert after.planned.seconds == pytest.approx(8e8 / 3e9, rel=0.05)
    assert after.nests[0].plan == before.nests[0].plan
    assert "measured rates" in str(after)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda r: r.what_if(threads=0), "threads must be a whole number from 1 to 8, not 0"),
        (lambda r: r.what_if(blocks={"k": 4}), "no loop is called 'k'; there are i, j"),
        (lambda r: r.what_if(blocks={"j": 2.5}), "must be a whole number"),
        (lambda r: r.fused((8, 8, 8)), "one for each of the grid's 2 axes"),
        (lambda r: r.fused(temporaries=["c"]), "no array 'c'"),
        (lambda r: r.halo_exchange(4, bytes_per_second=0), "must be above 0"),
        (lambda r: r.sweep(vary=7), "no extent or integer argument is 7"),
        (lambda r: r.save("report.pdf"), ".html, .xlsx or .json"),
    ],
)
def test_bad_questions_say_what_is_allowed(jacobi, ask, message):
    with pytest.raises(hotloop.HotloopError, match=message):
        ask(jacobi)
