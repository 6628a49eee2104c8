import pickle

import numpy as np
import pytest
from reference import convolved

import hotloop
from hotloop.ops import choosing, winograd
from hotloop.ops.convolutions import convolve, prepare

rng = np.random.default_rng(0)


def small_integers(*shape, dtype="f"):
    """Their sums are exact in any order."""
    return rng.integers(-3, 4, shape).astype(dtype)


def error(result, exact):
    return np.abs(result - exact).max() / np.abs(exact).max()


LAYERS = {
    "same, a panel and a rest": ((2, 9, 10, 8), (70, 3, 3, 8), {"padding": "same"}),
    "even and strided": ((1, 11, 8, 3), (5, 2, 4, 3), {"padding": "same", "stride": (2, 3)}),
    "dilated": ((1, 12, 9, 5), (64, 3, 2, 5), {"dilation": 2, "padding": ((3, 0), (1, 5))}),
    "pointwise groups": ((2, 5, 7, 12), (9, 1, 1, 4), {"groups": 3, "activation": "relu6"}),
    "pointwise, padded": ((1, 3, 3, 4), (6, 1, 1, 4), {"padding": (0, 2)}),
    "long stride": ((1, 30, 25, 2), (3, 3, 3, 2), {"stride": 11, "padding": "valid"}),
    "depthwise": ((2, 9, 15, 37), (37, 3, 3, 1), {"groups": 37, "padding": 1}),
    "one channel": ((2, 9, 21, 1), (1, 3, 4, 1), {"padding": "same", "dilation": (1, 2)}),
    "one input": ((1, 6, 7, 1), (5, 3, 3, 1), {"padding": 1}),
    "few channels": ((1, 9, 8, 3), (3, 5, 3, 1), {"groups": 3, "stride": (2, 1), "padding": 2}),
    "narrow groups": ((2, 6, 7, 51), (34, 3, 2, 3), {"groups": 17, "stride": 2, "padding": 1}),
    "long sums": (
        (2, 4, 6, 70),
        (9, 2, 3, 70),
        {"padding": (3, 1), "stride": 2, "dilation": (2, 1)},
    ),
    "no inputs": ((1, 4, 5, 0), (3, 2, 2, 0), {}),
    "multiplier": ((1, 9, 8, 6), (18, 5, 2, 1), {"groups": 6, "stride": 2, "padding": "same"}),
}


@pytest.mark.parametrize("name", LAYERS)
def test_options(name):
    x_shape, w_shape, options = LAYERS[name]
    x, w, bias = small_integers(*x_shape), small_integers(*w_shape), small_integers(w_shape[0])
    expected = convolved(x, w, bias, **options).astype("f")
    for result in (
        hotloop.conv2d(x, w, bias, **options),
        hotloop.Conv2d(w, bias, algorithm="direct", **options)(x),
    ):
        np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("images", [1, 3, 7])
def test_tasks_share_the_padding_by_rows_or_by_images(images, monkeypatch):
    monkeypatch.setattr("hotloop.ops.direct.CORES", 3)
    x, w = small_integers(images, 41, 38, 8), small_integers(32, 3, 3, 8)
    options = {"padding": ((4, 1), (0, 2))}
    result = hotloop.Conv2d(w, algorithm="direct", **options)(x)
    np.testing.assert_array_equal(result, convolved(x, w, **options))


def test_random_geometry():
    """Stride and dilation are one, two or three, so that only a few variants compile."""
    for _ in range(12):
        groups, step = int(rng.choice([1, 2])), int(rng.integers(1, 3))
        x = small_integers(2, *rng.integers(7, 12, 2), groups * int(rng.choice([1, 3])))
        w = small_integers(4, *rng.integers(2, 5, 2), x.shape[3] // groups)
        padding = tuple(tuple(map(int, rng.integers(0, 4, 2))) for _ in range(2))
        options = {"stride": step, "dilation": 3 - step, "groups": groups, "padding": padding}
        np.testing.assert_array_equal(hotloop.conv2d(x, w, **options), convolved(x, w, **options))


def test_strided_float64_arrays_and_an_output_that_is_the_input():
    x, w = small_integers(1, 6, 14, 4, dtype="d"), small_integers(4, 3, 3, 4, dtype="d")
    view, layer = x[:, ::-1, ::2], hotloop.Conv2d(w, padding=1)
    expected = convolved(view, w, padding=1)
    assert layer(view, out=view) is view
    np.testing.assert_allclose(view, expected, atol=1e-11)


def test_swapped_bytes():
    x, w = small_integers(1, 6, 7, 4), small_integers(4, 3, 3, 4)
    result = hotloop.conv2d(x.astype(">f4"), w.astype(">f4"), padding=1)
    np.testing.assert_array_equal(result, convolved(x, w, padding=1))


@pytest.mark.parametrize("shape", [(0, 5, 5, 2), (1, 0, 5, 2), (1, 5, 0, 2)])
def test_empty_images(shape):
    w = small_integers(3, 3, 3, 2)
    layer = hotloop.Conv2d(w, padding="same", algorithm="winograd")
    for result in (
        layer(np.ones(shape, "f")),
        hotloop.conv2d(np.ones(shape, "f"), w, padding="same"),
    ):
        assert result.shape == (*shape[:3], 3)


@pytest.mark.parametrize(("channels", "groups"), [(2, 1), (2, 2), (16, 16)])
def test_padding_is_zeros_even_to_an_infinite_weight(channels, groups):
    x, w = np.ones((1, 4, 4, channels), "f"), np.ones((channels, 3, 3, channels // groups), "f")
    w[:, 0, 0] = np.inf
    expected = np.full(x.shape, np.inf)
    expected[:, 0] = expected[:, :, 0] = np.nan
    np.testing.assert_array_equal(hotloop.conv2d(x, w, padding=1, groups=groups), expected)
    np.testing.assert_array_equal(hotloop.Conv2d(w, padding=1, groups=groups)(x), expected)


def test_a_skipped_term_is_not_a_zero_term():
    from benchmarks.loops import convolution

    x, w, out = (
        np.ones((1, 8, 8, 16), "f"),
        np.ones((16, 3, 3, 16), "f"),
        np.zeros((1, 8, 8, 16), "f"),
    )
    w[:, 0, 0] = np.inf
    hotloop.kernel(convolution)(x, w, out)
    assert np.isfinite(out[:, 0]).all() and np.isfinite(out[:, :, 0]).all()
    assert np.isposinf(out[:, 1:, 1:]).all()


@pytest.mark.parametrize("outputs", winograd.POINTS)
def test_the_transforms_convolve(outputs):
    pixels, taps = rng.standard_normal(outputs + 2), rng.standard_normal(3)
    products = np.array(winograd.spread(pixels)) * (winograd.filter_transform(outputs) @ taps)
    np.testing.assert_allclose(winograd.gather(products), np.correlate(pixels, taps))


def test_winograd_keeps_its_bound_on_any_size():
    w, bias = rng.standard_normal((70, 3, 3, 20), "f"), rng.standard_normal(70, "f")
    options = {"padding": ((2, 0), (1, 3)), "activation": "relu"}
    layer = hotloop.Conv2d(w, bias, algorithm="winograd", **options)
    for shape in [(1, 1, 1), (3, 9, 6), (2, 75, 70), (70, 6, 7)]:
        x = rng.random((*shape, 20), "f")
        assert 0 < error(layer(x), convolved(x, w, bias, **options)) < 1e-5


@pytest.mark.parametrize("inputs", [768, 4096])
def test_winograd_keeps_its_bound_on_long_sums(inputs):
    x, w = (
        rng.standard_normal((1, 16, 16, inputs), "f"),
        rng.standard_normal((64, 3, 3, inputs), "f"),
    )
    assert error(hotloop.Conv2d(w, algorithm="winograd")(x), convolved(x, w)) < 1e-5


def test_auto_gives_the_direct_answer_where_an_input_is_not_finite():
    x, w = rng.standard_normal((1, 16, 16, 64), "f"), rng.standard_normal((64, 3, 3, 64), "f")
    auto, direct = (
        hotloop.Conv2d(w, padding=1, activation="relu", algorithm=name)
        for name in ("auto", "direct")
    )
    assert not np.array_equal(auto(x), direct(x))
    for (y, column), value in zip(np.ndindex(6, 6), [np.inf, np.nan, -np.inf] * 12, strict=True):
        spoilt = x.copy()
        spoilt[0, 10 + y, 10 + column, 5] = value
        np.testing.assert_array_equal(auto(spoilt), direct(spoilt))


def test_auto_is_direct_where_transforms_cost_more_than_they_save():
    assert not prepare(np.ones((64, 3, 3, 3), "f")).transformed
    prices = prepare(np.ones((64, 3, 3, 64), "f")).prices
    for side, is_direct in ((3, True), (30, False)):
        best = min(prices, key=lambda price: choosing.cycles(price, (1, side, side)))
        assert (best.side == 1) == is_direct


def test_layers_inside_a_kernel():
    w, x = small_integers(4, 3, 3, 4), small_integers(1, 6, 6, 4)
    first = hotloop.Conv2d(w, padding=1, activation="relu", algorithm="direct")
    second = prepare(w, stride=2)

    @hotloop.kernel
    def network(x):
        return convolve(first(x), second, lambda value: -value)

    expected = -convolved(convolved(x, w, padding=1, activation="relu"), w, stride=2)
    np.testing.assert_array_equal(network(x), expected)


def test_a_layer_keeps_its_own_filters_and_is_a_kernel():
    w, x = small_integers(16, 3, 3, 16), small_integers(1, 8, 8, 16)
    layer, expected = hotloop.Conv2d(w, algorithm="winograd"), convolved(x, w)
    w[...] = 0
    assert error(pickle.loads(pickle.dumps(layer))(x), expected) < 1e-5
    assert layer.check(x).ok
    assert layer.explain(x).planned.seconds > 0
    assert "winograd.py" in str(layer.profile(x))


X, W = np.ones((1, 5, 5, 4), "f"), np.ones((6, 3, 3, 4), "f")
REFUSED = [
    ({"x": X[0]}, ValueError, r"x has shape \(5, 5, 4\); expected \(N, H, W, 4\)"),
    (
        {"x": X[..., :3]},
        ValueError,
        r"\(1, 5, 5, 3\); expected \(N, H, W, 4\) for w of \(6, 3, 3, 4\)",
    ),
    ({"x": X[:, :2]}, ValueError, r"\(1, 2, 5, 4\); expected an image that holds .* \(3, 3\)"),
    ({"x": X.astype("d")}, TypeError, "x is float64; expected float32"),
    ({"w": W[0]}, ValueError, r"w has shape \(3, 3, 4\)"),
    ({"w": W.astype("i")}, TypeError, "w is int32"),
    ({"bias": np.ones(5, "f")}, ValueError, r"bias has shape \(5,\); expected \(6,\)"),
    ({"out": X.copy()}, ValueError, r"out has shape \(1, 5, 5, 4\); expected \(1, 3, 3, 6\)"),
    ({"stride": 0}, ValueError, "stride is 0; expected at least 1"),
    ({"dilation": 1.5}, TypeError, "dilation is 1.5; expected an integer"),
    ({"padding": -1}, ValueError, "padding is -1"),
    ({"padding": "full"}, ValueError, "padding is 'full'"),
    ({"groups": 4}, ValueError, "groups is 4; expected a divisor"),
    ({"activation": "tanh"}, ValueError, "activation is 'tanh'"),
]


@pytest.mark.parametrize(("change", "kind", "message"), REFUSED)
def test_bad_arguments(change, kind, message):
    arguments = {"x": X, "w": W, "out": None} | change
    with pytest.raises(kind, match=message):
        hotloop.conv2d(**arguments)
    x, out = arguments.pop("x"), arguments.pop("out")
    with pytest.raises(kind, match=message):
        hotloop.Conv2d(**arguments)(x, out)


def test_a_layer_refuses_an_activation_that_cannot_be_called():
    with pytest.raises(TypeError, match="activation is 3"):
        hotloop.Conv2d(W, activation=3)


def test_winograd_is_refused_where_it_does_not_apply():
    with pytest.raises(ValueError, match="needs 3 by 3 filters"):
        hotloop.Conv2d(W, stride=2, algorithm="winograd")


@pytest.mark.parametrize("side", [8, 43])
def test_winograd_gives_the_same_bits_on_any_threads(side):
    """Threads share the channels of a small image, and the rows of a large one. The last task has
    sizes of its own, so a worker may be the first to need its code."""
    x, w = rng.standard_normal((1, side, side, 99), "f"), rng.standard_normal((200, 3, 3, 99), "f")
    layer, threads = hotloop.Conv2d(w, padding=1, algorithm="winograd"), hotloop.get_num_threads()
    try:
        results = [(hotloop.set_num_threads(count), layer(x))[1] for count in (4, 1, 2)]
    finally:
        hotloop.set_num_threads(threads)
    assert error(results[0], convolved(x, w, padding=1)) < 1e-5
    assert len({result.tobytes() for result in results}) == 1
