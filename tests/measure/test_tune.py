"""The races are rigged, so that no test depends on which plan is really faster."""

import json

import numpy as np
import pytest

import hotloop
from hotloop.cli import main
from hotloop.errors import InternalError
from hotloop.measure import tuning
from hotloop.runtime import cache

rng = np.random.default_rng(0)


def product(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def smooth(a, b, steps):
    for _ in range(steps):
        b[1:-1, 1:-1] = a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]
        a[1:-1, 1:-1] = b[1:-1, 1:-1] / 4


@pytest.fixture
def arrays():
    return [rng.integers(-4, 5, (150, 150)).astype(np.float32) for _ in range(3)]


@pytest.fixture
def rig(monkeypatch):
    def winner(number, plans=3):
        ratios = iter([0.5 if n == number else 0.99 for n in range(99)])
        monkeypatch.setattr(tuning._Race, "ratio", lambda *args: next(ratios))
        monkeypatch.setattr(tuning, "MAX_PLANS", plans)

    return winner


def loops(arrays):
    return hotloop.kernel(product).source("loops", *arrays)


def test_the_winner_is_used_and_remembered(arrays, rig, capsys):
    rig(1)
    before, untuned, kernel = [a.copy() for a in arrays], loops(arrays), hotloop.kernel(product)
    kernel(*before[:2], before[2].copy())
    found = kernel.tune(*arrays, progress=True)
    assert all(map(np.array_equal, arrays, before))
    assert [trial.is_chosen for trial in found.trials] == [False, True]
    assert found.speedup == 2 and str(found.path) in str(found)
    assert kernel.source("loops", *arrays) == loops(arrays) != untuned
    assert not kernel._dispatcher._table.entries
    kernel(*arrays)
    assert np.array_equal(arrays[2], before[2] + before[0] @ before[1])

    assert main(["cache", "--clear"]) == 0
    assert "Tuned plans are kept" in capsys.readouterr().out
    assert not cache.entries() and loops(arrays) != untuned

    rig(None)
    assert kernel.tune(*arrays).path is None and loops(arrays) == untuned


def test_a_plan_that_is_no_longer_proposed_gives_way_to_the_nearest(arrays, rig):
    rig(0)
    path = hotloop.kernel(product).tune(*arrays).path
    tuned, record = loops(arrays), json.loads(path.read_text())
    record["plans"][0]["plan"].append("a step that this release lacks")
    path.write_text(json.dumps(record))
    assert loops(arrays) == tuned


def test_a_file_of_format_1_is_read(arrays, data_dir, monkeypatch):
    monkeypatch.setenv("HOTLOOP_MACHINE", "zen3")
    monkeypatch.setattr("hotloop.machine.saved.hardware_name", lambda machine: "some machine")
    kernel = {
        "source": "996620c5c8c8e12f",
        "types": "float32[:, ::1], float32[:, ::1], float32[:, ::1]",
        "math": "default",
        "machine": "some machine",
    }
    plan = [
        "threads",
        "tile j",
        "6x1",
        "tile i",
        "4x1",
        "hold c[i, j]",
        "tile k",
        "1x8",
        "pack b[k, j]",
    ]
    entry = {"kernel": kernel, "loops": "for i in range(a.shape[0]): #1", "sizes": [[129, 256]] * 3}
    (data_dir / "tuned").mkdir(parents=True)
    record = {"format": 1, "plans": [entry | {"plan": plan}, {"broken": 1}]}
    (data_dir / "tuned" / "product.json").write_text(json.dumps(record))
    with hotloop.kernel(product)._dispatcher.compilation(tuple(arrays), {}) as (compilation, _):
        assert list(compilation.choices.values()) == [tuple(plan)]


@pytest.mark.parametrize("text", ["{", '{"format": 99}'])
def test_an_unreadable_file_is_ignored_with_a_warning(arrays, data_dir, text):
    untuned = loops(arrays)
    (data_dir / "tuned").mkdir(parents=True)
    (data_dir / "tuned" / "product.json").write_text(text)
    with pytest.warns(UserWarning, match="ignoring"):
        assert loops(arrays) == untuned


@pytest.mark.filterwarnings("ignore:hotloop is ignoring")
def test_a_later_releases_file_is_not_overwritten(arrays, data_dir, rig):
    rig(0, plans=2)
    (data_dir / "tuned").mkdir(parents=True)
    (data_dir / "tuned" / "product.json").write_text('{"format": 99}')
    with pytest.raises(hotloop.HotloopError, match="later release"):
        hotloop.kernel(product).tune(*arrays)


def test_plans_for_a_time_loop_agree(rig):
    rig(None, plans=6)
    found = hotloop.kernel(smooth).tune(rng.random((700, 700)), np.zeros((700, 700)), 8)
    assert len(found.trials) >= 2


def test_plans_that_disagree_are_an_error(arrays, monkeypatch, data_dir):
    monkeypatch.setattr(tuning.Checker, "between", lambda *args: hotloop.compare(1, 2))
    with pytest.raises(InternalError, match="disagree"):
        hotloop.kernel(product).tune(*arrays)
    assert not data_dir.exists()


def test_a_spent_budget_tries_nothing(arrays):
    found = hotloop.kernel(product).tune(*arrays, budget_seconds=1e-9)
    assert found.untried and not found.trials and found.speedup == 1
    with pytest.raises(ValueError, match="budget_seconds"):
        hotloop.kernel(product).tune(*arrays, budget_seconds=0)


def test_a_real_race_runs_on_what_the_call_was_given(monkeypatch):
    def drain(tank, out):
        if tank[0] < 1:
            raise ValueError("already drained")
        tank[0] = 0
        out += tank

    monkeypatch.setattr(tuning, "MAX_PLANS", 2)
    tank = np.ones(100_000)
    assert hotloop.kernel(drain).tune(tank, np.ones(100_000)).tuned_seconds > 0
    with pytest.raises(ValueError, match="drained"):
        hotloop.kernel(drain).tune(0 * tank, np.ones(100_000))
