"""Particles, lattices and differential equations."""

import math

import numpy as np

from benchmarks.fields.inputs import whole_array

prange = range


def gravity(positions, masses, softening):
    n = len(masses)
    accelerations = np.zeros((n, 3))
    for i in prange(n):
        for j in range(n):
            d = positions[j] - positions[i]
            accelerations[i] += masses[j] * d / (np.sum(d * d) + softening**2) ** 1.5
    return accelerations


@whole_array
def potential_energy(positions, charges):
    offsets = positions[:, None, :] - positions[None, :, :]
    distances = np.sqrt((offsets**2).sum(axis=2) + 1e-2)
    return 0.5 * np.sum(charges[:, None] * charges[None, :] / distances)


def lennard_jones(positions, box, cutoff):
    n = len(positions)
    forces = np.zeros_like(positions)
    d = np.empty(3)
    for i in range(n - 1):
        for j in range(i + 1, n):
            r2 = 0.0
            for k in range(3):
                d[k] = positions[i, k] - positions[j, k]
                d[k] -= box * np.rint(d[k] / box)
                r2 += d[k] ** 2
            if r2 < cutoff**2:
                inverse6 = 1 / (r2 + 0.5) ** 3
                strength = 48 * inverse6 * (inverse6 - 0.5) / (r2 + 0.5)
                for k in range(3):
                    forces[i, k] += strength * d[k]
                    forces[j, k] -= strength * d[k]
    return forces


def pair_distances(positions, width, bins):
    counts = np.zeros(bins, np.int64)
    for i in range(len(positions)):
        for j in range(i):
            dx = positions[i, 0] - positions[j, 0]
            dy = positions[i, 1] - positions[j, 1]
            dz = positions[i, 2] - positions[j, 2]
            shell = int(math.sqrt(dx * dx + dy * dy + dz * dz) / width)
            if shell < bins:
                counts[shell] += 2
    return counts


def cloud_in_cell(x, y, cells):
    density = np.zeros((cells, cells))
    for p in range(len(x)):
        i, j = int(x[p] * cells), int(y[p] * cells)
        fx, fy = x[p] * cells - i, y[p] * cells - j
        density[i % cells, j % cells] += (1 - fx) * (1 - fy)
        density[(i + 1) % cells, j % cells] += fx * (1 - fy)
        density[i % cells, (j + 1) % cells] += (1 - fx) * fy
        density[(i + 1) % cells, (j + 1) % cells] += fx * fy
    return density


def boris_push(velocities, electric, magnetic, step):
    out = np.empty_like(velocities)
    for p in prange(len(out)):
        t = magnetic[p] * step / 2
        minus = velocities[p] + electric[p] * step / 2
        turned = np.cross(minus + np.cross(minus, t), 2 * t / (1 + np.sum(t * t)))
        out[p] = minus + turned + electric[p] * step / 2
    return out


def lorenz(state, rho):
    x, y, z = state
    return np.array([10 * (y - x), x * (rho - z) - y, x * y - 8 / 3 * z])


def runge_kutta_ensemble(starts, rho, dt, steps):
    ends = np.empty(starts.shape)
    for member in prange(len(starts)):
        state = starts[member].astype(np.float64)
        for _ in range(steps):
            k1 = lorenz(state, rho)
            k2 = lorenz(state + dt / 2 * k1, rho)
            k3 = lorenz(state + dt / 2 * k2, rho)
            k4 = lorenz(state + dt * k3, rho)
            state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        ends[member] = state
    return ends


def ising_sweep(start, chances, beta):
    spins = start.copy()
    n, m = spins.shape
    for i in range(n):
        for j in range(m):
            around = spins[i - 1, j] + spins[(i + 1) % n, j] + spins[i, j - 1]
            cost = 2 * spins[i, j] * (around + spins[i, (j + 1) % m])
            if cost <= 0 or chances[i, j] < math.exp(-beta * cost):
                spins[i, j] = -spins[i, j]
    return spins


@whole_array
def schroedinger(psi, potential, dt, steps):
    psi = psi.copy()
    for _ in range(steps):
        curvature = psi[2:] - 2 * psi[1:-1] + psi[:-2]
        psi[1:-1] += 1j * dt * (0.5 * curvature - potential[1:-1] * psi[1:-1])
    return np.abs(psi) ** 2


def cases(make):
    size, normal, uniform = make.size, make.normal, make.uniform
    n = size(200, 2)
    yield gravity, normal(n, 3), uniform(1, 2, n), 0.05
    n = size(400, 2)
    yield potential_energy, normal(n, 3), uniform(0, 1, n)
    yield lennard_jones, uniform(0, 10, size(800, 2), 3), 10.0, 2.5
    yield pair_distances, uniform(0, 1, size(1000, 2), 3, dtype="f4"), 1 / 64, 64
    yield cloud_in_cell, *uniform(0, 1, 2, size(150_000)), size(128, 2)
    yield boris_push, *normal(3, size(10_000), 3), 0.01
    yield runge_kutta_ensemble, normal(size(100, 2), 3), 28.0, 0.005, size(60, 2)
    n = size(300, 2)
    yield ising_sweep, 2 * make.integers(2, n, n, dtype="i1") - 1, uniform(0, 1, n, n), 0.4
    n = size(4000, 2)
    yield schroedinger, normal(n, dtype="c16"), uniform(0, 1, n), 0.01, size(50, 2)
