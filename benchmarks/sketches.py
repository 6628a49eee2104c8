"""Writes models with random weights, one operator at a time."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

import hotloop
from benchmarks import litert

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6 = 1, 2, 3
OPTIONS = {
    "CONV_2D": "Conv2D",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "AVERAGE_POOL_2D": "Pool2D",
    "MAX_POOL_2D": "Pool2D",
    "MEAN": "Reducer",
}


class Sketch:
    """Tensors are numbers. Those that are int8 get a random scale and zero point unless told."""

    def __init__(self, dtype, seed=0):
        self.dtype, self.rng = dtype, np.random.default_rng(seed)
        self.model, self.graph = schema.ModelT(), schema.SubGraphT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.graph.tensors, self.graph.operators = [], []
        self.graph.inputs, self.graph.outputs = [], []
        self.samples = []

    def tensor(self, shape, dtype=None, scale=None, zero=None, axis=0):
        dtype, tensor = dtype or self.dtype, schema.TensorT()
        tensor.name, tensor.shape = f"t{len(self.graph.tensors)}", list(shape)
        tensor.type = getattr(schema.TensorType, dtype.upper())
        if dtype.endswith("int8") or scale is not None:
            scale = np.atleast_1d(self.rng.uniform(0.03, 0.08) if scale is None else scale)
            zero = self.rng.integers(-40, 40) + 128 * (dtype == "uint8") if zero is None else zero
            tensor.quantization = made = schema.QuantizationParametersT()
            made.scale, made.zeroPoint = np.float32(scale), [zero] * len(scale)
            made.quantizedDimension = axis
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def shape(self, tensor):
        return tuple(self.graph.tensors[tensor].shape)

    def scaling(self, tensor):
        found = self.graph.tensors[tensor].quantization
        return {"scale": found.scale[0], "zero": found.zeroPoint[0]} if found else {}

    def unit_scaling(self):
        """What LOGISTIC and SOFTMAX need of their output."""
        return {"scale": 1 / 256, "zero": -128} if self.dtype == "int8" else {}

    def random(self, shape, dtype=None):
        if (dtype or self.dtype) == "float32":
            return np.asarray(3 * self.rng.standard_normal(shape), np.float32)
        return self.rng.integers(-128, 128, shape).astype(dtype or self.dtype)

    def input(self, *shape, dtype=None, **scaling):
        self.graph.inputs.append(self.tensor(shape, dtype, **scaling))
        self.samples.append(self.random(shape, dtype))
        return self.graph.inputs[-1]

    def constant(self, values, **scaling):
        values = np.int32(values) if isinstance(values, list) else values
        number, buffer = self.tensor(values.shape, values.dtype.name, **scaling), schema.BufferT()
        buffer.data = np.frombuffer(values.tobytes(), np.uint8)
        self.graph.tensors[number].buffer = len(self.model.buffers)
        self.model.buffers.append(buffer)
        return number

    def op(self, name, inputs, shape, options=None, **output):
        """Every operator's result is an output of the model."""
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, name)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs, operator.outputs = inputs, [self.tensor(shape, **output)]
        if options is not None:
            kind = OPTIONS.get(name, name.title().replace("_", "")) + "Options"
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
            operator.builtinOptions = getattr(schema, kind + "T")()
            assert options.keys() <= vars(operator.builtinOptions).keys()
            vars(operator.builtinOptions).update(options)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        self.graph.outputs += operator.outputs
        return operator.outputs[0]

    def weights(self, source, shape, axis=0, gain=1.0, per_channel=True):
        """Filters and a bias that keep most outputs off their limits."""
        count, terms = shape[axis], np.prod(shape) / shape[axis]
        if self.dtype == "float32":
            filters = self.random(shape) / np.float32(3 * terms**0.5)
            return [self.constant(filters), self.constant(self.random(count))]
        scales = gain * self.rng.uniform(0.5, 1, count if per_channel else 1) / (100 * terms**0.5)
        filters = self.constant(
            np.maximum(self.random(shape), -127), scale=scales, zero=0, axis=axis
        )
        bias = self.rng.integers(-9000, 9000, count, np.int32)
        return [filters, self.constant(bias, scale=scales * self.scaling(source)["scale"], zero=0)]

    def conv(self, source, shape, stride=(1, 1), dilation=(1, 1), padding=SAME, **more):
        is_depthwise, activation = more.pop("depthwise", False), more.pop("activation", 0)
        spans = [(taps - 1) * gap + 1 for taps, gap in zip(shape[1:3], dilation, strict=True)]
        options, size = window(self.shape(source), spans, stride, padding, activation)
        options |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1]}
        if is_depthwise:
            options["depthMultiplier"] = shape[3] // self.shape(source)[3]
        inputs = [source, *self.weights(source, shape, 3 * is_depthwise, **more)]
        name = "DEPTHWISE_CONV_2D" if is_depthwise else "CONV_2D"
        return self.op(name, inputs, (*size, shape[3 * is_depthwise]), options)

    def first_layer(self):
        """The filters, bias and quantisation of an int8 convolution, as `Conv2d` takes them."""
        operator = self.graph.operators[0]
        filters, bias = (self.graph.tensors[n] for n in operator.inputs[1:])
        w = self.model.buffers[filters.buffer].data.view(np.int8).reshape(filters.shape)
        w = np.moveaxis(w, 3, 0)[:, 0, ..., None] if filters.quantization.quantizedDimension else w
        source, result = (self.scaling(n[0]).values() for n in (operator.inputs, operator.outputs))
        scales = hotloop.Quantisation(*source, filters.quantization.scale, *result)
        return w, self.model.buffers[bias.buffer].data.view(np.int32), scales

    def data(self):
        return litert.packed(self.model)


def window(shape, spans, stride, padding, activation):
    options = {"padding": padding, "strideH": stride[0], "strideW": stride[1]}
    lengths = np.array(shape[1:3]) - (np.array(spans) - 1) * (padding == VALID)
    return options | {"fusedActivationFunction": activation}, (shape[0], *-(-lengths // stride))
