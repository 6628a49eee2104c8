"""Whole models: public ones against the reference, calls, profiles, and files that are refused."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sketches import RELU, Sketch, assert_same, schema

import hotloop
from benchmarks import litert
from hotloop import cli
from hotloop.network.builder import NetworkError
from hotloop.network.steps import Slot, view
from hotloop.tflite import ModelError
from hotloop.tflite.translation import translate

PUBLIC = [
    *("ad01_int8", "hps_74ops", "kws_int8", "mnv2_160_035", "resnet8_int8", "vww_96_int8"),
    *("resnet8_float", "vww_96_float"),
]


def public(name):
    if not litert.FOLDER.is_dir() and os.environ.get("CI") != "true":
        pytest.skip(f"the public models are not in {litert.FOLDER}")
    return litert.FOLDER / name


@pytest.fixture
def small():
    sketch = Sketch("int8")
    y = sketch.conv(sketch.input(1, 12, 12, 3), (8, 3, 3, 3), activation=RELU)
    z = sketch.conv(y, (1, 3, 3, 8), stride=(2, 2), depthwise=True)
    row = sketch.op("RESHAPE", [z, sketch.constant([1, 288])], (1, 288), **sketch.scaling(z))
    sketch.op("FULLY_CONNECTED", [row, *sketch.weights(row, (5, 288))], (1, 5), {})
    sketch.graph.outputs = sketch.graph.outputs[-1:]
    return sketch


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


def changed(thing, **fields):
    vars(thing).update(fields)


REFUSALS = {
    "not supported: TANH": lambda s: s.op("TANH", [0], (1, 12, 12, 3)),
    "fused activation TANH": lambda s: changed(
        s.graph.operators[0].builtinOptions, fusedActivationFunction=4
    ),
    "is float16": lambda s: changed(s.graph.tensors[1], type=schema.TensorType.FLOAT16),
    "is uint8; expected": lambda s: changed(s.graph.tensors[0], type=schema.TensorType.UINT8),
    "is int8; expected float32": lambda s: changed(s.graph.tensors[0], type=0),
    "zero point other than 0": lambda s: changed(
        s.graph.tensors[1].quantization, zeroPoint=[3] * 8
    ),
    "has scale nan": lambda s: changed(s.graph.tensors[3].quantization, scale=[np.nan]),
    "has 0 scales": lambda s: changed(s.graph.tensors[3], quantization=None),
    "is sparse": lambda s: changed(s.graph.tensors[1], sparsity=schema.SparsityParametersT()),
    "refers to buffer 99": lambda s: changed(s.graph.tensors[1], buffer=99),
    "refers to tensor -2": lambda s: changed(s.graph.operators[0], inputs=[-2, 1, 2]),
    "its shape needs 432": lambda s: changed(s.graph.tensors[1], shape=[16, 3, 3, 3]),
    "too large": lambda s: changed(s.graph.tensors[0], shape=[1, 2**30, 2**30, 3]),
    r"gives shape \(1, 12, 12, 8\)": lambda s: changed(s.graph.tensors[3], shape=[1, 99, 12, 8]),
    r"stride \(1, 0\)": lambda s: changed(s.graph.operators[0].builtinOptions, strideW=0),
    "before anything has written": lambda s: s.graph.operators.reverse(),
    "a value twice": lambda s: s.graph.operators.append(s.graph.operators[0]),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals_name_the_fault(small, message):
    REFUSALS[message](small)
    with pytest.raises(ModelError, match=message):
        hotloop.tflite.load(small.data())


def test_a_cut_off_file_is_refused(small):
    data = small.data()
    for length in range(0, len(data) - 8, 7):
        with pytest.raises(ModelError):
            hotloop.tflite.load(data[:length])


def test_a_damaged_file_is_refused_or_stays_within_its_memory(small):
    data, rng, accepted = small.data(), np.random.default_rng(0), 0
    for _ in range(1500):
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[rng.integers(len(data), size=2)] = rng.choice([0, 1, 2, 127, 128, 255], 2)
        try:
            program = translate(damaged.tobytes())[1]
        except (ModelError, NetworkError):
            continue
        accepted += 1
        ports = [np.empty(slot.shape, slot.dtype) for slot in program.inputs + program.outputs]
        memories = [np.empty(program.arena_bytes, np.uint8), program.constants, *ports]
        for slot in (a for step in program.steps for a in step.arguments if isinstance(a, Slot)):
            view(memories, slot)  # NumPy refuses a view that leaves its buffer
    assert 0 < accepted < 1500
