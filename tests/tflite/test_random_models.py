"""Random graphs, whose tensors have several readers, against LiteRT's reference."""

import pytest
from sketches import SAME, VALID, Sketch, window


def convolution(sketch, x, rng):
    _, height, width, channels = sketch.shape(x)
    taps, stride, dilation = (
        tuple(rng.choice(of, 2).tolist()) for of in ([1, 2, 3, 3], [1, 1, 2], [1, 1, 2])
    )
    fits = all((t - 1) * d < n for t, d, n in zip(taps, dilation, (height, width), strict=True))
    is_depthwise = rng.random() < 0.4 and channels < 40
    outputs = (
        channels * int(rng.choice([1, 1, 2]))
        if is_depthwise
        else int(rng.choice([1, 4, 8, 17, 32]))
    )
    shape = (1, *taps, outputs) if is_depthwise else (outputs, *taps, channels)
    padding, activation = VALID if fits and rng.random() < 0.4 else SAME, int(rng.integers(4))
    return sketch.conv(
        x, shape, stride, dilation, padding, depthwise=is_depthwise, activation=activation
    )


def pool(sketch, x, rng):
    taps, stride = rng.integers(1, 4, (2, 2)).tolist()
    options, size = window(sketch.shape(x), taps, stride, SAME, int(rng.integers(2)))
    options |= {"filterHeight": taps[0], "filterWidth": taps[1]}
    name = str(rng.choice(["MAX_POOL_2D", "AVERAGE_POOL_2D"]))
    return sketch.op(name, [x], (*size, sketch.shape(x)[3]), options, **sketch.scaling(x))


def arithmetic(sketch, x, rng):
    shape = sketch.shape(x)
    other = x if rng.random() < 0.3 else sketch.constant(sketch.random(shape[rng.integers(5) :]))
    options = {"fusedActivationFunction": int(rng.integers(4))}
    return sketch.op(str(rng.choice(["ADD", "SUB", "MUL"])), [other, x], shape, options)


def pad(sketch, x, rng):
    widths = rng.integers(0, 3, (4, 2)) * (rng.random((4, 1)) < [[0.1], [0.8], [0.8], [0.2]])
    shape = (sketch.shape(x) + widths.sum(1)).tolist()
    return sketch.op("PAD", [x, sketch.constant(widths.tolist())], shape, **sketch.scaling(x))


def transpose(sketch, x, rng):
    axes = [0, *rng.permutation([1, 2, 3]).tolist()]
    shape = [sketch.shape(x)[axis] for axis in axes]
    return sketch.op("TRANSPOSE", [x, sketch.constant(axes)], shape, **sketch.scaling(x))


def strided_slice(sketch, x, rng):
    ends = list(sketch.shape(x))
    starts, steps = [int(rng.integers(n // 2 + 1)) for n in ends], rng.choice([1, 1, 2], 4).tolist()
    shape = [len(range(*bounds)) for bounds in zip(starts, ends, steps, strict=True)]
    inputs = [x, *map(sketch.constant, (starts, ends, steps))]
    return sketch.op("STRIDED_SLICE", inputs, shape, {}, **sketch.scaling(x))


def concatenation(sketch, x, rng):
    axis, shape = int(rng.integers(4)), list(sketch.shape(x))
    shape[axis] *= 2
    return sketch.op("CONCATENATION", [x, x], shape, {"axis": axis}, **sketch.scaling(x))


def mean(sketch, x, rng):
    axis, shape = int(rng.integers(4)), list(sketch.shape(x))
    shape[axis] = 1
    return sketch.op("MEAN", [x, sketch.constant([axis])], shape, {"keepDims": True})


MAKERS = [*[convolution] * 4, pool, arithmetic, pad, transpose, strided_slice, concatenation, mean]


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 20, 52, 53])
def test_random_graph(seed, four_threads):
    sketch = Sketch("int8" if seed % 3 else "float32", seed)
    rng = sketch.rng
    tensors = [sketch.input(int(rng.integers(1, 3)), *rng.integers(1, 25, 3).tolist())]
    for _ in range(9):
        source = tensors[-int(rng.integers(min(len(tensors), 3))) - 1]
        tensors.append(MAKERS[rng.integers(len(MAKERS))](sketch, source, rng))
    sketch.check()
