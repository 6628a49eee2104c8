"""The operations and models on inputs that no other suite has: odd sizes, dtypes and layouts.

A layout has a letter for each array: N is C order, T transposed, S every second column, and P rows
that are padded. `--case` picks by name, as in `--case gemm`.
"""

import numpy as np
import torch

import hotloop
from benchmarks.harness import Result
from benchmarks.litert import interpreted, interpreter
from benchmarks.peers import is_installed
from benchmarks.suites import convolutions, models, operations
from benchmarks.suites.convolutions import Layer
from benchmarks.suites.fields import _busy_process
from benchmarks.suites.products import label, with_torch
from benchmarks.timing import OURS, Contender, calling, race

PRODUCTS = [  # (batch..., M, N, K)
    ((7, 5, 3), "float32", "TTT"),
    ((64, 64, 64), "float32", "SSS"),
    ((251, 257, 263), "float64", "TNT"),
    ((509, 521, 523), "float32", "TTP"),
    ((1024, 1024, 1024), "float32", "TNN"),
    ((1, 1, 100_000), "float32", "NNN"),
    ((2003, 1, 2003), "float32", "NNN"),
    ((1, 2048, 2048), "float32", "NNN"),
    ((100_003, 3, 3), "float64", "TNT"),
    ((64, 64, 16384), "float64", "NTN"),
    ((4, 8, 197, 64, 197), "float32", "NNN"),
    ((1000, 16, 16, 16), "float32", "TTN"),
    ((200, 200, 200), "complex128", "NTN"),
    ((1, 1000, 1000), "complex128", "NNN"),
    ((1024, 1024, 1024), "int8", "NNN"),
    ((509, 521, 523), "int8", "NTN"),
]
SCALED = [  # shape, dtype, layout of x and of out, axis
    ((3, 5), "float32", "NN", 1),
    ((100_003, 3), "float64", "NN", 0),
    ((100_003, 3), "float32", "NN", 1),
    ((512, 512), "float64", "SS", 0),
    ((509, 521), "float32", "TP", 1),
    ((509, 521), "int8", "NN", 0),
    ((257, 263), "complex64", "NN", 1),
]
LAYERS = [
    Layer(3, 2, 2),
    Layer(509, 1, 1, 7),
    Layer(256, 3, 3, 5, groups=3),
    Layer(64, 8, 8, groups=8),
    Layer(61, 17, 19),
    Layer(61, 37, 5, 1),
    Layer(56, 32, 64, groups=32),
    Layer(33, 128, 128, dilation=2),
    Layer(33, 256, 256, groups=256, dilation=6),
    Layer(28, 128, 128, groups=32),
    Layer(28, 1, 32, images=32),
    Layer(4, 128, 128, images=64),
    Layer(56, 64, 128, 1, is_channels_first=True),
    Layer(56, 64, 64, is_prepared=False),
    Layer(7, 512, 512, is_prepared=False),
    Layer(224, 3, 64, 7, 2, is_prepared=False),
    Layer(31, 17, 19, 3, 2, images=4, is_prepared=False),
    Layer(28, 128, 128, groups=32, is_prepared=False),
]
INT8_LAYERS = [
    Layer(14, 256, 512, 1),
    Layer(224, 3, 32, 3, 2),
    Layer(112, 96, 96, 3, 2, 96),
    Layer(31, 17, 19, images=2),
    Layer(7, 512, 512),
    Layer(56, 64, 64, is_prepared=False),
]


def results(options):
    rng = np.random.default_rng(options.seed)
    for shape, dtype, layout in PRODUCTS:
        if options.case in (case := f"gemm {label(shape)} {layout}"):
            yield Result(case, dtype, _product(rng, shape, dtype, layout, options))
    for shape, dtype, layout, axis in SCALED:
        if options.case in (case := f"scale {label(shape)} {layout} axis {axis}"):
            yield Result(case, dtype, _scaled(rng, shape, dtype, layout, axis, options))
    layers = [layer for layer in LAYERS if options.case in f"conv {layer}"]
    for result in convolutions.results(layers, options._replace(dtypes=("float32",), case="")):
        yield result._replace(case=f"conv {result.case}")
    if is_installed("ai_edge_litert"):
        yield from _beside_xnnpack(options)


def beside_a_busy_process(options):
    with _busy_process():
        yield from results(options)


def _beside_xnnpack(options):
    from benchmarks import networks

    for layer in INT8_LAYERS:
        if options.case in (case := f"conv {layer}"):
            yield Result(case, "int8", _int8_layer(layer, options))
    for network in networks.NETWORKS:
        if options.case in (case := f"model {network.__name__}"):
            for dtype in ("float32", "int8"):
                yield models.result(case, networks.built(network, dtype), options)


def _array(rng, shape, dtype, layout):
    *batch, rows, columns = shape
    held = {"T": (columns, rows), "S": (rows, 2 * columns), "P": (rows, columns + 13)}
    values = rng.integers(-100, 100, (*batch, *held.get(layout, (rows, columns)))).astype(dtype)
    if values.dtype.kind == "c":
        values.imag = values.real[..., ::-1]
    return values.mT if layout == "T" else values[..., :: 1 + (layout == "S")][..., :columns]


def _product(rng, shape, dtype, layout, options):
    *batch, m, n, k = shape
    a = _array(rng, (*batch, m, k), dtype, layout[0])
    b = _array(rng, (*batch, k, n), dtype, layout[1])
    c = _array(rng, (*batch, m, n), "int32" if dtype == "int8" else dtype, layout[2])
    contenders = [calling(OURS, hotloop.gemm, a, b, c)]
    if dtype == "int8":
        contenders.append(with_torch(torch._int_mm, a, b, c))
    else:
        contenders += [calling("NumPy", np.matmul, a, b, c), with_torch(torch.matmul, a, b, c)]
    wide = np.result_type(dtype, np.float64)
    return race(contenders, a.astype(wide) @ b.astype(wide), options)


def _scaled(rng, shape, dtype, layout, axis, options):
    x, out = (_array(rng, shape, dtype, letter) for letter in layout)
    vectors = _array(rng, (3, shape[axis]), dtype, "N")
    peers = operations.numba_scaling, operations.numpy_scaling
    return operations.race_to_scale(x, vectors, out, axis, peers, options)


def _int8_layer(layer, options):
    """XNNPACK runs a model of that one layer, with its input and output in place."""
    from benchmarks.sketches import RELU, Sketch

    sketch, is_depthwise = Sketch("int8", options.seed), layer.groups > 1
    source = sketch.input(layer.images, layer.side, layer.side, layer.inputs)
    first, last = (1, layer.outputs) if is_depthwise else (layer.outputs, layer.inputs)
    shape, stride = (first, layer.size, layer.size, last), (layer.stride,) * 2
    sketch.conv(source, shape, stride, depthwise=is_depthwise, activation=RELU)
    (x,), (w, bias, quantisation) = sketch.samples, sketch.first_layer()
    expected = interpreted(sketch.data(), x)
    out = np.empty_like(expected)
    ours = convolutions.ours(layer, x, w, bias, out, padding="same", quantisation=quantisation)
    peer = interpreter(sketch.data(), num_threads=options.threads)
    peer.set_tensor(source, x)
    contenders = [ours, Contender("XNNPACK", "f()", {"f": peer.invoke}, None)]
    seconds = models.race_unchecked(contenders, options)
    np.testing.assert_array_equal(out, expected)
    return seconds
