"""Pipelines of several stages in plain NumPy. JAX runs the same source."""

import numpy as np


def blur(x):
    rows = (x[:, :-2] + x[:, 1:-1] + x[:, 2:]) / 3
    return (rows[:-2] + rows[1:-1] + rows[2:]) / 3


def _box(a):
    rows = a[:, :-2] + a[:, 1:-1] + a[:, 2:]
    return rows[:-2] + rows[1:-1] + rows[2:]


def harris(x):
    dx = x[:-2, 2:] + 2 * x[1:-1, 2:] + x[2:, 2:] - x[:-2, :-2] - 2 * x[1:-1, :-2] - x[2:, :-2]
    dy = x[2:, :-2] + 2 * x[2:, 1:-1] + x[2:, 2:] - x[:-2, :-2] - 2 * x[:-2, 1:-1] - x[:-2, 2:]
    xx, yy, xy = _box(dx * dx), _box(dy * dy), _box(dx * dy)
    trace = xx + yy
    return xx * yy - xy * xy - trace * trace / 25


def diffusion(x, rate):
    """Fourth order: the divergence of the fluxes of a Laplacian."""
    laplacian = 4 * x[1:-1, 1:-1] - (x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2])
    down = laplacian[1:, 1:-1] - laplacian[:-1, 1:-1]
    across = laplacian[1:-1, 1:] - laplacian[1:-1, :-1]
    divergence = down[1:] - down[:-1] + across[:, 1:] - across[:, :-1]
    return x[2:-2, 2:-2] - rate[2:-2, 2:-2] * divergence


def softmax(x):
    powers = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return powers / np.sum(powers, axis=-1, keepdims=True)


def layer_norm(x, gain, bias):
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = (centred * centred).mean(axis=-1, keepdims=True)
    return centred / np.sqrt(variance + 1e-5) * gain + bias


def normal_product(a, x):
    return a.T @ (a @ x)
