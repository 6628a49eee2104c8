"""Option pricing, risk and back-testing."""

import math

import numpy as np

from benchmarks.fields.inputs import whole_array

prange = range


def normal_cdf(x):
    return 0.5 * (1 + math.erf(x / math.sqrt(2)))


def call_price(spot, strike, years, rate, volatility):
    spread = volatility * math.sqrt(years)
    d1 = (math.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    return spot * normal_cdf(d1) - strike * math.exp(-rate * years) * normal_cdf(d1 - spread)


def black_scholes(spots, strikes, years, rate, volatility):
    prices = np.empty_like(spots)
    for i in prange(len(spots)):
        prices[i] = call_price(spots[i], strikes[i], years[i], rate, volatility)
    return prices


def implied_volatility(prices, strikes, years, rate):
    volatilities = np.empty_like(prices)
    for i in prange(len(prices)):
        low, high = 0.01, 3.0
        while high - low > 1e-4:
            middle = (low + high) / 2
            if call_price(100.0, strikes[i], years[i], rate, middle) > prices[i]:
                high = middle
            else:
                low = middle
        volatilities[i] = (low + high) / 2
    return volatilities


def american_puts(strikes, spot, rate, volatility, steps):
    up = math.exp(volatility / math.sqrt(steps))
    discount = math.exp(-rate / steps)
    p = (1 / discount - 1 / up) / (up - 1 / up)
    prices = np.empty(len(strikes))
    for n in prange(len(strikes)):
        spots = spot * up ** (2.0 * np.arange(steps + 1) - steps)
        values = np.maximum(strikes[n] - spots, 0.0)
        for step in range(steps, 0, -1):
            for j in range(step):
                spots[j] *= up
                held = discount * (p * values[j + 1] + (1 - p) * values[j])
                values[j] = max(held, strikes[n] - spots[j])
        prices[n] = values[0]
    return prices


def asian_option(shocks, spot, strike, rate, volatility):
    paths, steps = shocks.shape
    drift, scale = (rate - volatility**2 / 2) / steps, volatility / math.sqrt(steps)
    payoff = 0.0
    for path in prange(paths):
        price, total = spot, 0.0
        for step in range(steps):
            price *= math.exp(drift + scale * shocks[path, step])
            total += price
        payoff += max(total / steps - strike, 0.0)
    return math.exp(-rate) * payoff / paths


@whole_array
def price_paths(shocks, spot, drift, scale):
    return spot * np.exp(np.cumsum(drift + scale * shocks, axis=0))


def moving_averages(prices, span):
    alpha = 2 / (span + 1)
    out = np.empty_like(prices)
    for asset in prange(prices.shape[1]):
        out[0, asset] = prices[0, asset]
        for day in range(1, prices.shape[0]):
            out[day, asset] = alpha * prices[day, asset] + (1 - alpha) * out[day - 1, asset]
    return out


def rolling_z_scores(prices, window):
    scores = np.zeros(len(prices))
    for i in prange(window, len(prices)):
        recent = prices[i - window : i]
        scores[i] = (prices[i] - recent.mean()) / recent.std()
    return scores


def worst_drawdowns(equity):
    worst = np.zeros(equity.shape[0])
    for run in prange(equity.shape[0]):
        peak = equity[run, 0]
        for value in equity[run]:
            if value > peak:
                peak = value
            worst[run] = max(worst[run], 1 - value / peak)
    return worst


def garch_likelihood(returns, omega, alpha, beta):
    variance = np.empty(len(returns))
    variance[0] = np.var(returns)
    for t in range(1, len(returns)):
        variance[t] = omega + alpha * returns[t - 1] ** 2 + beta * variance[t - 1]
    return -0.5 * np.sum(np.log(2 * np.pi * variance) + returns**2 / variance)


def price_bars(seconds, prices, volumes, period):
    bars = np.zeros((seconds[-1] // period + 1, 5))
    for i in range(len(prices)):
        bar = bars[seconds[i] // period]
        if bar[4] == 0:
            bar[0] = bar[1] = bar[2] = prices[i]
        bar[1] = max(bar[1], prices[i])
        bar[2] = min(bar[2], prices[i])
        bar[3] = prices[i]
        bar[4] += volumes[i]
    return bars


@whole_array
def sharpe_ratios(prices):
    returns = prices[1:] / prices[:-1] - 1
    return np.sqrt(252) * returns.mean(axis=0) / returns.std(axis=0)


def cases(make):
    size, uniform = make.size, make.uniform

    def walk(*shape):
        return 100 + make.normal(*shape).cumsum(axis=0) / math.sqrt(shape[0])

    n = size(40_000)
    yield black_scholes, *uniform(80, 120, 2, n), uniform(0.1, 2, n), 0.03, 0.25
    n = size(2000)
    yield implied_volatility, uniform(5, 20, n), uniform(100, 120, n), uniform(0.5, 2, n), 0.03
    yield american_puts, uniform(80, 120, size(100, 3)), 100.0, 0.03, 0.25, size(200, 3)
    yield asian_option, make.normal(size(4000), 52), 100.0, 100.0, 0.03, 0.25
    yield price_paths, make.normal(size(252, 2), size(1000, 2)), 100.0, 1e-4, 0.01
    yield moving_averages, walk(size(2500, 2), size(200, 2)), 20
    yield rolling_z_scores, make.normal(20 + size(30_000)), 20
    yield worst_drawdowns, walk(size(2500, 2), size(200, 2)).T.copy()
    yield garch_likelihood, 0.01 * make.normal(size(100_000)), 1e-6, 0.1, 0.85
    n = size(200_000)
    yield price_bars, np.sort(make.integers(n, n)), walk(n), 1 + make.integers(100, n), 60
    yield sharpe_ratios, 100 + make.normal(size(2500, 2), size(200, 2))
