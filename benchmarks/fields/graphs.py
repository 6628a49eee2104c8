"""Graphs, as compressed rows, edge lists and dense matrices."""

import numpy as np

from benchmarks.fields.inputs import whole_array

prange = range


def pagerank(indptr, indices, damping, rounds):
    n = len(indptr) - 1
    degree = np.maximum(np.diff(indptr), 1)
    rank = np.full(n, 1 / n)
    for _ in range(rounds):
        share = rank / degree
        for v in prange(n):
            rank[v] = (1 - damping) / n + damping * share[indices[indptr[v] : indptr[v + 1]]].sum()
    return rank


def count_triangles(indptr, indices):
    total = 0
    for u in prange(len(indptr) - 1):
        for v in indices[indptr[u] : indptr[u + 1]]:
            i, j = indptr[u], indptr[v]
            while i < indptr[u + 1] and j < indptr[v + 1]:
                if indices[i] == indices[j]:
                    total += 1
                if indices[i] < indices[j]:
                    i += 1
                else:
                    j += 1
    return total


def bellman_ford(sources, targets, lengths, n):
    distance = np.full(n, np.inf)
    distance[sources[0]] = 0
    for _ in range(n):
        changed = False
        for u, v, length in zip(sources, targets, lengths):  # noqa: B905
            if distance[u] + length < distance[v]:
                distance[v] = distance[u] + length
                changed = True
        if not changed:
            break
    return np.minimum(distance, 1e3)


def dense_dijkstra(lengths):
    n = len(lengths)
    distance = np.full(n, np.inf)
    done = np.zeros(n, np.bool_)
    distance[0] = 0
    for _ in range(n):
        u, nearest = -1, np.inf
        for v in range(n):
            if not done[v] and distance[v] < nearest:
                u, nearest = v, distance[v]
        done[u] = True
        for v in range(n):
            if distance[u] + lengths[u, v] < distance[v]:
                distance[v] = distance[u] + lengths[u, v]
    return distance


@whole_array
def prim(lengths):
    n = len(lengths)
    reach = lengths[0].copy()
    inside = np.zeros(n, np.bool_)
    inside[0] = True
    total = 0.0
    for _ in range(n - 1):
        v = np.argmin(np.where(inside, np.inf, reach))
        total += reach[v]
        inside[v] = True
        reach = np.minimum(reach, lengths[v])
    return total


def best_two_opt_move(tour, lengths):
    n = len(tour)
    best, best_i, best_j = 0.0, 0, 0
    for i in range(1, n - 2):
        for j in range(i + 1, n - 1):
            a, b, c, d = tour[i - 1], tour[i], tour[j], tour[j + 1]
            gain = lengths[a, b] + lengths[c, d] - lengths[a, c] - lengths[b, d]
            if gain > best:
                best, best_i, best_j = gain, i, j
    return best_i, best_j


def aggregate_neighbours(indptr, indices, features):
    out = np.zeros_like(features)
    for v in prange(len(out)):
        for k in range(indptr[v], indptr[v + 1]):
            out[v] += features[indices[k]]
        out[v] /= max(indptr[v + 1] - indptr[v], 1)
    return out


def edges_to_rows(sources, targets, n):
    indptr = np.zeros(n + 1, np.int32)
    for u in sources:
        indptr[u + 1] += 1
    indptr = np.cumsum(indptr)
    free = indptr[:-1].copy()
    indices = np.empty_like(targets)
    for e in range(len(sources)):
        indices[free[sources[e]]] = targets[e]
        free[sources[e]] += 1
    return indptr, indices


def cases(make):
    def rows(usual):
        n = make.size(usual)
        edges = np.unique(make.integers(n * n, 10 * n, dtype="i8"))
        return np.searchsorted(edges, n * np.arange(n + 1)).astype("i4"), (edges % n).astype("i4")

    yield pagerank, *rows(10_000), 0.85, 5
    yield count_triangles, *rows(2000)
    n = make.size(8000)
    yield bellman_ford, *make.integers(n, 2, 6 * n), make.uniform(0, 1, 6 * n), n
    n = make.size(700, 2)
    lengths = make.uniform(0, 1, n, n)
    yield dense_dijkstra, lengths
    yield prim, lengths
    yield best_two_opt_move, make.rng.permutation(n).astype("i4"), lengths
    yield aggregate_neighbours, *rows(8000), make.normal(make.size(8000), 16, dtype="f4")
    n = make.size(30_000)
    yield edges_to_rows, *make.integers(n, 2, 10 * n), n
