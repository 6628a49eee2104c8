import json

import numpy as np
import pytest

import hotloop
from hotloop import machine
from hotloop.cli import main
from hotloop.machine import files, rates
from hotloop.measure import probes, speeds


def made_up(host):
    levels = [*(cache.name for cache in host.caches), rates.MEMORY]
    bandwidths = tuple(rates.Bandwidth(level, 1e9, 2e9, 1e9, 2e9) for level in levels)
    return rates.Rates(0.5, host.cores, 1e9, 2e9, bandwidths)


def test_the_command_measures_remembers_and_describes(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(speeds, "ROUNDS", 2)
    monkeypatch.setattr(speeds, "MEMORY_BYTES", (1 << 20, 1 << 24))
    assert rates.for_machine(machine.detected()) is None
    assert main(["machine", "-o", str(tmp_path / "host.toml")]) == 0
    assert "GFLOP/s" in capsys.readouterr().out
    saved = files.load(tmp_path / "host.toml")
    assert saved == machine.detected()
    assert rates.for_machine(saved).bandwidths[-1].level == rates.MEMORY
    assert rates.for_machine(saved._replace(frequency_ghz=9.0)) is None
    assert rates.for_machine(machine.resolve("sandybridge")) is None


def test_rates_change_predictions_and_no_plan():
    def describe():
        kernel, a = hotloop.kernel(lambda a: a @ a), hotloop.ArraySpec((700, 700))
        return kernel.source("loops", a), kernel.explain(a).planned.seconds

    before = describe()
    rates.remember(machine.detected(), made_up(machine.detected()))
    after = describe()
    assert after[0] == before[0] and after[1] > 2 * before[1]


def test_a_file_of_format_1_is_read_and_a_damaged_one_is_not():
    preset = machine.resolve("sandybridge")
    path = rates.path_for(preset)
    assert path.name == "x86_64-6a3a83774fc4.json"
    speed = {
        "read_one_core": 1e9,
        "read_all_cores": 2e9,
        "copy_one_core": 1e9,
        "copy_all_cores": 2e9,
    }
    record = {"format": 1, "frequency_ghz": 0.5, "threads": preset.cores, "added_later": 1}
    record |= {"flops_one_core": 1e9, "flops_all_cores": 2e9}
    record["bandwidths"] = [{"level": name, **speed} for name in ("L1", "L2", "L3", "memory")]
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(record))
    assert rates.for_machine(preset) == made_up(preset)
    for damage in ({"frequency_ghz": 0}, {"threads": "2"}, {"bandwidths": [1]}, {"bandwidths": []}):
        path.write_text(json.dumps(record | damage))
        assert rates.for_machine(preset) is None
    path.write_text("[]")
    with pytest.warns(UserWarning, match="ignoring"):
        assert rates.for_machine(preset) is None


def test_the_copying_probe_moves_what_it_is_credited_with():
    host, source, target = machine.detected(), np.arange(1024.0), np.zeros(1100)
    probe = probes.Probe(probes.copying(host), host)
    probe.bound(2, 1024, source.ctypes.data, target.ctypes.data)()
    assert np.array_equal(target, np.concatenate([source, np.zeros(76)]))
