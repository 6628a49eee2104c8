"""Seeded damage to models: to their bytes, or to their fields with the shapes made to agree."""

import ast
import re

import numpy as np
from sketches import SAME, Sketch, schema, window

from benchmarks import litert
from hotloop.network.builder import NetworkError
from hotloop.tflite import ModelError
from hotloop.tflite.translation import translate

INTEGERS = [
    0,
    1,
    1,
    2,
    3,
    4,
    7,
    -1,
    -2,
    127,
    128,
    -128,
    255,
    1000,
    32767,
    2**30,
    2**31 - 1,
    -(2**31),
]
REALS = [0, -1, 1, 1e-45, 1e-38, 1e-20, 1e-9, 1e-5, 1e4, 1e9, 1e20, 3e38, np.inf, np.nan]
WRONG_SHAPE = re.compile(r"gives shape (\(.*?\)), but tensor (\d+)")


def tiny_model(rng):
    """One operator of any kind."""
    sketch = Sketch(str(rng.choice(["int8", "int8", "float32"])), rng.integers(4))
    x, shape = sketch.input(1, 4, 4, 3), (1, 4, 4, 3)
    alike, unit = sketch.scaling(x), sketch.unit_scaling()
    pool, size = window(shape, (2, 2), (2, 2), SAME, 1)
    pool |= {"filterHeight": 2, "filterWidth": 2}
    slicing = [[0, 1, 0, 0], [1, 4, 4, 3], [1, 1, 2, 1]]
    other = "float32" if sketch.dtype == "int8" else "int8"

    def op(name, constants, *rest, **output):
        return sketch.op(name, [x, *map(sketch.constant, constants)], *rest, **output)

    makers = [
        lambda: sketch.conv(x, (2, 3, 3, 3), activation=3),
        lambda: sketch.conv(x, (1, 2, 2, 6), depthwise=True),
        lambda: sketch.op("FULLY_CONNECTED", [x, *sketch.weights(x, (2, 12))], (4, 2), {}),
        lambda: sketch.op(str(rng.choice(["ADD", "SUB", "MUL"])), [x, sketch.input(3)], shape, {}),
        lambda: op(str(rng.choice(["ADD", "SUB", "MUL"])), [sketch.random(1)], shape, {}),
        lambda: op("AVERAGE_POOL_2D", [], (*size, 3), pool, **alike),
        lambda: op("MAX_POOL_2D", [], (*size, 3), pool, **alike),
        lambda: op("MEAN", [[1, 2]], (1, 3), {}),
        lambda: op("PAD", [[[0, 0], [1, 0], [0, 2], [0, 0]]], (1, 5, 6, 3), **alike),
        lambda: op("RESHAPE", [[48]], (48,), **alike),
        lambda: op("TRANSPOSE", [[0, 3, 1, 2]], (1, 3, 4, 4), **alike),
        lambda: op("STRIDED_SLICE", slicing, (1, 3, 2, 3), {}, **alike),
        lambda: sketch.op("CONCATENATION", [x, x], (1, 4, 4, 6), {"axis": 3}, **alike),
        lambda: op("SOFTMAX", [], shape, {"beta": 1.0}, **unit),
        lambda: op("LOGISTIC", [], shape, **unit),
        lambda: op("QUANTIZE", [], shape, dtype="int8"),
        lambda: op("QUANTIZE" if other == "int8" else "DEQUANTIZE", [], shape, dtype=other),
    ]
    pick(rng, makers)()
    return sketch.data()


def pick(rng, items):
    return items[rng.integers(len(items))]


def with_bytes_changed(data, rng):
    """Tables lie at either end of a file, and its weights in between."""
    if rng.random() < 0.1:
        return data[: rng.integers(len(data))]
    damaged = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        reach = min(len(data), pick(rng, [200, 20_000, len(data)])) - 4
        at = int(rng.integers(reach)) if rng.random() < 0.5 else len(data) - 4 - rng.integers(reach)
        if rng.random() < 0.5:
            damaged[at] = pick(rng, INTEGERS) & 255
        else:
            word = np.frombuffer(damaged, np.int32, 1, at // 4 * 4)
            word[:] = (
                pick(rng, INTEGERS) if rng.random() < 0.5 else word + pick(rng, [-8, -4, 4, 8])
            )
    return bytes(damaged)


def with_fields_changed(data, rng):
    model = litert.unpacked(data)
    for _ in range(rng.integers(1, 3)):
        pick(rng, CHANGES)(model, model.subgraphs[0], rng)
    for _ in range(3):  # so that the damage gets past the first check
        try:
            translate(litert.packed(model))
        except (ModelError, NetworkError) as error:
            if found := WRONG_SHAPE.search(str(error)):
                shape = np.clip(np.array(ast.literal_eval(found[1]), object), -1, 2**31 - 1)
                model.subgraphs[0].tensors[int(found[2])].shape = list(shape)
                continue
        break
    return litert.packed(model)


def _edited(items, rng, values):
    """With one item changed, dropped or added."""
    items = [] if items is None else np.asarray(items).tolist()
    at, how = rng.integers(len(items) + 1), rng.random()
    if how < 0.05:
        return []
    items[at : at + (how < 0.9)] = [pick(rng, values)] * (how > 0.15)
    return items


def _shape(model, graph, rng):
    tensor = pick(rng, graph.tensors)
    tensor.shape = _edited(tensor.shape, rng, INTEGERS)
    buffer, count = model.buffers[tensor.buffer], np.prod(tensor.shape, dtype=float)
    if np.ndim(buffer.data) and len(buffer.data) and 0 <= count < 10_000:
        item_bytes = 1 if tensor.type == schema.TensorType.INT8 else 4
        buffer.data = np.resize(buffer.data, int(count) * item_bytes)


def _kind(model, graph, rng):
    tensor = pick(rng, graph.tensors)
    if rng.random() < 0.5:
        tensor.type = pick(rng, [0, 2, 3, 4, 9])
    else:
        tensor.buffer = int(rng.integers(len(model.buffers)))


def _quantisation(model, graph, rng):
    tensor = pick(rng, graph.tensors)
    found = tensor.quantization = tensor.quantization or schema.QuantizationParametersT()
    if (how := rng.random()) < 0.7 and found.scale is not None and len(found.scale):
        found.scale = np.array(found.scale, float)
        found.scale[rng.integers(len(found.scale))] = pick(rng, REALS)
    elif how < 0.8:
        found.scale = _edited(found.scale, rng, REALS)
    elif how < 0.95:
        found.zeroPoint = _edited(found.zeroPoint, rng, INTEGERS)
    else:
        found.quantizedDimension = pick(rng, INTEGERS)


def _contents(model, graph, rng):
    buffer = pick(rng, model.buffers)
    if np.ndim(buffer.data) and len(buffer.data) >= 4:
        buffer.data = np.array(buffer.data)
        words = buffer.data[: len(buffer.data) // 4 * 4].view(np.int32)
        words[rng.integers(len(words))] = pick(rng, INTEGERS)


def _option(model, graph, rng):
    if options := pick(rng, graph.operators).builtinOptions:
        name = pick(rng, [name for name, value in vars(options).items() if value is not None])
        is_wide = re.search("stride|dilation|filter|Mask|axis|depth", name)
        value = pick(rng, REALS if name == "beta" else INTEGERS if is_wide else range(5))
        value = not getattr(options, name) if isinstance(getattr(options, name), bool) else value
        setattr(options, name, value)


def _wiring(model, graph, rng):
    holder = pick(rng, [graph, pick(rng, graph.operators)])
    name = pick(rng, ["inputs", "outputs"])
    setattr(holder, name, _edited(getattr(holder, name), rng, range(-1, len(graph.tensors))))


def _operator(model, graph, rng):
    code = pick(rng, model.operatorCodes)
    names = "ADD MUL CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED MEAN PAD RESHAPE SOFTMAX TRANSPOSE"
    number = getattr(schema.BuiltinOperator, pick(rng, names.split()))
    code.builtinCode = code.deprecatedBuiltinCode = number
    for operator in graph.operators:
        operator.builtinOptionsType *= model.operatorCodes[operator.opcodeIndex] is not code


CHANGES = [*[_shape, _quantisation, _option] * 2, _kind, _contents, _wiring, _operator]
