"""Worker processes on the loopback interface."""

import os
import signal
import time

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

import hotloop


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # Dask's health routes would otherwise listen on every interface.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def heat():
    """A local function travels by value, as one from a script or a notebook does."""

    @hotloop.kernel
    def heat(a, steps):
        b = a.copy()
        for _ in range(steps):
            b[1:-1, 1:-1] = 0.25 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])
            a, b = b, a
        return a

    return heat


GRID = np.random.default_rng(0).random((600, 450))


def test_workers_compile_once_and_keep_to_one_thread(client, heat):
    def watch():
        from hotloop.runtime import compiled

        hotloop.set_num_threads(4)
        build, compiled.builds = compiled.Compiled.__init__, []

        def counted(self, *args):
            compiled.builds.append(hotloop.get_num_threads())
            build(self, *args)

        compiled.Compiled.__init__ = counted

    client.run(watch)
    for steps in (4, 6):
        result = hotloop.dask.apply(heat, da.from_array(GRID, 150), steps)
        expected = heat.py_func(GRID.copy(), steps)
        np.testing.assert_array_equal(client.compute(result).result(), expected)
    seen = client.run(lambda: (hotloop.runtime.compiled.builds, hotloop.get_num_threads()))
    assert all(builds in ([], [1]) and threads == 4 for builds, threads in seen.values())
    assert any(builds for builds, _ in seen.values())


def test_a_worker_killed_mid_run(client, heat, tmp_path):
    victim = tmp_path / "victim"

    def stall_once(block, block_id=None):
        if block_id == (2, 1) and not victim.exists():
            victim.with_suffix(".new").write_text(str(os.getpid()))
            victim.with_suffix(".new").rename(victim)
            time.sleep(60)
        return block

    first = hotloop.dask.apply(heat, da.from_array(GRID, 150), 4)
    future = client.compute(hotloop.dask.apply(heat, first.map_blocks(stall_once, meta=GRID), 4))
    deadline = time.monotonic() + 60
    while not victim.exists():
        assert time.monotonic() < deadline and not future.done()
        time.sleep(0.02)
    os.kill(int(victim.read_text()), signal.SIGKILL)
    np.testing.assert_array_equal(future.result(timeout=60), heat.py_func(GRID.copy(), 8))


def test_sums_and_several_results(client):
    def summary(a):
        return a[1:] - a[:-1], a.sum(axis=0), a.max()

    results = hotloop.dask.apply(summary, da.from_array(GRID, 225))
    for found, expected in zip(client.compute(results, sync=True), summary(GRID), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-13, strict=True)
