import pytest


@pytest.fixture
def small():
    from sketches import RELU, Sketch  # it skips without LiteRT

    sketch = Sketch("int8")
    y = sketch.conv(sketch.input(1, 12, 12, 3), (8, 3, 3, 3), activation=RELU)
    z = sketch.conv(y, (1, 3, 3, 8), stride=(2, 2), depthwise=True)
    row = sketch.op("RESHAPE", [z, sketch.constant([1, 288])], (1, 288), **sketch.scaling(z))
    sketch.op("FULLY_CONNECTED", [row, *sketch.weights(row, (5, 288))], (1, 5), {})
    sketch.graph.outputs = sketch.graph.outputs[-1:]
    return sketch
