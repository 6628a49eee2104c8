"""Sequences, populations and neurons."""

import numpy as np

from benchmarks.fields.inputs import whole_array

prange = range


def local_alignment(a, b, match, mismatch, gap):
    scores = np.zeros((len(a) + 1, len(b) + 1), np.int32)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            diagonal = scores[i - 1, j - 1] + (match if a[i - 1] == b[j - 1] else mismatch)
            scores[i, j] = max(0, diagonal, scores[i - 1, j] + gap, scores[i, j - 1] + gap)
    return scores.max()


def count_kmers(bases, k):
    counts = np.zeros(4**k, np.int32)
    code = 0
    for i, base in enumerate(bases):
        code = (code << 2 | np.int64(base)) & (4**k - 1)
        if i >= k - 1:
            counts[code] += 1
    return counts


def motif_scores(bases, weights):
    scores = np.zeros(len(bases) - len(weights) + 1)
    for start in prange(len(scores)):
        for offset in range(len(weights)):
            scores[start] += weights[offset, bases[start + offset]]
    return scores


def hamming_distances(reads):
    n = len(reads)
    distances = np.zeros((n, n), np.int32)
    for i in prange(n):
        for j in range(i + 1, n):
            distances[i, j] = distances[j, i] = np.sum(reads[i] != reads[j])
    return distances


@whole_array
def allele_frequencies(genotypes):
    called = genotypes >= 0
    return np.where(called, genotypes, 0).sum(axis=0) / np.maximum(2 * called.sum(axis=0), 1)


def hidden_markov_forward(transitions, emissions, observed):
    belief = np.full(len(transitions), 1 / len(transitions), transitions.dtype)
    log_likelihood = 0.0
    for symbol in observed:
        belief = (belief @ transitions) * emissions[:, symbol]
        total = belief.sum()
        belief /= total
        log_likelihood += np.log(total)
    return log_likelihood


def integrate_and_fire(currents, leak, threshold):
    steps, neurons = currents.shape
    voltage = np.zeros(neurons, currents.dtype)
    spikes = np.zeros(neurons, np.int32)
    for t in range(steps):
        for n in range(neurons):
            voltage[n] += currents[t, n] - leak * voltage[n]
            if voltage[n] > threshold:
                voltage[n] = 0
                spikes[n] += 1
    return spikes


def cases(make):
    size, uniform = make.size, make.uniform

    def bases(*shape):
        return make.integers(4, *shape, dtype="u1")

    yield local_alignment, bases(size(600, 2)), bases(size(700, 2)), 2, -1, -2
    yield count_kmers, bases(size(800_000)), 5
    yield motif_scores, bases(12 + size(100_000)), make.normal(12, 4)
    yield hamming_distances, bases(size(200, 2), 150)
    yield allele_frequencies, make.integers(4, size(500, 2), size(2000, 2), dtype="i1") - 1
    yield hidden_markov_forward, uniform(0, 1, 6, 6), uniform(0, 1, 6, 4), bases(size(10_000))
    yield integrate_and_fire, uniform(0, 0.2, size(1000, 2), size(500, 2)), 0.05, 1.0
