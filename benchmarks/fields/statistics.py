"""Estimates, resampling and ranks."""

import math

import numpy as np

from benchmarks.fields.inputs import whole_array

prange = range


def kernel_density(samples, grid, bandwidth):
    density = np.empty(len(grid))
    for i in prange(len(grid)):
        density[i] = np.mean(np.exp(-0.5 * ((grid[i] - samples) / bandwidth) ** 2))
    return density / (bandwidth * math.sqrt(2 * math.pi))


def bootstrap_medians(data, draws):
    medians = np.empty(len(draws))
    for b in prange(len(draws)):
        medians[b] = np.median(data[draws[b]])
    return medians


def kendall_tau(x, y):
    n = len(x)
    concordant = discordant = 0
    for i in prange(n):
        for j in range(i + 1, n):
            product = (x[i] - x[j]) * (y[i] - y[j])
            if product > 0:
                concordant += 1
            elif product < 0:
                discordant += 1
    return (concordant - discordant) / (n * (n - 1) / 2)


def running_moments(x):
    count, mean, squares = 0, 0.0, 0.0
    for value in x:
        if not np.isnan(value):
            count += 1
            delta = value - mean
            mean += delta / count
            squares += delta * (value - mean)
    return mean, squares / (count - 1)


def row_ranks(table):
    ranks = np.empty(table.shape, np.int64)
    for row in prange(len(table)):
        order = np.argsort(table[row], kind="mergesort")
        for rank in range(len(order)):
            ranks[row, order[rank]] = rank
    return ranks


def trimmed_means(table, cut):
    means = np.empty(len(table))
    for row in prange(len(table)):
        ordered = np.sort(table[row])
        means[row] = ordered[cut : len(ordered) - cut].mean()
    return means


def position_of_peak(x):
    best = 0
    for i in range(len(x)):
        if x[i] > x[best]:
            best = i
    return best


def histogram(x, low, high, bins):
    counts = np.zeros(bins, np.int64)
    for value in x:
        at = int((value - low) / (high - low) * bins)
        if 0 <= at < bins:
            counts[at] += 1
    return counts


@whole_array
def mixture_step(x, weights, means, deviations):
    z = (x[:, None] - means) / deviations
    likelihood = weights / deviations * np.exp(-0.5 * z**2)
    shares = likelihood / likelihood.sum(axis=1)[:, None]
    totals = shares.sum(axis=0)
    return totals / len(x), (shares * x[:, None]).sum(axis=0) / totals


def kalman_track(measurements, transition, noise):
    state, covariance = np.zeros(4), np.eye(4)
    observe = np.eye(2, 4)
    track = np.empty((len(measurements), 4))
    for t in range(len(measurements)):
        state = transition @ state
        covariance = transition @ covariance @ transition.T + noise * np.eye(4)
        spread = observe @ covariance @ observe.T + np.eye(2)
        gain = covariance @ observe.T @ np.linalg.inv(spread)
        state = state + gain @ (measurements[t] - observe @ state)
        covariance = (np.eye(4) - gain @ observe) @ covariance
        track[t] = state
    return track


def seats_won(shares, shocks, seats):
    totals = np.zeros(len(shocks), np.int64)
    for draw in prange(len(shocks)):
        for state in range(len(shares)):
            votes = shares[state] * np.exp(shocks[draw])
            if votes[0] > 0.3 * np.sum(votes):
                totals[draw] += seats[state]
    return totals


def cases(make):
    size, normal, uniform = make.size, make.normal, make.uniform
    yield kernel_density, normal(size(1000, 2)), np.linspace(-3, 3, size(300, 2)), 0.2
    n = size(200, 2)
    yield bootstrap_medians, normal(n), make.integers(n, size(500, 2), n)
    yield kendall_tau, *normal(2, size(1500, 2))
    yield running_moments, 1 + normal(size(200_000))
    yield row_ranks, normal(size(500, 2), size(100, 2))
    yield trimmed_means, normal(size(2000), 25), 2
    yield position_of_peak, normal(size(500_000))
    yield histogram, normal(size(500_000)), -4.0, 4.0, 100
    yield mixture_step, normal(size(30_000)), np.full(4, 0.25), normal(4), uniform(1, 2, 4)
    yield kalman_track, normal(size(500), 2), np.eye(4) + 0.1 * np.eye(4, k=2), 0.01
    yield seats_won, uniform(0, 1, 50, 6), 0.1 * normal(size(500), 6), make.integers(30, 50)
