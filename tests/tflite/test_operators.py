"""Each operator gives what LiteRT's reference gives: for int8, every byte."""

import numpy as np
import pytest
from sketches import RELU, RELU6, RELU_N1_TO_1, SAME, VALID, Sketch, assert_same, window

import hotloop
from benchmarks import litert
from hotloop.network import target
from hotloop.tflite import winograd


@pytest.fixture(params=["int8", "float32"])
def sketch(request):
    return Sketch(request.param)


def test_convolutions(sketch):
    x = sketch.input(2, 9, 12, 6)
    y = sketch.conv(x, (8, 3, 3, 6), activation=RELU)
    sketch.conv(y, (21, 2, 4, 8), stride=(2, 1), activation=RELU6)
    sketch.conv(y, (8, 1, 1, 8), per_channel=False)
    sketch.conv(x, (5, 3, 2, 6), dilation=(2, 3), padding=VALID, activation=RELU_N1_TO_1)
    sketch.conv(x, (12, 3, 3, 3), stride=(1, 3))
    sketch.check()


def test_winograd_keeps_an_infinity_to_itself():
    sketch = Sketch("float32")
    sketch.conv(sketch.input(2, 16, 12, 32), (40, 3, 3, 32))
    sketch.conv(sketch.input(1, 16, 12, 64), (64, 3, 3, 64), padding=VALID, activation=RELU6)
    model = hotloop.tflite.load(sketch.data())
    assert {step.function for step in model.network.program.steps} >= {winograd.convolve}
    before = model(*sketch.samples)
    assert_same(before, litert.interpreted(sketch.data(), *sketch.samples))
    sketch.samples[0][1, 5, 5, 0] = np.inf
    after, is_near = model(*sketch.samples)[0], np.zeros((2, 16, 12, 40), bool)
    is_near[1, 4:7, 4:7] = True
    assert np.isinf(after[is_near]).all()
    assert_same(after[~is_near], before[0][~is_near])


def test_depthwise_convolutions(sketch):
    x = sketch.input(2, 7, 12, 8)
    y = sketch.conv(x, (1, 3, 3, 8), depthwise=True, activation=RELU6)
    z = sketch.conv(y, (1, 2, 3, 24), stride=(2, 2), depthwise=True)
    sketch.conv(z, (1, 3, 5, 24), stride=(1, 2), depthwise=True)
    sketch.conv(x, (1, 3, 2, 8), dilation=(2, 2), padding=VALID, depthwise=True)
    sketch.check()


def test_factors_above_one_and_silent_channels():
    sketch = Sketch("int8")
    x = sketch.input(1, 20, 20, 1)
    sketch.conv(x, (16, 1, 1, 1), gain=200)
    sketch.conv(x, (64, 2, 2, 1), gain=4e-6)
    tensors, bias = sketch.graph.tensors, sketch.graph.operators[1].inputs[2]
    steps = tensors[sketch.graph.outputs[1]].quantization.scale / tensors[bias].quantization.scale
    halfway = np.int32(steps * (np.arange(64) % 8 - 3.5))  # so that outputs take two values
    sketch.model.buffers[tensors[bias].buffer].data = halfway.view(np.uint8)
    assert np.ptp(litert.interpreted(sketch.data(), *sketch.samples)[1], (0, 1, 2)).any()
    sketch.check()


@pytest.mark.parametrize("layout", [("int16", 0, "int16", 2), ("int8", 0, "int8", 4)])
def test_the_layouts_of_other_processors(layout, monkeypatch):
    monkeypatch.setattr(target, "_storage_for", lambda _: target.Storage(*layout))
    monkeypatch.setenv("HOTLOOP_MACHINE", "zen3" if layout[0] == "int16" else "neoverse-n1")
    sketch = Sketch("int8")
    y = sketch.conv(sketch.input(1, 8, 8, 3), (12, 3, 3, 3), activation=RELU)
    z = sketch.conv(y, (1, 3, 3, 12), depthwise=True)
    total = sketch.op("ADD", [y, z], (1, 8, 8, 12), {})
    mean = sketch.op("MEAN", [total, sketch.constant([1, 2])], (1, 12), {})
    sketch.op("SOFTMAX", [mean], (1, 12), {"beta": 1.0}, scale=1 / 256, zero=-128)
    sketch.check()


def test_fully_connected(sketch):
    x = sketch.input(3, 40, 7)
    relu, keeps = {"fusedActivationFunction": RELU}, {"keepNumDims": True}
    sketch.op("FULLY_CONNECTED", [x, *sketch.weights(x, (70, 7))], (3, 40, 70), keeps)
    sketch.op("FULLY_CONNECTED", [x, *sketch.weights(x, (9, 280), per_channel=False)], (3, 9), relu)
    sketch.op("FULLY_CONNECTED", [x, sketch.weights(x, (1, 840))[0], -1], (1, 1), {})
    sketch.check()


@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL"])
def test_arithmetic(sketch, name):
    a, b = sketch.input(256, 1), sketch.input(1, 1, 256)
    if sketch.dtype == "int8":  # every pair of values
        sketch.samples = [np.arange(-128, 128, dtype="i1").reshape(s.shape) for s in sketch.samples]
    both = sketch.op(name, [a, b], (1, 256, 256), {})
    sketch.op(name, [both, a], (1, 256, 256), {"fusedActivationFunction": RELU6})
    sketch.op(name, [a, b], (1, 256, 256), {"fusedActivationFunction": RELU})
    once = sketch.op(name, [a, sketch.constant(sketch.random(()))], (256, 1), {})
    sketch.op(name, [sketch.constant(sketch.random(1)), once], (256, 1), {})
    sketch.op(name, [b, sketch.constant(sketch.random(256))], (1, 1, 256), {})
    sketch.check()


@pytest.mark.parametrize("name", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
def test_pools(sketch, name):
    x = sketch.input(2, 9, 10, 19)
    for taps, *rest in [((3, 4), (2, 1), SAME, 0), ((2, 2), (2, 2), VALID, RELU6)]:
        options, size = window(sketch.shape(x), taps, *rest)
        options |= {"filterHeight": taps[0], "filterWidth": taps[1]}
        sketch.op(name, [x], (*size, 19), options, **sketch.scaling(x))
    sketch.check()


def test_mean(sketch):
    x = sketch.input(40, 5, 3, 33)
    sketch.op("MEAN", [x, sketch.constant([1, 2])], (40, 1, 1, 33), {"keepDims": True})
    sketch.op("MEAN", [x, sketch.constant([-1, 1, 1])], (40, 3), {})
    sketch.op("MEAN", [x, sketch.constant([2])], (40, 5, 33), {}, **sketch.scaling(x))
    sketch.op("MEAN", [x, sketch.constant([0, 1, 2, 3])], (), {})
    sketch.check()


def test_moving(sketch):
    x = sketch.input(2, 6, 5, 4)
    same, list_of = sketch.scaling(x), sketch.constant
    padded = sketch.op("PAD", [x, list_of([[0, 0], [1, 2], [0, 3], [0, 0]])], (2, 9, 8, 4), **same)
    sketch.op("PAD", [x, list_of([[1, 0], [0, 0], [0, 0], [2, 1]])], (3, 6, 5, 7), **same)
    turned = sketch.op("TRANSPOSE", [padded, list_of([0, 3, 1, 2])], (2, 4, 9, 8), **same)
    sketch.conv(turned, (4, 1, 1, 8))
    sketch.op("RESHAPE", [x, list_of([12, -1])], (12, 20), **same)
    bounds = list_of([1, 0, -2, 1]), list_of([2, 0, 0, 99]), list_of([1, 1, -3, 2])
    masks = {"shrinkAxisMask": 1, "endMask": 2}
    sketch.op("STRIDED_SLICE", [turned, *bounds], (4, 3, 4), masks, **same)
    bounds = list_of([0, 0, 1]), list_of([0, 0, 3]), list_of([1, 1, 1])
    masks = {"newAxisMask": 1, "ellipsisMask": 2}
    sketch.op("STRIDED_SLICE", [x, *bounds], (1, 2, 6, 5, 2), masks, **same)
    other = sketch.constant(sketch.random((2, 6, 1, 4)), **same)
    sketch.op("CONCATENATION", [x, other, x], (2, 6, 11, 4), {"axis": -2}, **same)
    sketch.check()


def test_softmax_and_logistic(sketch):
    unit = {"scale": 1 / 256, "zero": -128} if sketch.dtype == "int8" else {}
    for shape, beta in [((300, 2), 0.5), ((3, 50, 37), 1.0), ((200, 5), 7.0)]:
        x = sketch.input(*shape)
        sketch.op("SOFTMAX", [x], shape, {"beta": beta}, **unit)
        sketch.op("LOGISTIC", [x], shape, **unit)
    sketch.check()


def test_changes_of_type():
    sketch = Sketch("int8")
    x = sketch.input(3000, dtype="float32")
    sketch.samples[0][:400] = np.arange(-200, 200) / 32  # ties
    y = sketch.op("QUANTIZE", [x], (3000,), scale=1 / 16)
    z = sketch.op("QUANTIZE", [y], (3000,))
    sketch.op("QUANTIZE", [y], (3000,), scale=1 / 4)
    sketch.op("DEQUANTIZE", [z], (3000,), dtype="float32")
    sketch.op("QUANTIZE", [z], (3000,), dtype="uint8")
    sketch.op("QUANTIZE", [sketch.input(3000, dtype="uint8")], (3000,))
    sketch.check()


@pytest.mark.parametrize(
    ("shape", "groups", "options", "activation"),
    [
        ((70, 3, 3, 6), 1, {"stride": (2, 1)}, "relu"),
        ((4, 2, 3, 3), 2, {"dilation": (2, 2)}, None),
        ((5, 1, 1, 6), 1, {"gain": 3000}, None),
        ((1, 3, 3, 6), 6, {"depthwise": True}, "relu6"),
        ((1, 3, 2, 30), 6, {"depthwise": True, "stride": (1, 2)}, None),
    ],
)
def test_int8_conv2d(shape, groups, options, activation):
    sketch = Sketch("int8")
    x = sketch.input(2, 9, 11, 6)
    code = {None: 0, "relu": RELU, "relu6": RELU6}[activation]
    sketch.conv(x, shape, activation=code, **options)
    w, b, quantisation = sketch.first_layer()
    options = {name: options[name] for name in ("stride", "dilation") if name in options}
    options |= {"padding": "same", "groups": groups, "activation": activation}
    options["quantisation"] = quantisation
    expected = litert.interpreted(sketch.data(), *sketch.samples)
    results = [hotloop.Conv2d(w, b, **options)(*sketch.samples)]
    results += [hotloop.conv2d(*sketch.samples, w, b, **options)] if groups > 1 else []
    for result in results:
        np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_large_filters_in_panels(dtype, four_threads):
    sketch = Sketch(dtype)
    x = sketch.conv(sketch.input(2, 3, 4, 2000), (150, 1, 1, 2000))
    sketch.conv(x, (1, 2, 9, 300), depthwise=True)
    row = sketch.input(1, 1100)
    sketch.op("FULLY_CONNECTED", [row, *sketch.weights(row, (261, 1100))], (1, 261), {})
    sketch.check()


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_layers_that_run_together_in_bands(dtype, four_threads):
    """A reader with a halo, or of a shifted view, must wait for all the bands."""
    sketch = Sketch(dtype)
    x = sketch.conv(sketch.input(1, 48, 16, 16), (16, 3, 3, 16))
    y = sketch.conv(sketch.conv(x, (1, 3, 3, 16), depthwise=True), (16, 1, 1, 16))
    z = sketch.op("ADD", [x, y], sketch.shape(x), {})
    bounds = map(sketch.constant, ([0, -1, 0, 0], [1, -49, 16, 16], [1, -1, 1, 1]))
    flipped = sketch.op("STRIDED_SLICE", [z, *bounds], sketch.shape(x), {}, **sketch.scaling(z))
    sketch.conv(sketch.op("SUB", [z, flipped], sketch.shape(x), {}), (32, 1, 1, 16), (2, 2))
    sketch.graph.outputs = sketch.graph.outputs[-1:]
    sketch.check()


def test_scales_and_zero_points_may_be_arrays_of_one():
    x, w = np.full((1, 1, 1, 4), 7, np.int8), np.ones((3, 1, 1, 4), np.int8)
    given = hotloop.Quantisation(*(np.array([n]) for n in (0.5, 3, 0.25, 1.0, -1)))
    assert hotloop.Conv2d(w, quantisation=given)(x).tolist() == [[[[1, 1, 1]]]]
    assert hotloop.conv2d(x, w, quantisation=given).tolist() == [[[[1, 1, 1]]]]
    refused = {
        "int8": (1, 0.5, 1, 1, 0),
        "finite": (1, 0, np.inf, 1, 0),
        "one": ([1, 2], 0, 1, 1, 0),
    }
    for words, numbers in refused.items():
        with pytest.raises(ValueError, match=words):
            hotloop.Conv2d(w, quantisation=hotloop.Quantisation(*numbers))


def test_padding_is_the_zero_point():
    x, w = np.full((1, 5, 5, 4), -128, np.int8), np.ones((3, 3, 3, 4), np.int8)
    layer = hotloop.Conv2d(w, padding="same", quantisation=hotloop.Quantisation(1, -128, 1, 1, 0))
    assert not layer(x).any()
    with pytest.raises(TypeError, match="x is float32; expected int8"):
        layer(x.astype(np.float32))
    with pytest.raises(TypeError, match="Quantisation"):
        hotloop.Conv2d(w)
