"""Convolutions of float32 or int8 images that already have their borders: the loops, and the
layout of the filters that they read."""

from math import ceil
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hotloop import machine
from hotloop.network import finishing
from hotloop.network.builder import Builder
from hotloop.network.finishing import Finish
from hotloop.network.rounding import ACTIVATIONS, Quantisation, factors_of, storage
from hotloop.network.steps import Slot, each

MAX_UNROLLED_TAPS = 7
FINISH_WORDS = 5  # requantising a vector takes about as long as so many dot products

Pair = tuple[int, int]


class Quantised(NamedTuple):
    input: Quantisation
    filter_scales: NDArray[np.float32]
    output: Quantisation
    rounds_once: bool = False  # as a fully connected layer does


class Convolution(NamedTuple):
    filters: NDArray[Any]  # OHWI
    bias: NDArray[Any]
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    groups: int = 1
    activation: str | None = None
    quantised: Quantised | None = None


class Walk(NamedTuple):
    """How far the input moves with each axis: in rows for the first two, else along a row."""

    y: int
    ky: int
    x: int
    kx: int
    group: int = 0


def convolve(
    rows: Any, filters: Any, starts: Any, out: Any, walk: Walk, finish: Any, *extras: Any
) -> None:
    """A filter's items along a row of pixels come in words, so that one lane reads a whole word."""
    groups, height, width, words, channels, items = filters.shape
    wide = starts.dtype.type
    for n in each(out.shape[0]):
        for y in each(out.shape[1]):
            for x in each(out.shape[2]):
                for group in each(groups):
                    for c in range(channels):
                        total = starts[group * channels + c]
                        for ky in each(height):
                            row = y * walk.y + ky * walk.ky
                            for kx in each(width):
                                first = x * walk.x + kx * walk.kx + group * walk.group
                                for k in each(words):
                                    for item in each(items):
                                        pixel = wide(rows[n, row, first + k * items + item])
                                        total += pixel * wide(filters[group, ky, kx, k, c, item])
                        result = finish(total, group * channels + c, *extras)
                        out[n, y, x, group * channels + c] = out.dtype.type(result)


def convolve_depthwise(
    rows: Any, filters: Any, starts: Any, out: Any, walk: Walk, taps: Any, finish: Any, *extras: Any
) -> None:
    """The loop over `taps` unrolls, so that neighbouring pixels share their loads."""
    wide = starts.dtype.type
    narrow = (
        np.int16 if wide is np.int32 else wide
    )  # integer weights are stored wide, ready for use
    for n in each(out.shape[0]):
        for y in each(out.shape[1]):
            for x in each(out.shape[2]):
                for c in range(out.shape[3]):
                    total = starts[c]
                    for ky in range(filters.shape[0]):
                        for kx in taps:
                            pixel = rows[
                                n, y * walk.y + ky * walk.ky, x * walk.x + kx * walk.kx + c
                            ]
                            total += wide(pixel) * wide(narrow(filters[ky, kx, c]))
                    out[n, y, x, c] = out.dtype.type(finish(total, c, *extras))


def output_and_padding(length: int, taps: int, stride: int, dilation: int) -> tuple[int, Pair]:
    """Along one axis, for the padding called "same"."""
    outputs = -(-length // stride)
    missing = max((outputs - 1) * stride + (taps - 1) * dilation + 1 - length, 0)
    return outputs, (missing // 2, missing - missing // 2)


def convolution_call(
    builder: Builder, layer: Convolution, image: Slot, out: Slot
) -> tuple[Any, ...]:
    """A step's function and arguments. Both slots are NHWC, with dense rows."""
    finish = _finish(layer)
    outputs, height, width, inputs = layer.filters.shape
    if (height, width, *layer.stride) == (1, 1, 1, 1) and image.is_dense() and out.is_dense():
        pixels = out.shape[0] * out.shape[1] * out.shape[2]
        image, out = (slot.reshaped((1, 1, pixels, slot.shape[3])) for slot in (image, out))
    is_depthwise = inputs == 1 and outputs == layer.groups > 1 and width <= MAX_UNROLLED_TAPS
    pixel_items = image.shape[3]
    pixels = _pixels_at_once(layer, out.shape[2], is_depthwise)
    finish = finish.repeated(pixels)
    out = out.reshaped((out.shape[2] // pixels, pixels * outputs), kept_axes=2)
    x, kx = pixels * layer.stride[1] * pixel_items, layer.dilation[1] * pixel_items
    walk = Walk(layer.stride[0], layer.dilation[0], x, kx, inputs)
    function: Any
    if is_depthwise:
        function, how = convolve_depthwise, (walk, tuple(range(width)))
        filters = np.tile(layer.filters[..., 0].transpose(1, 2, 0), pixels)
        filters, spare = filters.astype(finish.starts.dtype), 0
    else:
        filters, spare = _in_words(layer, pixels)
        function, how = convolve, (walk,)  # type: ignore[assignment]
    rows = image.reshaped((image.shape[2] * pixel_items + spare,), kept_axes=2)
    arrays = rows, builder.constant(filters), builder.constant(finish.starts), out
    table = builder.constant(finish.table)
    return function, *arrays, *how, finish.function, table, *finish.options


def _is_one_run(layer: Convolution) -> bool:
    """Whether what a row of a filter reads is all adjacent."""
    return layer.groups == 1 and (layer.dilation[1] == 1 or layer.filters.shape[2] == 1)


def _pixels_at_once(layer: Convolution, width: int, is_depthwise: bool) -> int:
    """With few channels, neighbouring output pixels fill a vector as if they were one."""
    outputs, height, taps, inputs = layer.filters.shape
    lanes = machine.current().vector_bytes // 4
    if is_depthwise:
        can_merge = layer.stride[1] == 1
    else:  # the filters gain zeros, which would turn an infinite float into NaN
        can_merge = bool(layer.quantised) and _is_one_run(layer)

    def cost(pixels: int) -> float:
        run = ((pixels - 1) * layer.stride[1] + taps) * inputs
        words = 0 if is_depthwise else height * ceil(run / storage().word_items)
        return float(ceil(pixels * outputs / lanes) * (words + FINISH_WORDS) / pixels)

    return min((n for n in (1, 2, 4) if n == 1 or (can_merge and width % n == 0)), key=cost)


def _in_words(layer: Convolution, pixels: int) -> tuple[NDArray[Any], int]:
    """The filters as `convolve` reads them, and how many zeros complete each run's last word."""
    filters, items = layer.filters, 1
    if layer.quantised:
        filters, items = filters.astype(storage().filter_dtype), storage().word_items
    if pixels > 1:
        gaps = [n * layer.stride[1] for n in range(pixels)]
        shifts = (((0, 0), (0, 0), (gap, gaps[-1] - gap), (0, 0)) for gap in gaps)
        filters = np.concatenate([np.pad(filters, widths) for widths in shifts])
    outputs, height, width, _ = filters.shape
    runs = filters.reshape(outputs, height, 1 if _is_one_run(layer) else width, -1)
    spare = -runs.shape[-1] % items
    runs = np.pad(runs, ((0, 0), (0, 0), (0, 0), (0, spare)))
    words = runs.reshape(layer.groups, outputs // layer.groups, *runs.shape[1:3], -1, items)
    return words.transpose(0, 2, 3, 4, 1, 5), spare


def _finish(layer: Convolution) -> Finish:
    if layer.quantised is None:
        limits = ACTIVATIONS[layer.activation]
        return Finish(layer.bias, finishing.activated, np.zeros(1, np.float32), limits)
    source, filter_scales, result, rounds_once = layer.quantised
    weights = layer.filters.reshape(len(layer.filters), -1).astype(np.int64)
    positive, negative = np.maximum(weights, 0).sum(1), np.minimum(weights, 0).sum(1)
    offset = storage().offset
    # Borders hold the zero point, so its share of every sum is the same.
    centred = layer.bias - source.zero_point * (positive + negative)
    starts = centred - offset * (positive + negative)
    zero = result.zero_point + offset
    low, high = (limit + offset for limit in result.limits(layer.activation))
    reals = np.broadcast_to(source.scale * filter_scales.astype(float) / result.scale, len(weights))
    if rounds_once:
        return Finish(starts.astype(np.int32), finishing.rounded_once, reals, (zero, low, high))
    sums = centred + np.array([127 * negative - 128 * positive, 127 * positive - 128 * negative])
    return finishing.requantising(starts, sums, factors_of(reals), zero, (low, high))
