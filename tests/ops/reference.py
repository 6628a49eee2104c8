"""Convolution in NumPy, in float64."""

import numpy as np


def pair(value):
    return value if isinstance(value, tuple) else (value, value)


def convolved(x, w, bias=None, *, stride=1, padding=0, dilation=1, groups=1, activation=None):
    strides, dilations = pair(stride), pair(dilation)
    spans = [(size - 1) * d + 1 for size, d in zip(w.shape[1:3], dilations, strict=True)]
    if padding == "same":
        lengths = zip(x.shape[1:3], strides, spans, strict=True)
        totals = [max((-(-n // s) - 1) * s + span - n, 0) for n, s, span in lengths]
        padding = tuple((total // 2, total - total // 2) for total in totals)
    sides = [pair(side) for side in pair(0 if padding == "valid" else padding)]
    image = np.pad(x.astype(np.float64), [(0, 0), *sides, (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(image, spans, (1, 2))
    windows = windows[:, :: strides[0], :: strides[1], :, :: dilations[0], :: dilations[1]]
    windows = windows.reshape(*windows.shape[:3], groups, w.shape[3], *w.shape[1:3])
    filters = w.astype(np.float64).reshape(groups, len(w) // groups, *w.shape[1:])
    with np.errstate(invalid="ignore"):
        y = np.einsum("nyxgcij,goijc->nyxgo", windows, filters, optimize=True)
    y = y.reshape(*y.shape[:3], len(w)) + (0 if bias is None else bias)
    return {None: y, "relu": np.maximum(y, 0), "relu6": np.clip(y, 0, 6)}[activation]
