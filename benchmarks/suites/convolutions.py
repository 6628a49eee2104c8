"""`Conv2d` with a bias and a ReLU, beside PyTorch and ONNX Runtime, each in its best layout."""

import itertools
import math
import os
import tempfile
from typing import NamedTuple

import numpy as np
import torch

import hotloop
from benchmarks import loops
from benchmarks.harness import Result
from benchmarks.peers import is_installed
from benchmarks.timing import OURS, Contender, calling, race
from hotloop.ops.filters import prepare

RELATIVE_ERROR = 1e-5  # of the largest output


class Layer(NamedTuple):
    side: int
    inputs: int
    outputs: int
    size: int = 3
    stride: int = 1
    groups: int = 1
    images: int = 1
    dilation: int = 1
    is_prepared: bool = True  # or else each call is `conv2d`
    is_channels_first: bool = False  # in memory

    @property
    def settings(self):
        padding = self.size // 2 * self.dilation
        return {
            "stride": self.stride,
            "padding": padding,
            "dilation": self.dilation,
            "groups": self.groups,
        }

    def __str__(self):
        images = f"{self.images}x" * (self.images > 1)
        stride = f"/{self.stride}" * (self.stride > 1)
        groups = " dw" if self.groups == self.inputs > 1 else f" g{self.groups}" * (self.groups > 1)
        image = f"{images}{self.side}x{self.side}"
        notes = f" d{self.dilation}" * (self.dilation > 1) + " once" * (not self.is_prepared)
        notes += " NCHW" * self.is_channels_first
        return f"{image} {self.inputs}>{self.outputs} {self.size}{stride}{groups}{notes}"


RESNET = [Layer(56, 64, 64), Layer(28, 128, 128), Layer(14, 256, 256), Layer(7, 512, 512)]
VGG = [
    *(Layer(224, 64, 64), Layer(112, 64, 128), Layer(112, 128, 128), Layer(56, 128, 256)),
    *(Layer(56, 256, 256), Layer(28, 256, 512), Layer(28, 512, 512), Layer(14, 512, 512)),
]
OTHERS = [
    Layer(56, 64, 256, 1),
    Layer(224, 3, 64, 7, 2),
    Layer(56, 64, 128, 3, 2),
    Layer(56, 144, 144, groups=144),
    Layer(32, 16, 16),
    Layer(14, 1024, 256, 1),
    Layer(112, 96, 96, 3, 2, 96),
    Layer(112, 16, 96, 1),
    Layer(7, 512, 2048, 1),
    Layer(56, 144, 24, 1),
    Layer(28, 256, 512, 1, 2),
    Layer(224, 3, 32, 3, 2),
    Layer(14, 256, 512, 3, 2),
    Layer(14, 512, 512, groups=512),
    Layer(28, 240, 240, 5, groups=240),
    Layer(28, 256, 256, groups=8),
    Layer(14, 6, 16, 5),
    Layer(8, 64, 64),
]


def three_by_three(options):
    return results(RESNET + (VGG[2::2] if options.quick else VGG), options)


def others(options):
    return results(OTHERS[:7] if options.quick else OTHERS, options)


def own_loops(options):
    """A user's seven loops with a border `if`, beside the direct algorithm."""
    kernel = hotloop.kernel(loops.convolution)
    for layer in (layer for layer in RESNET if options.wants(str(layer), "float32")):
        x, w, _, out = _operands(layer, "float32", options)
        direct = hotloop.Conv2d(w, padding=1, algorithm="direct")
        contenders = [calling(OURS, kernel, x, w, out), calling("Conv2d", direct, x, out)]
        seconds = race(contenders, direct(x), options)
        yield Result(str(layer), "float32", seconds, _flops(w, out))


def _operands(layer, dtype, options):
    rng = np.random.default_rng(options.seed)
    x = rng.standard_normal((layer.images, layer.side, layer.side, layer.inputs), dtype)
    w_shape = (layer.outputs, layer.size, layer.size, layer.inputs // layer.groups)
    side = -(-layer.side // layer.stride)
    out = np.empty((layer.images, side, side, layer.outputs), dtype)
    # PyTorch's allocator aligns arrays, which NumPy's does not. Every library gets the same.
    x, out = (torch.tensor(array).numpy() for array in (x, out))
    if layer.is_channels_first:
        x = torch.tensor(x).permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1).numpy()
    return x, rng.standard_normal(w_shape, dtype), rng.standard_normal(layer.outputs, dtype), out


def _flops(w, out):
    return 2 * out.size * math.prod(w.shape[1:])


def results(layers, options):
    for layer, dtype in itertools.product(layers, options.dtypes):
        if options.wants(str(layer), dtype):
            yield _result(layer, dtype, options)


def ours(layer, x, w, bias, out, **settings):
    settings = layer.settings | {"activation": "relu"} | settings
    if layer.is_prepared:
        return calling(OURS, hotloop.Conv2d(w, bias, **settings), x, out)
    names = {"f": hotloop.conv2d, "x": x, "w": w, "bias": bias, "out": out, "settings": settings}
    return Contender(OURS, "f(x, w, bias, out=out, **settings)", names, out)


def _result(layer, dtype, options):
    x, w, bias, out = _operands(layer, dtype, options)
    tensors = [*(torch.from_numpy(a).permute(0, 3, 1, 2) for a in (x, w)), torch.from_numpy(bias)]
    exact = torch.conv2d(*(tensor.double() for tensor in tensors), **layer.settings).relu()
    expected = exact.permute(0, 2, 3, 1).numpy()
    # The peers can prepare only float32 filters, and only PyTorch can take new ones at each call.
    prepares = layer.is_prepared and dtype == "float32"
    contenders = [ours(layer, x, w, bias, out), *_pytorch(*tensors, layer, prepares)]
    seconds = race(contenders, expected, options)
    if prepares and not layer.is_channels_first and all(map(is_installed, ("onnxruntime", "onnx"))):
        seconds["ONNX Runtime"] = _onnx_runtime_seconds(*tensors, layer, exact, options)
    error = np.abs(out - expected).max() / expected.max()
    if not error < RELATIVE_ERROR:
        raise SystemExit(f"{OURS} is wrong by {error:.3g} of the largest output")
    note, flops = f"error {error:.0e}", _flops(w, out)
    if layer.is_prepared and prepare(w, **layer.settings).transformed:
        # Winograd's method skips most of these, so they say nothing of the share of peak.
        note, flops = f"{note}; as fast as {flops / seconds[OURS] / 1e9:.0f} GFLOP/s direct", 0
    return Result(str(layer), dtype, seconds, flops, note)


def _pytorch(x, w, bias, layer, prepares):
    """Channels last: eager, and as its compiler runs it, with packed filters and a fused ReLU."""
    stride, padding, dilation = ([layer.settings[n]] * 2 for n in ("stride", "padding", "dilation"))
    calls = [lambda: torch.conv2d(x, w, bias, stride, padding, dilation, layer.groups).relu_()]
    if prepares and torch.backends.mkldnn.is_available():
        settings = padding, stride, dilation, layer.groups
        packed = torch.ops.mkldnn._reorder_convolution_weight(w, *settings, x.shape)
        fused = torch.ops.mkldnn._convolution_pointwise.default
        calls.append(lambda: fused(x, packed, bias, *settings, "relu", [], ""))
    return [Contender("PyTorch", "f()", {"f": call}, None) for call in calls]


def _onnx_runtime_seconds(x, w, bias, layer, exact, options):
    """The time of its convolution alone, by its own profiler: within a network it keeps a blocked
    layout, so the conversions around a single layer are left out."""
    import json

    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    attributes = {"strides": [layer.stride] * 2, "pads": [layer.settings["padding"]] * 4}
    attributes["dilations"] = [layer.dilation] * 2
    nodes = [
        helper.make_node("Conv", ["x", "w", "bias"], ["sum"], group=layer.groups, **attributes),
        helper.make_node("Relu", ["sum"], ["y"]),
    ]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, list(tensor.shape))]
        for name, tensor in (("x", x), ("y", exact))
    ]
    constants = [numpy_helper.from_array(t.numpy(), name) for name, t in (("w", w), ("bias", bias))]
    graph = helper.make_graph(nodes, "layer", *ends, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    with tempfile.TemporaryDirectory() as folder:
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = options.threads
        settings.enable_profiling = True
        settings.profile_file_prefix = os.path.join(folder, "profile")
        session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
        feed = {"x": x.contiguous().numpy()}
        runs = min(max(round(2e10 / _flops(w, exact.numpy())), 10), 200)
        for _ in range(runs):
            (y,) = session.run(None, feed)
        with open(session.end_profiling()) as file:
            events = json.load(file)
    np.testing.assert_allclose(y, exact, atol=RELATIVE_ERROR * float(exact.max()))
    convolutions = (e for e in events if e.get("args", {}).get("op_name", "").endswith("Conv"))
    return max(min(event["dur"] for event in convolutions), 1) * 1e-6
