"""Image processing, mostly on 8-bit pixels."""

import math

import numpy as np

from benchmarks.fields.inputs import whole_array

prange = range


def sobel(image):
    height, width = image.shape
    a = image.astype(np.int32)
    out = np.zeros((height, width), np.uint8)
    for y in prange(1, height - 1):
        for x in range(1, width - 1):
            gx = a[y - 1, x + 1] + 2 * a[y, x + 1] + a[y + 1, x + 1]
            gx -= a[y - 1, x - 1] + 2 * a[y, x - 1] + a[y + 1, x - 1]
            gy = a[y + 1, x - 1] + 2 * a[y + 1, x] + a[y + 1, x + 1]
            gy -= a[y - 1, x - 1] + 2 * a[y - 1, x] + a[y - 1, x + 1]
            out[y, x] = min(255, int(math.sqrt(gx * gx + gy * gy)))
    return out


def median_filter(image):
    height, width = image.shape
    out = image.copy()
    for y in prange(1, height - 1):
        for x in range(1, width - 1):
            out[y, x] = np.sort(image[y - 1 : y + 2, x - 1 : x + 2].flatten())[4]
    return out


def bilateral(image, radius, sigma_space, sigma_value):
    height, width = image.shape
    out = np.empty_like(image)
    for y in prange(height):
        for x in range(width):
            total = weights = 0.0
            for v in range(max(0, y - radius), min(height, y + radius + 1)):
                for u in range(max(0, x - radius), min(width, x + radius + 1)):
                    space = ((v - y) ** 2 + (u - x) ** 2) / (2 * sigma_space**2)
                    value = (image[v, u] - image[y, x]) ** 2 / (2 * sigma_value**2)
                    weight = math.exp(-space - value)
                    total += weight * image[v, u]
                    weights += weight
            out[y, x] = total / weights
    return out


def rotate(image, angle):
    height, width, channels = image.shape
    out = np.zeros_like(image)
    cos, sin = math.cos(angle), math.sin(angle)
    for y in prange(height):
        for x in range(width):
            u = cos * (x - width / 2) + sin * (y - height / 2) + width / 2
            v = cos * (y - height / 2) - sin * (x - width / 2) + height / 2
            if 0 <= u < width - 1 and 0 <= v < height - 1:
                x0, y0 = int(u), int(v)
                fx, fy = u - x0, v - y0
                for c in range(channels):
                    top = (1 - fx) * image[y0, x0, c] + fx * image[y0, x0 + 1, c]
                    bottom = (1 - fx) * image[y0 + 1, x0, c] + fx * image[y0 + 1, x0 + 1, c]
                    out[y, x, c] = int((1 - fy) * top + fy * bottom + 0.5)
    return out


def equalise(image):
    counts = np.zeros(256, np.int64)
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            counts[image[y, x]] += 1
    table = (np.cumsum(counts) * 255 // image.size).astype(np.uint8)
    out = np.empty_like(image)
    for y in prange(image.shape[0]):
        for x in range(image.shape[1]):
            out[y, x] = table[image[y, x]]
    return out


def integral_image(image):
    height, width = image.shape
    table = np.zeros((height + 1, width + 1), np.int64)
    for y in range(height):
        for x in range(width):
            table[y + 1, x + 1] = image[y, x] + table[y, x + 1] + table[y + 1, x] - table[y, x]
    return table


def dither(image):
    height, width = image.shape
    a = image.astype(np.float64)
    for y in range(height - 1):
        for x in range(1, width - 1):
            level = 255.0 if a[y, x] > 127 else 0.0
            error = a[y, x] - level
            a[y, x] = level
            a[y, x + 1] += error * 7 / 16
            a[y + 1, x - 1] += error * 3 / 16
            a[y + 1, x] += error * 5 / 16
            a[y + 1, x + 1] += error / 16
    return a


def max_pool(image):
    out = np.empty((image.shape[0] // 2, image.shape[1] // 2), image.dtype)
    for y in prange(out.shape[0]):
        for x in range(out.shape[1]):
            top = max(image[2 * y, 2 * x], image[2 * y, 2 * x + 1])
            out[y, x] = max(top, image[2 * y + 1, 2 * x], image[2 * y + 1, 2 * x + 1])
    return out


def match_template(image, template):
    rows, columns = template.shape
    scores = np.empty((image.shape[0] - rows + 1, image.shape[1] - columns + 1), np.int64)
    for y in prange(scores.shape[0]):
        for x in range(scores.shape[1]):
            total = 0
            for v in range(rows):
                for u in range(columns):
                    total += abs(np.int32(image[y + v, x + u]) - np.int32(template[v, u]))
            scores[y, x] = total
    return scores


def hough_lines(edges, angles):
    height, width = edges.shape
    reach = height + width
    cos, sin = np.cos(angles), np.sin(angles)
    votes = np.zeros((2 * reach, len(angles)), np.int32)
    for y in range(height):
        for x in range(width):
            if edges[y, x]:
                for t in range(len(angles)):
                    votes[round(x * cos[t] + y * sin[t]) + reach, t] += 1
    return votes


@whole_array
def to_grey(rgb):
    return (0.299 * rgb[:, :, 0] + 0.587 * rgb[:, :, 1] + 0.114 * rgb[:, :, 2]).astype(np.uint8)


@whole_array
def alpha_blend(front, back):
    alpha = front[:, :, 3:4].astype(np.float32) / 255
    return (front[:, :, :3] * alpha + back * (1 - alpha)).astype(np.uint8)


@whole_array
def standardise_channels(rgb, mean, deviation):
    scaled = (rgb.astype(np.float32) / 255 - mean) / deviation
    return np.ascontiguousarray(scaled.transpose(2, 0, 1))


def cases(make):
    def pixels(height, width, *channels):
        shape = make.size(height, 2), make.size(width, 2), *channels
        return make.integers(256, *shape, dtype="u1")

    yield sobel, pixels(600, 800)
    yield median_filter, pixels(100, 120)
    yield bilateral, pixels(80, 100).astype("f4"), 2, 2.0, 30.0
    yield rotate, pixels(300, 400, 3), 0.3
    yield equalise, pixels(600, 800)
    yield integral_image, pixels(600, 800)
    yield dither, pixels(300, 400)
    yield max_pool, pixels(1000, 1000).astype("f4")
    yield match_template, pixels(150, 200), make.integers(256, 7, 7, dtype="u1")
    yield hough_lines, pixels(200, 300) < 16, np.linspace(-1.57, 1.57, 180)
    yield to_grey, pixels(600, 800, 3)
    yield alpha_blend, pixels(300, 400, 4), pixels(300, 400, 3)
    yield standardise_channels, pixels(448, 448, 3), *make.uniform(0.2, 0.5, 2, 3, dtype="f4")
