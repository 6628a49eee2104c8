"""Classical machine learning, and detection."""

import math

import numpy as np

from benchmarks.fields.inputs import whole_array

prange = range


def nearest_centres(points, centres):
    labels = np.empty(len(points), np.int32)
    for i in prange(len(points)):
        labels[i] = np.argmin(((centres - points[i]) ** 2).sum(axis=1))
    return labels


def logistic_epoch(features, labels, rate):
    weights = np.zeros(features.shape[1])
    for i in range(len(labels)):
        score = 0.0
        for f in range(len(weights)):
            score += weights[f] * features[i, f]
        error = 1 / (1 + math.exp(-score)) - labels[i]
        for f in range(len(weights)):
            weights[f] -= rate * error * features[i, f]
    return weights


def factorise_ratings(users, items, ratings, start, rate):
    p, q = start.copy(), start.copy()
    for n in range(len(ratings)):
        u, i = users[n], items[n]
        error = ratings[n] - np.dot(p[u], q[i])
        for f in range(p.shape[1]):
            p[u, f], q[i, f] = p[u, f] + rate * error * q[i, f], q[i, f] + rate * error * p[u, f]
    return p, q


def forest_predict(features, columns, thresholds, leaves):
    trees, splits = columns.shape
    out = np.zeros(len(features))
    for i in prange(len(features)):
        for tree in range(trees):
            node = 0
            while node < splits:
                goes_left = features[i, columns[tree, node]] <= thresholds[tree, node]
                node = 2 * node + 1 if goes_left else 2 * node + 2
            out[i] += leaves[tree, node - splits]
    return out / trees


def gradient_histograms(binned, gradients):
    sums = np.zeros((binned.shape[1], 256))
    for f in prange(binned.shape[1]):
        for i in range(binned.shape[0]):
            sums[f, binned[i, f]] += gradients[i]
    return sums


@whole_array
def box_overlaps(a, b):
    width = np.minimum(a[:, None, 2], b[None, :, 2]) - np.maximum(a[:, None, 0], b[None, :, 0])
    height = np.minimum(a[:, None, 3], b[None, :, 3]) - np.maximum(a[:, None, 1], b[None, :, 1])
    shared = np.maximum(width, 0) * np.maximum(height, 0)
    area_a = (a[:, 2] - a[:, 0]) * (a[:, 3] - a[:, 1])
    area_b = (b[:, 2] - b[:, 0]) * (b[:, 3] - b[:, 1])
    return shared / (area_a[:, None] + area_b[None, :] - shared)


@whole_array
def cross_entropy(logits, labels):
    shifted = logits - logits.max(axis=1, keepdims=True)
    log_shares = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return -log_shares[np.arange(len(labels)), labels].mean()


def cases(make):
    size, normal, integers = make.size, make.normal, make.integers
    yield nearest_centres, normal(size(5000), 8), normal(10, 8)
    n = size(30_000)
    yield logistic_epoch, normal(n, 20), integers(2, n), 0.01
    n, users = size(40_000), size(2000)
    start = 0.1 * normal(users, 12)
    yield factorise_ratings, *integers(users, 2, n), make.uniform(1, 5, n), start, 0.005
    forest = integers(16, 20, 63), normal(20, 63, dtype="f4"), normal(20, 64)
    yield forest_predict, normal(size(3000), 16, dtype="f4"), *forest
    n = size(40_000)
    yield gradient_histograms, integers(256, n, 20, dtype="u1"), normal(n, dtype="f4")
    corners = make.uniform(0, 100, 2, size(500, 2), 2, dtype="f4")
    yield box_overlaps, *np.concatenate([corners, corners + 30], axis=2)
    n = size(20_000)
    yield cross_entropy, normal(n, 10, dtype="f4"), integers(10, n, dtype="i8")
