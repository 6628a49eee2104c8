"""Whole models: public ones against the reference, calls and profiles."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sketches import Sketch, assert_same

import hotloop
from benchmarks import litert
from hotloop import cli

PUBLIC = [
    *("ad01_int8", "hps_74ops", "kws_int8", "mnv2_160_035", "resnet8_int8", "vww_96_int8"),
    *("resnet8_float", "vww_96_float"),
]


def public(name):
    if not litert.FOLDER.is_dir() and os.environ.get("CI") != "true":
        pytest.skip(f"the public models are not in {litert.FOLDER}")
    return litert.FOLDER / name


@pytest.mark.parametrize("name", PUBLIC)
def test_public_models(name, four_threads):
    """A last softmax or logistic would hide most errors, so its input is compared too."""
    described = litert.unpacked(public(f"{name}.tflite").read_bytes())
    graph = described.subgraphs[0]
    graph.outputs = [*graph.outputs, graph.operators[-1].inputs[0], graph.operators[-5].outputs[0]]
    described.signatureDefs, rng = None, np.random.default_rng(0)
    model = hotloop.tflite.load(data := litert.packed(described))
    for spread in (128, 20):
        x = rng.integers(-spread, spread, model.inputs[0].shape).astype(model.inputs[0].dtype)
        assert_same(model(x), litert.interpreted(data, x))


def test_a_model_that_litert_refuses():
    model = hotloop.tflite.load(public("person_detect.tflite"))
    assert model(np.zeros((1, 96, 96, 1), np.int8)).tolist() == [[72, -72]]
    for name, expected in [("no_person.bmp", [57, -57]), ("person.bmp", [-113, 113])]:
        pixels = np.frombuffer(public(name).read_bytes()[-96 * 96 :], np.int8)
        assert model(pixels.reshape(1, 96, 96, 1)[:, ::-1]).tolist() == [expected]


def test_calls(small):
    model, (x,) = hotloop.tflite.load(small.data()), small.samples
    expected = litert.interpreted(small.data(), x)
    assert_same(model(np.asfortranarray(x)), expected)
    assert_same(model(np.frombuffer(x.tobytes(), np.int8).reshape(x.shape)), expected)
    assert_same(pickle.loads(pickle.dumps(model))(x), expected)
    images = [small.random(x.shape) for _ in range(200)]
    with ThreadPoolExecutor(4) as pool:
        assert_same(tuple(pool.map(model, images)), tuple(map(model, images)))
    with pytest.raises(ValueError, match=r"shape \(12, 12, 3\); expected \(1, 12, 12, 3\)"):
        model(x[0])
    with pytest.raises(TypeError, match="is float32; expected int8"):
        model(x.astype(np.float32))
    with pytest.raises(TypeError, match="given 2 inputs; expected 1"):
        model(x, x)


def test_the_kernel_is_plain_python_and_checks_its_memory(small):
    network = hotloop.tflite.load(small.data()).network
    arena, constants, x, y = network.blank_arguments()
    x[:] = small.samples[0].ravel()
    network.kernel.py_func(arena, constants, x, y)
    assert_same(y, litert.interpreted(small.data(), *small.samples)[0])
    with pytest.raises(ValueError, match="size of buffer"):
        network.kernel(arena[:100], constants, x, y)


def test_a_bar_shows_only_while_compiling(capsys):
    sketch = Sketch("float32")
    sketch.op("LOGISTIC", [sketch.input(77)], (77,))
    for is_cached in (False, True):
        hotloop.tflite.load(sketch.data(), progress=True)
        assert ("Compiling" in capsys.readouterr().err) != is_cached


def test_profile(small, tmp_path, capsys):
    profile = hotloop.tflite.load(small.data()).profile(*small.samples)
    layers = {layer.name: layer for layer in profile.layers}
    assert layers["2 RESHAPE"].seconds == 0
    for name in ("0 CONV_2D", "1 DEPTHWISE_CONV_2D", "3 FULLY_CONNECTED"):
        layer = layers[name]
        assert layer.predicted_seconds > 0 and min(layer.parts.values()) > 0
        assert sum(layer.parts.values()) == pytest.approx(layer.seconds)
    (path := tmp_path / "small.tflite").write_bytes(small.data())
    assert cli.main(["profile", str(path)]) == 0
    assert "filter loads" in capsys.readouterr().out
    path.write_bytes(small.data()[:200])
    assert cli.main(["profile", str(path)]) == 1
    assert "cannot load small.tflite: it is cut off" in capsys.readouterr().err
