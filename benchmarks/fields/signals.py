"""Signal processing: audio, radio and time series."""

import cmath
import math

import numpy as np

from benchmarks.fields.inputs import whole_array

prange = range


def causal_fir(x, taps):
    y = np.zeros_like(x)
    for n in prange(len(x)):
        for k in range(len(taps)):
            if n - k >= 0:
                y[n] += taps[k] * x[n - k]
    return y


def biquad_cascade(sos, x):
    y = np.empty_like(x)
    state = np.zeros((sos.shape[0], 2), x.dtype)
    for n in range(len(x)):
        value = x[n]
        for s in range(sos.shape[0]):
            out = sos[s, 0] * value + state[s, 0]
            state[s, 0] = sos[s, 1] * value - sos[s, 4] * out + state[s, 1]
            state[s, 1] = sos[s, 2] * value - sos[s, 5] * out
            value = out
        y[n] = value
    return y


def lms_filter(x, desired, order, step):
    weights = np.zeros(order)
    error = np.zeros(len(x))
    for n in range(order, len(x)):
        window = x[n - order : n]
        error[n] = desired[n] - np.sum(weights * window)
        weights += step * error[n] * window
    return error


def radix2_fft(x):
    n = len(x)
    a = x.copy()
    j = 0
    for i in range(1, n):
        bit = n >> 1
        while j & bit:
            j ^= bit
            bit >>= 1
        j |= bit
        if i < j:
            a[i], a[j] = a[j], a[i]
    twiddles = np.exp(-2j * np.pi * np.arange(n // 2) / n)
    size = 2
    while size <= n:
        half, step = size // 2, n // size
        for start in range(0, n, size):
            for k in range(half):
                t = twiddles[k * step] * a[start + k + half]
                a[start + k + half] = a[start + k] - t
                a[start + k] += t
        size *= 2
    return a


def goertzel_bank(x, frequencies):
    power = np.empty(len(frequencies))
    for f in prange(len(frequencies)):
        coefficient = 2 * math.cos(2 * math.pi * frequencies[f])
        s1 = s2 = 0.0
        for sample in x:
            s1, s2 = sample + coefficient * s1 - s2, s1
        power[f] = s1 * s1 + s2 * s2 - coefficient * s1 * s2
    return power


def beamform(snapshots, angles):
    sensors, samples = snapshots.shape
    power = np.zeros(len(angles))
    for a in prange(len(angles)):
        steering = np.exp(-1j * np.pi * np.arange(sensors) * np.sin(angles[a]))
        for t in range(samples):
            total = 0j
            for s in range(sensors):
                total += steering[s].conjugate() * snapshots[s, t]
            power[a] += abs(total) ** 2
    return power / samples


def mix_down(iq, cycles_per_sample):
    out = np.empty_like(iq)
    for n in prange(len(iq)):
        out[n] = iq[n] * cmath.exp(-2j * math.pi * cycles_per_sample * n)
    return out


@whole_array
def fm_demodulate(iq):
    return np.angle(iq[1:] * np.conj(iq[:-1]))


@whole_array
def decibels(spectrum, floor):
    level = 10 * np.log10(np.maximum(spectrum.real**2 + spectrum.imag**2, 1e-10))
    return np.maximum(level, level.max() - floor)


def resample_linear(x, ratio):
    y = np.empty(int((len(x) - 1) * ratio), x.dtype)
    for i in prange(len(y)):
        position = i / ratio
        left = int(position)
        fraction = position - left
        y[i] = (1 - fraction) * x[left] + fraction * x[left + 1]
    return y


def frame_features(x, length, hop):
    frames = max(0, (len(x) - length) // hop + 1)
    features = np.empty((frames, 2))
    for f in prange(frames):
        frame = x[f * hop : f * hop + length]
        features[f, 0] = np.sqrt(np.mean(frame**2))
        features[f, 1] = np.sum(frame[1:] * frame[:-1] < 0)
    return features


def cases(make):
    size, normal = make.size, make.normal
    sos = np.tile([0.2, 0.4, 0.2, 1.0, -0.4, 0.2], (4, 1))
    yield causal_fir, normal(size(60_000), dtype="f4"), normal(31, dtype="f4")
    yield biquad_cascade, sos, normal(size(100_000))
    yield lms_filter, *normal(2, size(30_000)), 16, 0.01
    yield radix2_fft, normal(2 ** size(30_000).bit_length(), dtype="c16")
    yield goertzel_bank, normal(size(8000, 2)), make.uniform(0.05, 0.45, size(60, 2))
    yield beamform, normal(8, size(600, 2), dtype="c16"), np.linspace(-1, 1, size(180, 2))
    yield mix_down, normal(size(100_000), dtype="c8"), 0.0123
    yield fm_demodulate, normal(size(100_000), dtype="c8")
    yield decibels, normal(size(513, 2), size(300, 2), dtype="c8"), 80.0
    yield resample_linear, normal(size(400_000), dtype="f4"), 48 / 44.1
    yield frame_features, normal(400 + size(400_000), dtype="f4"), 400, 160
