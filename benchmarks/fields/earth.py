"""Geography, terrain and weather."""

import math

import numpy as np

from benchmarks.fields.inputs import whole_array

prange = range
EARTH_RADIUS_KM = 6371.0
NEIGHBOURS = ((-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1))


@whole_array
def track_length(latitudes, longitudes):
    phi, lam = np.radians(latitudes), np.radians(longitudes)
    across = np.cos(phi[:-1]) * np.cos(phi[1:]) * np.sin(np.diff(lam) / 2) ** 2
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(np.sin(np.diff(phi) / 2) ** 2 + across)).sum()


def points_in_polygon(points, polygon):
    inside = np.zeros(len(points), np.bool_)
    for p in prange(len(points)):
        x, y = points[p]
        for k in range(len(polygon)):
            x1, y1 = polygon[k - 1]
            x2, y2 = polygon[k]
            if (y1 > y) != (y2 > y) and x < (x2 - x1) * (y - y1) / (y2 - y1) + x1:
                inside[p] = not inside[p]
    return inside


def flow_directions(elevation):
    rows, columns = elevation.shape
    directions = np.zeros((rows, columns), np.uint8)
    for i in prange(1, rows - 1):
        for j in range(1, columns - 1):
            steepest = 0.0
            for code, (di, dj) in enumerate(NEIGHBOURS):
                slope = (elevation[i, j] - elevation[i + di, j + dj]) / math.hypot(di, dj)
                if slope > steepest:
                    steepest = slope
                    directions[i, j] = code + 1
    return directions


def inverse_distance_grid(x, y, values, cells):
    grid = np.empty((cells, cells))
    for i in prange(cells):
        for j in range(cells):
            weights = 1 / ((x - j / cells) ** 2 + (y - i / cells) ** 2 + 1e-6)
            grid[i, j] = np.sum(weights * values) / np.sum(weights)
    return grid


def longest_dry_spells(rain, threshold):
    days, rows, columns = rain.shape
    longest = np.zeros((rows, columns), np.int32)
    for i in prange(rows):
        for j in range(columns):
            run = 0
            for day in range(days):
                run = run + 1 if rain[day, i, j] < threshold else 0
                longest[i, j] = max(longest[i, j], run)
    return longest


def to_pressure_levels(pressure, temperature, levels):
    out = np.empty((len(pressure), len(levels)))
    for column in prange(len(pressure)):
        out[column] = np.interp(levels, pressure[column], temperature[column])
    return out


@whole_array
def vegetation_index(red, infrared, cloudy):
    red, infrared = red.astype(np.float32), infrared.astype(np.float32)
    return np.where(cloudy, np.float32(0), (infrared - red) / (infrared + red + np.float32(1)))


def cases(make):
    size, uniform = make.size, make.uniform
    yield track_length, *uniform(-60, 60, 2, size(40_000))
    turns = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    polygon = np.stack([np.cos(turns), np.sin(turns)], axis=1) * uniform(0.5, 1, 40, 1)
    yield points_in_polygon, uniform(-1, 1, size(15_000), 2), polygon
    yield flow_directions, uniform(0, 100, size(200, 2), size(250, 2), dtype="f4")
    yield inverse_distance_grid, *uniform(0, 1, 3, size(100, 3)), size(80, 3)
    yield longest_dry_spells, uniform(0, 2, size(365, 3), size(40, 3), size(60, 3), dtype="f4"), 1.0
    n = size(3000)
    pressure = uniform(10, 40, n, 40).cumsum(axis=1)
    yield to_pressure_levels, pressure, uniform(200, 300, n, 40), np.linspace(100, 900, 17)
    shape = size(700, 2), size(700, 2)
    yield (
        vegetation_index,
        *make.integers(10_000, 2, *shape, dtype="u2"),
        uniform(0, 1, *shape) < 0.2,
    )
