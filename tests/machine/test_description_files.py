import pytest

from hotloop import machine
from hotloop.codegen.objects import assembly
from hotloop.errors import HotloopError
from hotloop.machine import files


@pytest.mark.parametrize("name", files.presets())
def test_presets_survive_saving_and_compile(tmp_path, name):
    preset = machine.resolve(name)
    files.save(preset, tmp_path / "copy.toml")
    assert machine.resolve(tmp_path / "copy.toml") == preset == machine.resolve(preset)
    assert "ret" in assembly("define void @f() { ret void }", preset.target)


def test_sandybridge_has_the_documented_caches():
    preset = machine.resolve("sandybridge")
    assert [cache.size_bytes for cache in preset.caches] == [32 << 10, 256 << 10, 20 << 20]
    assert {cache.line_bytes for cache in preset.caches} == {64}
    assert preset.write_allocate


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2", "format must be 1, not 2"),
        ("vector_bytes = 32", "vector_bytes = 24", "vector_bytes must be one of 16, 32, 64"),
        ("\ncores = 8", "", "cores is missing: it must be a whole number of at least 1"),
        ("\ncores = 8", "\ncores = true", "cores must be a whole number"),
        ("\ncores = 8", "\ncorse = 8", "corse is unknown: fields are name, target, cores"),
        ("frequency_ghz = 2.7", "frequency_ghz = nan", "frequency_ghz must be a number above 0"),
        ("ways = 20", "ways = 0", "caches[2].ways must be"),
        ("size_bytes = 262144", "size_bytes = 2048", "caches[1].size_bytes must be above 32768"),
        ('cpu = "sandybridge"', "cpu = 3", "target.cpu must be a string"),
        ("[target]", "[target", "not valid TOML"),
    ],
)
def test_a_bad_file_gets_one_line_that_names_the_field(tmp_path, old, new, message):
    path = tmp_path / "bad.toml"
    path.write_text(files.dumps(machine.resolve("sandybridge")).replace(old, new))
    with pytest.raises(HotloopError) as caught:
        machine.resolve(path)
    assert str(caught.value).startswith(f"{path}: {message}")
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("source", ["zen", "", 3])
def test_an_unknown_machine_lists_the_presets(source):
    with pytest.raises(HotloopError, match="one of neoverse-n1, sandybridge"):
        machine.resolve(source)


def test_another_shape_keeps_the_hosts_instructions(monkeypatch, machine_shape):
    shaped_fingerprint = machine.fingerprint()
    monkeypatch.delenv("HOTLOOP_MACHINE")
    host = machine.current()
    preset = machine.resolve(machine_shape.name)
    assert machine_shape == preset._replace(target=host.target, has_fma=host.has_fma)
    assert shaped_fingerprint != machine.fingerprint()


def test_the_fingerprint_ignores_frequency(tmp_path, monkeypatch):
    fingerprints = set()
    for ghz in (2.0, 3.0):
        files.save(machine.resolve("zen3")._replace(frequency_ghz=ghz), tmp_path / f"{ghz}.toml")
        monkeypatch.setenv("HOTLOOP_MACHINE", str(tmp_path / f"{ghz}.toml"))
        assert machine.current().frequency_ghz == ghz
        fingerprints.add(machine.fingerprint())
    assert len(fingerprints) == 1
