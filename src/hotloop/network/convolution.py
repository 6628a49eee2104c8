"""Convolutions of float32 or int8 images that already have their borders: the loops, and the
layout of the filters that they read."""

from math import ceil, prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hotloop.network import finishing
from hotloop.network.builder import Builder
from hotloop.network.elementwise import add_elementwise, same
from hotloop.network.finishing import Finish
from hotloop.network.rounding import ACTIVATIONS, Quantisation
from hotloop.network.steps import Slot, each, with_axes_merged
from hotloop.network.target import storage, target

MAX_UNROLLED_TAPS = 7
PANEL_OUTPUTS = 64  # the widest register tile
FINISH_WORDS = 5  # requantising a vector takes about as long as so many dot products
FEWEST_PIXELS_FOR_WIDE_FILTERS = 4  # fewer wait for the filters, and have time to widen them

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

    def part(self, first: int, stop: int) -> "Convolution":
        """For only those outputs."""
        quantised = self.quantised
        if quantised:
            scales = np.broadcast_to(quantised.filter_scales, len(self.filters))
            quantised = quantised._replace(filter_scales=scales[first:stop])
        filters, bias = self.filters[first:stop], self.bias[first:stop]
        return self._replace(filters=filters, bias=bias, quantised=quantised)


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
    """Given `taps`, the loop over them unrolls, so that neighbouring pixels share their loads."""
    wide = starts.dtype.type
    narrow = np.int16 if wide is np.int32 else wide  # integers are stored wide, ready for use
    for n in each(out.shape[0]):
        for y in each(out.shape[1]):
            for x in each(out.shape[2]):
                for c in range(out.shape[3]):
                    total = starts[c]
                    for ky in range(filters.shape[0]):
                        for kx in taps or range(filters.shape[1]):
                            pixel = rows[
                                n, y * walk.y + ky * walk.ky, x * walk.x + kx * walk.kx + c
                            ]
                            total += wide(pixel) * wide(narrow(filters[ky, kx, c]))
                    out[n, y, x, c] = out.dtype.type(finish(total, c, *extras))


def add_convolution(builder: Builder, layer: Convolution, image: Slot, out: Slot) -> None:
    """Both slots are NHWC, with dense rows."""
    outputs, _, _, inputs = layer.filters.shape
    if inputs == 1 and 1 < layer.groups < outputs:  # with its channels repeated, it is depthwise
        repeated = builder.array((*image.shape, outputs // layer.groups), image.dtype)
        add_elementwise(builder, repeated, same, [image.reshaped((1,), kept_axes=4)])
        image, layer = repeated.reshaped((outputs,), kept_axes=3), layer._replace(groups=outputs)
    # Large filters are cut into runs of outputs, so that a register tile reads them in order.
    is_small = are_small(layer.filters.nbytes)
    width = outputs if is_small or layer.groups > 1 else min(PANEL_OUTPUTS, outputs)
    bands = builder.band_count(out) if is_small else 1
    image, out = in_bands(layer, image, out, bands)
    whole = outputs // width * width
    for first, stop in ((0, whole), (whole, outputs)):
        if first < stop:
            part = out.window((0, 0, 0, first), (*out.shape[:3], stop - first))
            panels = max((stop - first) // width, 1)
            call = convolution_call(builder, layer.part(first, stop), image, part, panels)
            builder.add(*call, bands=bands)


def are_small(filter_bytes: int) -> bool:
    """Whether each core can keep all of a layer's filters while it works."""
    return filter_bytes <= target().caches[1].size_bytes // 4


def in_bands(layer: Convolution, image: Slot, out: Slot, bands: int) -> tuple[Slot, Slot]:
    if bands == 1:
        return image, out
    rows, stride = out.shape[1] // bands, layer.stride[0]
    span = (rows - 1) * stride + (layer.filters.shape[1] - 1) * layer.dilation[0] + 1
    return image.band(span, rows * stride), out.band(rows, rows)


def convolution_call(
    builder: Builder, layer: Convolution, image: Slot, out: Slot, panels: int = 1
) -> tuple[Any, ...]:
    """A step's function and arguments."""
    finish = _finish(layer)
    outputs, height, width, inputs = layer.filters.shape
    if (height, width, *layer.stride) == (1, 1, 1, 1):
        image, out = _in_one_row(image, out)
    is_depthwise = inputs == 1 and outputs == layer.groups > 1
    pixel_items, pixels = image.shape[3], 1
    if panels == 1 and out.is_dense(2):
        pixels = _pixels_at_once(layer, out.shape[2], is_depthwise)
        out = out.reshaped((out.shape[2] // pixels, pixels * outputs), kept_axes=2)
    finish = finish.repeated(pixels)
    x, kx = pixels * layer.stride[1] * pixel_items, layer.dilation[1] * pixel_items
    walk = Walk(layer.stride[0], layer.dilation[0], x, kx, inputs if panels == 1 else 0)
    function: Any = convolve_depthwise if is_depthwise else convolve
    how: tuple[Any, ...] = (walk,)
    if is_depthwise:
        how = walk, tuple(range(width)) if width <= MAX_UNROLLED_TAPS else ()
        filters = np.tile(layer.filters[..., 0].transpose(1, 2, 0), pixels)
        filters, spare = filters.astype(finish.starts.dtype), 0
    else:
        filters, spare = _in_words(layer, pixels, panels)
        if layer.quantised and prod(out.shape[:3]) >= FEWEST_PIXELS_FOR_WIDE_FILTERS:
            filters = filters.astype(storage().filter_dtype)
    rows = image.reshaped((image.shape[2] * pixel_items + spare,), kept_axes=2)
    arrays = rows, builder.constant(filters), builder.constant(finish.starts), out
    table = builder.constant(finish.table)
    return function, *arrays, *how, finish.function, table, *finish.options


def _in_one_row(*slots: Slot) -> tuple[Slot, ...]:
    """The images as one long row, which fills the tiles best, if their pixels are evenly spaced."""
    pixels = with_axes_merged([slot.window((0,) * 4, (*slot.shape[:3], 1)) for slot in slots])
    if len(pixels[0].shape) != 1 or not slots[0].is_dense():
        return slots
    return tuple(
        slot._replace(
            shape=(1, 1, *row.shape, slot.shape[3]), strides=(0, 0, *row.strides, slot.strides[3])
        )
        for slot, row in zip(slots, pixels, strict=True)
    )


def _is_one_run(layer: Convolution) -> bool:
    """Whether what a row of a filter reads is all adjacent."""
    return layer.groups == 1 and (layer.dilation[1] == 1 or layer.filters.shape[2] == 1)


def _pixels_at_once(layer: Convolution, width: int, is_depthwise: bool) -> int:
    """With few channels, neighbouring output pixels fill a vector as if they were one."""
    outputs, height, taps, inputs = layer.filters.shape
    lanes = target().vector_bytes // 4
    if is_depthwise:
        can_merge = layer.stride[1] == 1
    else:  # the filters gain zeros, which would turn an infinite float into NaN
        can_merge = bool(layer.quantised) and _is_one_run(layer)

    def cost(pixels: int) -> float:
        run = ((pixels - 1) * layer.stride[1] + taps) * inputs
        words = 0 if is_depthwise else height * ceil(run / storage().word_items)
        return float(ceil(pixels * outputs / lanes) * (words + FINISH_WORDS) / pixels)

    return min((n for n in (1, 2, 4) if n == 1 or (can_merge and width % n == 0)), key=cost)


def _in_words(layer: Convolution, pixels: int, panels: int) -> tuple[NDArray[Any], int]:
    """The filters as `convolve` reads them, and how many zeros complete each run's last word."""
    filters, items = layer.filters, storage().word_items if layer.quantised else 1
    if pixels > 1:
        gaps = [n * layer.stride[1] for n in range(pixels)]
        shifts = (((0, 0), (0, 0), (gap, gaps[-1] - gap), (0, 0)) for gap in gaps)
        filters = np.concatenate([np.pad(filters, widths) for widths in shifts])
    outputs, height, width, _ = filters.shape
    runs = filters.reshape(outputs, height, 1 if _is_one_run(layer) else width, -1)
    spare = -runs.shape[-1] % items
    runs = np.pad(runs, ((0, 0), (0, 0), (0, 0), (0, spare)))
    groups = layer.groups * panels
    words = runs.reshape(groups, outputs // groups, *runs.shape[1:3], -1, items)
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
    sums = centred + np.array([127 * negative - 128 * positive, 127 * positive - 128 * negative])
    return finishing.requantising(starts, sums, reals, zero, (low, high), rounds_once)
