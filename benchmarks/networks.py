"""Models with random weights, in shapes that the public ones lack."""

from benchmarks.sketches import RELU, RELU6, SAME, Sketch, window


def mobile(sketch):
    """MobileNet's first version, at full size."""
    x = sketch.conv(sketch.input(1, 224, 224, 3), (32, 3, 3, 3), (2, 2), activation=RELU6)
    widths = 64, 128, 128, 256, 256, 512, 512, 512, 512, 512, 512, 1024, 1024
    for number, width in enumerate(widths):
        stride, inputs = (1 + (number in (1, 3, 5, 11)),) * 2, sketch.shape(x)[3]
        x = sketch.conv(x, (1, 3, 3, inputs), stride, depthwise=True, activation=RELU6)
        x = sketch.conv(x, (width, 1, 1, inputs), activation=RELU6)
    _classify(sketch, x, 1001)


def residual(sketch):
    """ResNet-10."""
    x = sketch.conv(sketch.input(1, 224, 224, 3), (64, 7, 7, 3), (2, 2), activation=RELU)
    x = _pool(sketch, x, "MAX_POOL_2D")
    for width in (64, 128, 256, 512):
        inputs = sketch.shape(x)[3]
        stride = (width // inputs,) * 2
        y = sketch.conv(x, (width, 3, 3, inputs), stride, activation=RELU)
        y = sketch.conv(y, (width, 3, 3, width))
        x = x if width == inputs else sketch.conv(x, (width, 1, 1, inputs), stride)
        x = sketch.op("ADD", [x, y], sketch.shape(y), {"fusedActivationFunction": RELU})
    _classify(sketch, x, 1000)


def odd(sketch):
    """A batch, with prime sizes, dilation and a gate."""
    x = sketch.conv(sketch.input(3, 61, 67, 5), (19, 3, 3, 5), activation=RELU)
    x = sketch.conv(x, (1, 5, 5, 19), (2, 2), depthwise=True)
    x = sketch.conv(x, (37, 3, 3, 19), dilation=(2, 2), activation=RELU)
    gate = sketch.op("LOGISTIC", [x], sketch.shape(x), **sketch.unit_scaling())
    x = _pool(sketch, sketch.op("MUL", [x, gate], sketch.shape(x), {}), "AVERAGE_POOL_2D")
    x = sketch.conv(x, (1, 3, 3, 74), depthwise=True)
    _classify(sketch, sketch.conv(x, (7, 1, 1, 74)), 11)


def dense(sketch, rows=1):
    x = sketch.input(rows, 784)
    for width in (2048, 1021, 10):
        weights = sketch.weights(x, (width, sketch.shape(x)[1]))
        x = sketch.op("FULLY_CONNECTED", [x, *weights], (rows, width), {})


def batchdense(sketch):
    dense(sketch, 64)


NETWORKS = mobile, residual, odd, dense, batchdense


def built(network, dtype):
    """The file's bytes."""
    sketch = Sketch(dtype)
    network(sketch)
    sketch.graph.outputs = sketch.graph.outputs[-1:]
    return sketch.data()


def _pool(sketch, x, name):
    options, size = window(sketch.shape(x), (3, 3), (2, 2), SAME, 0)
    options |= {"filterHeight": 3, "filterWidth": 3}
    return sketch.op(name, [x], (*size, sketch.shape(x)[3]), options, **sketch.scaling(x))


def _classify(sketch, x, classes):
    images, _, _, channels = sketch.shape(x)
    x = sketch.op("MEAN", [x, sketch.constant([1, 2])], (images, channels), {})
    weights = sketch.weights(x, (classes, channels))
    x = sketch.op("FULLY_CONNECTED", [x, *weights], (images, classes), {})
    # The int8 reference aborts if over 512 classes are about equally likely.
    sketch.op("SOFTMAX", [x], (images, classes), {"beta": 8.0}, **sketch.unit_scaling())
