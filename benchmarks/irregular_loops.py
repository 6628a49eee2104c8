"""Branchy code with subscripts that depend on data. Each function fills its last argument."""

import numpy as np


def csr_times_vector(indptr, indices, data, x, y):
    for row in range(len(y)):
        total = 0.0
        for k in range(indptr[row], indptr[row + 1]):
            total += data[k] * x[indices[k]]
        y[row] = total


def csr_transposed_times_vector(indptr, indices, data, x, y):
    y[:] = 0
    for row in range(len(x)):
        for k in range(indptr[row], indptr[row + 1]):
            y[indices[k]] += data[k] * x[row]


def count_product_entries(indptr, indices, counts):
    seen = np.full(len(counts), -1, np.int64)
    for row in range(len(counts)):
        count = 0
        for k in range(indptr[row], indptr[row + 1]):
            middle = indices[k]
            for m in range(indptr[middle], indptr[middle + 1]):
                if seen[indices[m]] != row:
                    seen[indices[m]] = row
                    count += 1
        counts[row] = count


def histogram(x, low, high, counts):
    counts[:] = 0
    scale = len(counts) / (high - low)
    for value in x:
        if low <= value < high:
            counts[int((value - low) * scale)] += 1


def group_means(labels, values, means):
    counts = np.zeros(len(means), np.int64)
    means[:] = 0
    for i in range(len(values)):
        if not np.isnan(values[i]):
            counts[labels[i]] += 1
            means[labels[i]] += values[i]
    for group in range(len(means)):
        means[group] /= max(counts[group], 1)


def smallest_by_heap(x, heap):
    heap[:] = np.inf
    size = len(heap)
    for value in x:
        if value >= heap[0]:
            continue
        at = 0
        while True:
            child = 2 * at + 1
            if child >= size:
                break
            if child + 1 < size and heap[child + 1] > heap[child]:
                child += 1
            if heap[child] <= value:
                break
            heap[at] = heap[child]
            at = child
        heap[at] = value


def edit_distances(a, b, table):
    for j in range(len(b) + 1):
        table[0, j] = j
    for i in range(1, len(a) + 1):
        table[i, 0] = i
        for j in range(1, len(b) + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)


def time_warping(x, y, band, costs):
    costs[:] = 1e9
    costs[0, 0] = 0
    for i in range(1, len(x) + 1):
        for j in range(max(1, i - band), min(len(y), i + band) + 1):
            best = min(costs[i - 1, j], costs[i, j - 1], costs[i - 1, j - 1])
            costs[i, j] = abs(x[i - 1] - y[j - 1]) + best


def knapsack(weights, values, best):
    best[:] = 0
    for item in range(len(weights)):
        for room in range(len(best) - 1, weights[item] - 1, -1):
            taken = best[room - weights[item]] + values[item]
            if taken > best[room]:
                best[room] = taken


def viterbi(moves, emissions, seen, path):
    steps, states = len(seen), len(moves)
    scores = np.zeros((steps, states))
    back = np.zeros((steps, states), np.int64)
    for t in range(1, steps):
        for state in range(states):
            best, origin = -np.inf, 0
            for previous in range(states):
                score = scores[t - 1, previous] + moves[previous, state]
                if score > best:
                    best, origin = score, previous
            scores[t, state] = best + emissions[state, seen[t]]
            back[t, state] = origin
    path[-1] = 0
    for t in range(steps - 1, 0, -1):
        path[t - 1] = back[t, path[t]]


def rolling_mean(x, window, means):
    total, count = 0.0, 0
    for i in range(len(x)):
        if x[i] == x[i]:
            total += x[i]
            count += 1
        if i >= window and x[i - window] == x[i - window]:
            total -= x[i - window]
            count -= 1
        means[i] = total / count if count else 0.0


def rolling_max(x, window, largest):
    queue = np.empty(len(x), np.int64)
    head = tail = 0
    for i in range(len(x)):
        while tail > head and x[queue[tail - 1]] <= x[i]:
            tail -= 1
        queue[tail] = i
        tail += 1
        if queue[head] <= i - window:
            head += 1
        largest[i] = x[queue[head]]


def union_find(edges, parents):
    def root(node):
        while parents[node] != node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        return node

    for node in range(len(parents)):
        parents[node] = node
    for edge in range(len(edges)):
        first, second = root(edges[edge, 0]), root(edges[edge, 1])
        if first != second:
            parents[max(first, second)] = min(first, second)


def breadth_first(indptr, indices, depths):
    queue = np.empty(len(depths), np.int64)
    depths[:] = -1
    depths[0] = queue[0] = 0
    head, tail = 0, 1
    while head < tail:
        node = queue[head]
        head += 1
        for neighbour in indices[indptr[node] : indptr[node + 1]]:
            if depths[neighbour] < 0:
                depths[neighbour] = depths[node] + 1
                queue[tail] = neighbour
                tail += 1


def sieve(is_prime):
    is_prime[:] = 1
    is_prime[:2] = 0
    n = 2
    while n * n < len(is_prime):
        if is_prime[n]:
            for multiple in range(n * n, len(is_prime), n):
                is_prime[multiple] = 0
        n += 1


def shell_sort(x, result):
    result[:] = x
    gap = len(x) // 3
    while gap:
        for i in range(gap, len(x)):
            value, j = result[i], i
            while j >= gap and result[j - gap] > value:
                result[j] = result[j - gap]
                j -= gap
            result[j] = value
        gap = 1 if gap == 2 else gap // 3


def merge(a, b, merged):
    i = j = 0
    for k in range(len(merged)):
        if j == len(b) or (i < len(a) and a[i] <= b[j]):
            merged[k] = a[i]
            i += 1
        else:
            merged[k] = b[j]
            j += 1


def binary_search(ordered, keys, places):
    for i in range(len(keys)):
        low, high = 0, len(ordered)
        while low < high:
            middle = (low + high) // 2
            if ordered[middle] < keys[i]:
                low = middle + 1
            else:
                high = middle
        places[i] = low


def mandelbrot(limit, counts):
    height, width = counts.shape
    for row in range(height):
        for column in range(width):
            c = complex(3.0 * column / width - 2.0, 2.0 * row / height - 1.0)
            z, count = 0j, 0
            while count < limit and z.real * z.real + z.imag * z.imag <= 4.0:
                z = z * z + c
                count += 1
            counts[row, column] = count


def collatz(lengths):
    for start in range(len(lengths)):
        n, steps = start + 1, 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        lengths[start] = steps


def neighbour_distances(points, pairs, distances):
    for pair in range(len(pairs)):
        p, q = points[pairs[pair, 0]], points[pairs[pair, 1]]
        if p[0] > 2.5:
            distances[pair] = -1
            continue
        total = 0.0
        for axis in range(len(p)):
            total += (p[axis] - q[axis]) ** 2
        distances[pair] = total


def hash_table(keys, slots):
    slots[:] = -1
    for key in keys:
        at = key * 40503 % len(slots)
        while slots[at] != -1 and slots[at] != key:
            at = (at + 1) % len(slots)
        slots[at] = key


def peaks(x, places):
    places[:] = 0
    count = 0
    for i in range(1, len(x) - 1):
        if x[i - 1] < x[i] and x[i] >= x[i + 1]:
            places[count] = i
            count += 1
