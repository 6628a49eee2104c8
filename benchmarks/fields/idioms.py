"""Shapes of loop that every field has: short rows, loops that data ends, and short serial steps."""

import math

import numpy as np

prange = range


def accelerate(velocities, forces, masses):
    out = np.empty_like(velocities)
    for i in prange(len(out)):
        for axis in range(out.shape[1]):
            out[i, axis] = velocities[i, axis] + forces[i, axis] / masses[i]
    return out


def mirror(image):
    height, width, channels = image.shape
    out = np.empty_like(image)
    for y in prange(height):
        for x in range(width):
            for c in range(channels):
                out[y, x, c] = image[y, width - 1 - x, c]
    return out


def unit_vectors(points):
    out = np.empty_like(points)
    for i in prange(len(points)):
        squares = 0.0
        for axis in range(points.shape[1]):
            squares += points[i, axis] ** 2
        scale = 1 / math.sqrt(squares)
        for axis in range(points.shape[1]):
            out[i, axis] = points[i, axis] * scale
    return out


def butterflies(state, half):
    out = state.copy()
    for start in range(0, len(out), 2 * half):
        for j in range(start, start + half):
            out[j], out[j + half] = out[j] + out[j + half], out[j] - out[j + half]
    return out


def collide(populations, speeds, weights):
    rows, columns, directions = populations.shape
    out = np.empty_like(populations)
    for i in prange(rows):
        for j in range(columns):
            density = flow = 0.0
            for k in range(directions):
                density += populations[i, j, k]
                flow += populations[i, j, k] * speeds[k]
            for k in range(directions):
                u = 3 * speeds[k] * flow / density
                out[i, j, k] = 0.4 * populations[i, j, k] + density * weights[k] * (1 + u)
    return out


def pack_bits(bits):
    out = np.empty(len(bits) // 8, np.uint8)
    for i in prange(len(out)):
        byte = 0
        for k in range(8):
            byte |= int(bits[8 * i + k]) << k
        out[i] = byte
    return out


def eccentric_anomalies(means, eccentricities):
    out = np.empty_like(means)
    for i in prange(len(means)):
        angle, e = means[i], eccentricities[i]
        for _ in range(50):
            step = (angle - e * math.sin(angle) - means[i]) / (1 - e * math.cos(angle))
            angle -= step
            if abs(step) < 1e-10:
                break
        out[i] = angle
    return out


def common_divisors(a, b):
    out = np.empty_like(a)
    for i in prange(len(a)):
        p, q = a[i], b[i]
        while q:
            p, q = q, p % q
        out[i] = p
    return out


def pareto_front(costs):
    is_best = np.ones(len(costs), np.bool_)
    for i in prange(len(costs)):
        for j in range(len(costs)):
            if costs[j, 0] < costs[i, 0] and costs[j, 1] < costs[i, 1]:
                is_best[i] = False
                break
    return is_best


def rare_tails(x):
    out = np.empty_like(x)
    for i in prange(len(x)):
        if x[i] > 3:
            out[i] = math.lgamma(x[i]) * math.exp(-x[i])
        else:
            out[i] = 2 * x[i]
    return out


def repulsions(points):
    forces = np.zeros_like(points)
    for i in range(len(points)):
        for j in range(i + 1, len(points)):
            dx, dy = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1]
            scale = 1 / math.sqrt(dx * dx + dy * dy)
            forces[i, 0] += dx * scale
            forces[i, 1] += dy * scale
            forces[j, 0] -= dx * scale
            forces[j, 1] -= dy * scale
    return forces


def darkest_nearby(image, radius):
    height, width = image.shape
    out = np.empty_like(image)
    for y in prange(height):
        for x in range(width):
            least = image[y, x]
            for i in range(max(0, y - radius), min(height, y + radius + 1)):
                for j in range(max(0, x - radius), min(width, x + radius + 1)):
                    least = min(least, image[i, j])
            out[y, x] = least
    return out


def box_of_bytes(image):
    out = np.empty((image.shape[0] - 4, image.shape[1] - 4), np.uint8)
    for y in prange(out.shape[0]):
        for x in range(out.shape[1]):
            total = 0
            for i in range(5):
                for j in range(5):
                    total += int(image[y + i, x + j])
            out[y, x] = total // 25
    return out


def autoregression(noise, weights):
    out = noise.copy()
    for n in range(len(weights), len(out)):
        total = noise[n]
        for k in range(len(weights)):
            total += weights[k] * out[n - 1 - k]
        out[n] = total
    return out


def online_regression(features, targets):
    weights = np.zeros(features.shape[1])
    for i in range(len(features)):
        error = -targets[i]
        for j in range(len(weights)):
            error += weights[j] * features[i, j]
        for j in range(len(weights)):
            weights[j] -= 1e-3 * error * features[i, j]
    return weights


def dense_shortest_paths(lengths):
    done, distances = np.zeros(len(lengths), np.bool_), lengths[0].copy()
    for _ in range(len(lengths)):
        nearest, least = 0, np.inf
        for v in range(len(lengths)):
            if not done[v] and distances[v] < least:
                nearest, least = v, distances[v]
        done[nearest] = True
        for v in range(len(lengths)):
            if distances[nearest] + lengths[nearest, v] < distances[v]:
                distances[v] = distances[nearest] + lengths[nearest, v]
    return distances


def trilinear(grid, points):
    out = np.zeros(len(points))
    for n in prange(len(points)):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        for i in range(2):
            for j in range(2):
                for k in range(2):
                    a, b, c = int(x) + i, int(y) + j, int(z) + k
                    weight = (1 - abs(x - a)) * (1 - abs(y - b)) * (1 - abs(z - c))
                    out[n] += grid[a, b, c] * weight
    return out


def resize(image, height, width):
    out = np.empty((height, width), image.dtype)
    last_row, last_column = image.shape[0] - 1, image.shape[1] - 1
    for y in prange(height):
        for x in range(width):
            v, u = y * last_row / (height - 1), x * last_column / (width - 1)
            top, left = int(v), int(u)
            bottom, right = min(top + 1, last_row), min(left + 1, last_column)
            upper = image[top, left] + (u - left) * (image[top, right] - image[top, left])
            lower = image[bottom, left] + (u - left) * (image[bottom, right] - image[bottom, left])
            out[y, x] = upper + (v - top) * (lower - upper)
    return out


def outliers(x, limit):
    found, count = np.empty(len(x), np.int64), 0
    for i in range(len(x)):
        if abs(x[i]) > limit:
            found[count] = i
            count += 1
    return found[:count]


def polygon_area(corners):
    twice, j = 0.0, len(corners) - 1
    for i in range(len(corners)):
        twice += (corners[j, 0] + corners[i, 0]) * (corners[j, 1] - corners[i, 1])
        j = i
    return twice / 2


def red_and_black(grid):
    u = grid.copy()
    for sweep in range(10):
        for i in range(1, len(u) - 1):
            for j in range(1 + (i + sweep) % 2, u.shape[1] - 1, 2):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
    return u


def nearest_few(points, query):
    best = np.full(5, np.inf)
    for i in range(len(points)):
        distance = 0.0
        for axis in range(len(query)):
            distance += (points[i, axis] - query[axis]) ** 2
        if distance < best[-1]:
            place = len(best) - 1
            while place > 0 and best[place - 1] > distance:
                best[place] = best[place - 1]
                place -= 1
            best[place] = distance
    return best


def census(image):
    codes = np.zeros(image.shape, np.uint32)
    for y in prange(2, image.shape[0] - 2):
        for x in range(2, image.shape[1] - 2):
            code = 0
            for dy in range(-2, 3):
                for dx in range(-2, 3):
                    code = code << 1 | (1 if image[y + dy, x + dx] < image[y, x] else 0)
            codes[y, x] = code
    return codes


def relative_strength(prices, period):
    out, gain, loss = np.zeros(len(prices)), 1.0, 1.0
    for i in range(1, len(prices)):
        change = prices[i] - prices[i - 1]
        gain = (gain * (period - 1) + max(change, 0.0)) / period
        loss = (loss * (period - 1) + max(-change, 0.0)) / period
        out[i] = 100 * gain / (gain + loss)
    return out


def cases(make):
    size, normal, uniform, integers = make.size, make.normal, make.uniform, make.integers
    n, side = size(20_000), size(300, 2)
    yield accelerate, *normal(2, n, 3), uniform(1, 2, n)
    yield mirror, integers(256, side, side, 3, dtype="u1")
    yield unit_vectors, normal(n, 5, dtype="f4")
    yield butterflies, normal(4 * n), 2
    yield collide, uniform(1, 2, size(100, 2), size(120, 2), 9), *normal(2, 9)
    yield pack_bits, integers(2, 20 * n, dtype="u1")
    yield eccentric_anomalies, normal(n), uniform(0, 0.8, n)
    yield common_divisors, *integers(10**6, 2, n, dtype="i8")
    yield pareto_front, uniform(0, 1, size(3000), 2)
    yield rare_tails, normal(5 * n)
    yield repulsions, normal(size(500, 2), 2)
    yield darkest_nearby, integers(256, side, side, dtype="u1"), 2
    yield box_of_bytes, integers(256, side, side, dtype="u1")
    yield autoregression, normal(n), uniform(0, 0.1, 6)
    yield online_regression, normal(n, 6), normal(n)
    yield dense_shortest_paths, uniform(0, 1, side, side)
    yield trilinear, normal(30, 30, 30), uniform(0, 28, n, 3)
    yield resize, normal(200, 200), side, side
    yield outliers, normal(5 * n), 2.0
    yield polygon_area, normal(n, 2)
    yield red_and_black, normal(side, side)
    yield nearest_few, normal(n, 10), normal(10)
    yield census, integers(256, side, side, dtype="u1")
    yield relative_strength, normal(n), 14
